"""Runs a costly batch a few rows at a time.

Shorter requests can go between the slices, and the engine needs memory for only one.
"""

import math

import numpy as np

from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.sound import Sounds
from milliner_models.runtimes.speech import Recordings
from milliner_models.spec.answer_warnings import with_answer_warnings
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.row_blocks import texts_of
from milliner_models.system.memory import reserve, reserved
from milliner_models.system.slices import checkpoint
from milliner_service.core.model_version import ModelVersion
from milliner_service.settings import MIB

SLICE_SECONDS, _SLICE_BYTES = 0.1, 48 * MIB
# An engine's memory for a row is judged by the values that it takes and gives; and, since it may be
# far wider inside, by what it could write in the time that the row takes, up to a point.
_BYTES_A_VALUE, _BYTES_A_SECOND, _MOST_INNER_BYTES = 24, 4e9, 256 * 1024
# A row costs as much again for each stretch of its text this long.
_CHARACTERS_A_ROW = 64


def infer_in_slices(model: ModelVersion, examples: Decoded) -> Outputs:
    """What the runtime's `infer` gives. Only a `Batch` is known to have independent rows."""
    row_seconds = min(model.row_seconds, model.call_seconds)
    if not isinstance(examples, Batch) or len(examples.values) < 2 or row_seconds == math.inf:
        return model.runtime.infer(examples)
    count, costs = len(examples.values), _relative_costs(examples.values)
    row_bytes = _BYTES_A_VALUE * (examples.values.nbytes // count // 4 + model.output_values)
    row_bytes += int(min(row_seconds * _BYTES_A_SECOND, _MOST_INNER_BYTES))
    total, most = costs.sum(), min(SLICE_SECONDS / row_seconds, _SLICE_BYTES / row_bytes)
    reserve(count * model.output_bytes, f"the answers for {count:,} rows")
    with reserved(int(min(total, max(most, 1)) * row_bytes), "the model's own work"):
        if total <= most:
            return model.runtime.infer(examples)
        # Texts of like length run quickest together.
        order, outputs = np.argsort(costs, kind="stable"), Outputs()
        numbers = costs[order].cumsum() // most
        for rows in np.split(order, np.flatnonzero(np.diff(numbers)) + 1):
            checkpoint(min(count, math.ceil(total * row_seconds / SLICE_SECONDS)))
            for name, part in model.runtime.infer(Batch(examples.values[rows], [])).items():
                if name not in outputs:
                    outputs[name] = np.empty((count, *part.shape[1:]), part.dtype)
                outputs[name][rows] = part
    return outputs


def with_all_warnings(model: ModelVersion, examples: Decoded, outputs: Outputs) -> Decoded:
    """With those that only the answer shows, which every codec and observer then has."""
    warnings = with_answer_warnings(examples.warnings, outputs, model.manifest.output)
    if warnings is examples.warnings or not isinstance(examples, Batch | Sounds | Recordings):
        return examples
    return examples._replace(warnings=[*warnings])


def _relative_costs(rows: Array) -> Array:
    """For each row, how many rows of the sample batch it costs as much as."""
    if (texts := texts_of(rows)) is None:
        return np.ones(len(rows))
    lengths = np.fromiter(map(len, texts.flat), float).reshape(texts.shape)
    costs: Array = 1 + lengths.sum(axis=1) / _CHARACTERS_A_ROW
    return costs
