"""How large a model's stored files will be, and how long they will take to make."""

import numpy as np
from msgspec import Struct, structs

from milliner_models.spec.step import Step
from milliner_models.steps.trees import Trees

# The size of model.json and model.onnx together, for each byte of the arrays that they hold.
STORED_BYTES_A_BYTE = 2.6
# Encoding, exporting and checking a model before it is stored. Trees take longer than weights.
SECONDS_A_TREE_MEGABYTE = 0.06
_SECONDS_A_MEGABYTE = 0.012
_SECONDS_A_STEP = 5e-4
SECONDS_A_NODE = 3e-6
# Both engines embed the texts on which they are compared.
_SECONDS_AN_ENCODER = 1.5


def publishing_seconds(predictor: Step) -> float:
    steps = list(predictor.walk())
    trees = sum(megabytes(step) for step in steps if isinstance(step, Trees))
    rest = (megabytes(predictor) - trees) * _SECONDS_A_MEGABYTE
    rest += _SECONDS_AN_ENCODER * any(step.embeds_text for step in steps)
    return trees * SECONDS_A_TREE_MEGABYTE + rest + len(steps) * _SECONDS_A_STEP


def megabytes(predictor: Step) -> float:
    def size(part: object) -> int:
        if isinstance(part, np.ndarray):
            return part.nbytes
        if isinstance(part, bytes):
            return len(part)
        if isinstance(part, Struct):
            return size(structs.astuple(part))
        return sum(map(size, part)) if isinstance(part, list | tuple) else 8

    return size(predictor) * STORED_BYTES_A_BYTE / 1e6
