"""The `gap_markers` step, for imported models that were told to take some value for a gap."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


class GapMarkers(StoredStep, frozen=True, tag="gap_markers"):
    """A value within `tolerance` of its column's marker becomes NaN. A marker of NaN is none."""

    markers: Array
    tolerance: float = 0.0

    def check(self, shape: Shape) -> Shape:
        fits = self.markers.dtype == np.float64 and self.markers.shape == shape and len(shape) == 1
        require(fits, "gap markers must be float64, one for each column")
        require(0 <= self.tolerance < np.inf, "the gap markers' tolerance must be finite")
        return shape

    def compile(self, threads: int) -> StepFunction:
        lows, highs = self._bounds()
        return lambda x: np.where((lows <= x) & (x <= highs), np.float64(np.nan), x)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        x, (lows, highs) = graph.cast(x, np.float64), self._bounds()
        above = graph.op("GreaterOrEqual", x, lows, dtype=bool)
        marked = graph.op("And", above, graph.op("LessOrEqual", x, highs, dtype=bool))
        return graph.op("Where", marked, np.array(np.nan), x, dtype=np.float64)

    def _bounds(self) -> tuple[Array, Array]:
        return self.markers - self.tolerance, self.markers + self.tolerance
