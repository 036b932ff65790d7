"""Steps that put a predictor's outputs on their final scale."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

_LARGEST_EXPONENT = 700.0


class Exponential(StoredStep, frozen=True, tag="exponential"):
    """`scale * exp(min(x, ceiling)) - shift`: the way back from the logarithm of a target."""

    scale: float
    shift: float
    ceiling: float

    def check(self, shape: Shape) -> Shape:
        finite = all(map(math.isfinite, (self.scale, self.shift, self.ceiling)))
        require(finite and self.ceiling <= _LARGEST_EXPONENT, "an exponential must stay finite")
        return shape

    def compile(self, threads: int) -> StepFunction:
        def run(x: Array) -> Array:
            capped = np.minimum(x, self.ceiling, dtype=np.float64)
            return np.asarray(np.exp(capped) * self.scale - self.shift)

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        capped = graph.op("Min", graph.cast(x, np.float64), self.ceiling)
        return graph.op("Sub", graph.op("Mul", graph.op("Exp", capped), self.scale), self.shift)
