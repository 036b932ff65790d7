"""What goes into an engine and what comes out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.predictions import Notice

__all__ = ["Batch", "Notice", "Outputs"]


class Batch(NamedTuple):
    """Checked examples, `[rows, *input.shape]`, as the model's input describes them."""

    values: Array
    warnings: list[Notice]


class Outputs(NamedTuple):
    """An engine's answer.

    | task           | prediction                 | probabilities           |
    | classification | int64 [rows], class number | float32 [rows, classes] |
    | multilabel     | bool [rows, classes]       | float32 [rows, classes] |
    | regression     | float64 [rows]             | None                    |
    | features       | float32 [rows, width]      | None                    |
    """

    prediction: Array
    probabilities: Array | None

    def take(self, rows: Array | slice) -> "Outputs":
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return Outputs(self.prediction[rows], probabilities)

    @staticmethod
    def join(parts: Sequence["Outputs"]) -> "Outputs":
        probabilities = [part.probabilities for part in parts if part.probabilities is not None]
        return Outputs(
            np.concatenate([part.prediction for part in parts]),
            np.concatenate(probabilities) if probabilities else None,
        )
