"""What goes into an engine and what comes out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.predictions import Notice

__all__ = ["Batch", "Notice", "Outputs"]


class Batch(NamedTuple):
    """Checked examples, `[rows, *input.shape]`, as the model's input describes them."""

    values: Array
    warnings: list[Notice]


class Outputs(dict[str, Any]):
    """A model's answer: by the name of each field in result.py, an array with an entry a row."""

    __slots__ = ()

    @property
    def prediction(self) -> Array:
        prediction: Array = self["prediction"]
        return prediction

    @property
    def probabilities(self) -> Array | None:
        return self.get("probabilities")

    def take(self, rows: Array | slice) -> "Outputs":
        taken = Outputs()
        for name, values in self.items():
            taken[name] = values[rows]
        return taken

    @staticmethod
    def join(parts: Sequence["Outputs"]) -> "Outputs":
        return Outputs({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
