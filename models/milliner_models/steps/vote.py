"""Turns a member's probabilities into its vote."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


class Vote(StoredStep, frozen=True, tag="vote"):
    """1 for the likeliest class and 0 for the rest: in float32, and the first on a tie."""

    classes: int

    def check(self, shape: Shape) -> Shape:
        require(self.classes > 0 and shape == (self.classes,), "a vote takes a value per class")
        return shape

    def compile(self, threads: int) -> StepFunction:
        classes = np.arange(self.classes)

        def run(x: Array) -> Array:
            winner = x.astype(np.float32).argmax(axis=1, keepdims=True)
            return np.asarray(winner == classes, np.float64)

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        winner = graph.op("ArgMax", graph.cast(x, np.float32), dtype=np.int64, axis=1)
        chosen = graph.op("Equal", winner, np.arange(self.classes), dtype=bool)
        return graph.cast(chosen, np.float64)
