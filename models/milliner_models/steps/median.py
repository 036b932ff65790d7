"""How AdaBoost combines its trees for regression."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


class WeightedMedian(StoredStep, frozen=True, tag="weighted_median"):
    """The smallest input at or below which lies at least half of the weight.

    The weights are whole, so both engines add them exactly and pick the same input.
    """

    weights: Array  # int32 [inputs]

    def check(self, shape: Shape) -> Shape:
        fits = self.weights.dtype == np.int32 and len(shape) == 1 and self.weights.shape == shape
        require(fits, "a weighted median needs an int32 weight for each input")
        require(len(self.weights) and self.weights.min() > 0, "a median's weights must be positive")
        return (1,)

    def compile(self, threads: int) -> StepFunction:
        from milliner_models.engines.native.features import bind_kernel, weighted_median

        return bind_kernel(weighted_median, 1, self.weights, self._half())

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        operands = (graph.cast(x, np.float64), np.array([len(self.weights)]))
        ordered, order = graph.op_with_outputs("TopK", operands, [None, np.int64], largest=0)
        weights = graph.op("Gather", self.weights.astype(np.int64), order)
        short = graph.op("Less", graph.op("CumSum", weights, 1), self._half(), dtype=bool)
        place = graph.op("ReduceSum", graph.cast(short, np.int64), np.array([1]))
        return graph.op("GatherElements", ordered, place, axis=1)

    def _half(self) -> int:
        return (int(self.weights.sum(dtype=np.int64)) + 1) // 2
