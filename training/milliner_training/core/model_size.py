"""How large a model's stored files will be."""

import numpy as np
from msgspec import Struct, structs

from milliner_models.spec.step import Step

# The size of model.json and model.onnx together, for each byte of the arrays that they hold.
_STORED_BYTES_A_BYTE = 2.6
MEGABYTES_A_NODE = 5e-5
# Encoding, exporting and checking a model before it is stored.
PUBLISHING_SECONDS_A_MEGABYTE = 0.06


def megabytes(predictor: Step) -> float:
    def size(part: object) -> int:
        if isinstance(part, np.ndarray):
            return part.nbytes
        if isinstance(part, Struct):
            return size(structs.astuple(part))
        return sum(map(size, part)) if isinstance(part, list | tuple) else 8

    return size(predictor) * _STORED_BYTES_A_BYTE / 1e6
