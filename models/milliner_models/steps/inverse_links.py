"""The ways back from a sum of trees to the target that only some of LightGBM's objectives use."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from milliner_models.spec.arrays import Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


class Softplus(StoredStep, frozen=True, tag="softplus"):
    """`log(1 + exp(x))`."""

    def check(self, shape: Shape) -> Shape:
        return shape

    def compile(self, threads: int) -> StepFunction:
        return lambda x: np.logaddexp(x, 0, dtype=np.float64)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        # onnxruntime's own Softplus takes no float64. In this form `exp` cannot overflow.
        x = graph.cast(x, np.float64)
        odds = graph.op("Exp", graph.op("Neg", graph.op("Abs", x)))
        return graph.op("Add", graph.op("Max", x, 0.0), graph.op("Log", graph.op("Add", odds, 1.0)))


class SignedSquare(StoredStep, frozen=True, tag="signed_square"):
    """`x |x|`."""

    def check(self, shape: Shape) -> Shape:
        return shape

    def compile(self, threads: int) -> StepFunction:
        return lambda x: x * np.abs(x, dtype=np.float64)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        x = graph.cast(x, np.float64)
        return graph.op("Mul", x, graph.op("Abs", x))
