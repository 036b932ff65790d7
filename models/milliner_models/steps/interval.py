"""The part that gives a regression's prediction its interval."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.part import PartFunction, Source, StoredPart
from milliner_models.spec.result import INTERVAL
from milliner_models.spec.step import Step
from milliner_models.steps.features import check_numbers

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

# A spread is held between these, and then squared.
SPREAD_LIMITS = (0.25, 4.0)


class Interval(StoredPart, frozen=True, tag="interval"):
    """The prediction less one margin and plus another, both times the square of the `spread`.

    The margins run straight from one knot to the next, and are level beyond the outer ones. The
    ends stay within `least` and `greatest`, unless the prediction itself does not.
    """

    field = INTERVAL

    knots: Array  # float64 [knots]: rising predictions
    margins: Array  # float64 [knots, 2]: below and above
    least: float | None = None
    greatest: float | None = None
    # It reads what the predictor's first `after` steps give.
    spread: Step | None = None
    after: int = 0

    @property
    def source(self) -> Source:
        return Source(self.after)

    def steps(self) -> Sequence[Step]:
        return [self.spread] if self.spread else []

    def check(self, features: Shape, scores: Shape) -> Shape:
        knots = self.knots
        check_numbers(knots, (knots.size,))
        check_numbers(self.margins, (knots.size, 2))
        require(knots.size and (np.diff(knots) > 0).all(), "an interval's knots must rise")
        require(self.margins.min() >= 0, "an interval's margins cannot be negative")
        is_one = scores == (1,) and all(step.check(features) == (1,) for step in self.steps())
        require(is_one, "an interval takes one prediction and one spread")
        return (2,)

    def compile(self, threads: int) -> PartFunction:
        from milliner_models.engines.native.intervals import fill_intervals

        table = np.column_stack([self.knots, self.margins])
        limits, none = np.array([*SPREAD_LIMITS, *self._bounds()]), np.empty((0, 1))
        spread = self.spread.compile(threads) if self.spread else None

        def run(features: Array, scores: Array) -> Array:
            spreads = np.ascontiguousarray(spread(features), np.float64) if spread else none
            out = np.empty((len(scores), 2))
            fill_intervals(np.ascontiguousarray(scores, np.float64), spreads, table, limits, out)
            return out

        return run

    def to_onnx(self, graph: Graph, features: Value, scores: Value) -> Value:
        value, knots = graph.cast(scores, np.float64), self.knots
        # The first margins come as a step that every prediction has passed.
        starts, gaps = np.append(-np.inf, knots[:-1]), np.append(1.0, np.diff(knots))
        passed = _clipped(graph, graph.op("Div", graph.op("Sub", value, starts), gaps), 0.0, 1.0)
        rises = np.diff(self.margins, axis=0, prepend=0.0)
        offsets = graph.op("MatMul", passed, rises * [-1, 1])
        if self.spread:
            spread = graph.cast(self.spread.to_onnx(graph, features), np.float64)
            spread = _clipped(graph, spread, *SPREAD_LIMITS)
            offsets = graph.op("Mul", offsets, graph.op("Mul", spread, spread))
        ends = _clipped(graph, graph.op("Add", value, offsets), *self._bounds())
        low, high = (graph.op("Gather", ends, np.array([end]), axis=1) for end in range(2))
        return graph.op("Concat", graph.op("Min", low, value), graph.op("Max", high, value), axis=1)

    def _bounds(self) -> tuple[float, float]:
        least = -math.inf if self.least is None else self.least
        return least, math.inf if self.greatest is None else self.greatest


def _clipped(graph: Graph, x: Value, least: float, greatest: float) -> Value:
    return graph.op("Min", graph.op("Max", x, least), greatest)
