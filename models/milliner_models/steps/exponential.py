"""The link of models that predict a logarithm: counts, amounts and durations."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from milliner_models.arrays import Shape
from milliner_models.steps.base import Kernel, StoredStep

if TYPE_CHECKING:
    from milliner_models.graph import Graph, Value

# The answer stays finite even in float32.
_LARGEST_EXPONENT = 88.0


class Exponential(StoredStep, frozen=True, tag="exponential"):
    def check(self, shape: Shape) -> Shape:
        return shape

    def compile(self, threads: int) -> Kernel:
        return lambda x: np.exp(np.minimum(x, _LARGEST_EXPONENT))

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        return graph.op("Exp", graph.op("Min", x, _LARGEST_EXPONENT))
