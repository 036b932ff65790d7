"""Runs a costly batch a few rows at a time, so that shorter requests can go between them."""

import math

import numpy as np

from milliner_models.runtimes.runtime import Decoded
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.row_blocks import texts_of
from milliner_models.system.slices import checkpoint
from milliner_service.core.model_version import ModelVersion

SLICE_SECONDS = 0.1
# A row costs as much again for each stretch of its text this long.
_CHARACTERS_A_ROW = 64


def infer_in_slices(model: ModelVersion, examples: Decoded) -> Outputs:
    """What the runtime's `infer` gives. Only a `Batch` is known to have independent rows."""
    row_seconds = min(model.row_seconds, model.call_seconds)
    if not isinstance(examples, Batch) or len(examples.values) < 2 or row_seconds == math.inf:
        return model.runtime.infer(examples)
    costs = row_seconds * _relative_costs(examples.values)
    if costs.sum() <= SLICE_SECONDS:
        return model.runtime.infer(examples)
    # Texts of like length run quickest together.
    order = np.argsort(costs, kind="stable")
    numbers = costs[order].cumsum() // SLICE_SECONDS
    slices, outputs = np.split(order, np.flatnonzero(np.diff(numbers)) + 1), Outputs()
    for rows in slices:
        checkpoint(len(slices))
        for name, part in model.runtime.infer(Batch(examples.values[rows], [])).items():
            if name not in outputs:
                outputs[name] = np.empty((len(order), *part.shape[1:]), part.dtype)
            outputs[name][rows] = part
    return outputs


def _relative_costs(rows: Array) -> Array:
    if (texts := texts_of(rows)) is None:
        return np.ones(len(rows))
    lengths = np.fromiter(map(len, texts.flat), float).reshape(texts.shape)
    costs: Array = 1 + lengths.sum(axis=1) / _CHARACTERS_A_ROW
    return costs
