"""What every peer does for a request. This folder runs in the peers' own environments."""

import operator
import os
from typing import Any

import numpy as np
import onnxruntime

NAMES = [f"x{index}" for index in range(30)]
PORT = int(os.environ["PEER_PORT"])
# Whether to use the framework's own batching. Each peer is measured both ways.
BATCHING = os.environ.get("PEER_BATCHING") == "1"

_options = onnxruntime.SessionOptions()
_options.intra_op_num_threads = 1
_session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], _options)
_in_order = operator.itemgetter(*NAMES)


def as_array(instances: list[Any]) -> Any:
    rows = list(map(_in_order, instances)) if isinstance(instances[0], dict) else instances
    values = np.array(rows, np.float32)
    if values.shape != (len(rows), len(NAMES)):
        raise ValueError("wrong shape")
    return values


def probabilities_of(values: Any) -> Any:
    return _session.run(None, {"numbers": values})[0]


def answer(probabilities: Any) -> dict[str, Any]:
    return {"predictions": probabilities.argmax(1), "probabilities": probabilities}


def plain_answer(probabilities: Any) -> dict[str, Any]:
    return {name: array.tolist() for name, array in answer(probabilities).items()}
