"""One test of whether an input is like the training examples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.part import PartFunction, Source, StoredPart
from milliner_models.spec.result import UNFAMILIARITY
from milliner_models.spec.step import Step

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


class Familiarity(StoredPart, frozen=True, tag="familiarity"):
    """`measure` makes one number of the features. It counts as 0 up to `usual`, and 1 at `limit`.

    The field has `width` values, one for each input that is tested. This gives number `place`.
    """

    field: ClassVar[str] = UNFAMILIARITY

    after: int
    # None if the one feature is that number already.
    measure: Step | None
    usual: float
    limit: float
    inner: bool = False
    # If it reads only some of a vector of features: where they start and stop.
    span: tuple[int, int] | None = None
    place: int = 0
    width: int = 1

    @property
    def source(self) -> Source:
        return Source(self.after, self.inner)

    def check(self, features: Shape, scores: Shape) -> Shape:
        if self.span:
            start, stop = self.span
            fits = len(features) == 1 and 0 <= start < stop <= features[0]
            require(fits, "a familiarity test reads features that are not there")
            features = (stop - start,)
        measured = self.measure.check(features) if self.measure else features
        require(measured == (1,), "a familiarity test must measure one number")
        require(1e-9 < self.limit - self.usual < math.inf, "a familiarity limit is out of range")
        require(0 <= self.place < self.width, "a familiarity test is of an input that is not there")
        return (self.width,)

    def compile(self, threads: int) -> PartFunction:
        measure = self.measure.compile(threads) if self.measure else np.asarray
        factors = self._factors()
        span = slice(*self.span) if self.span else slice(None)
        usual, zero = np.array(self.usual), np.zeros((), np.float32)

        def run(features: Array, _: Array) -> Array:
            scaled = (measure(features[:, span]) - usual) * factors
            return np.maximum(scaled, zero, dtype=np.float32)  # type: ignore[no-any-return]

        return run

    def to_onnx(self, graph: Graph, features: Value, scores: Value) -> Value:
        if self.span:
            features = graph.op("Slice", features, *(np.array([at]) for at in (*self.span, 1)))
        measured = self.measure.to_onnx(graph, features) if self.measure else features
        measured = graph.cast(measured, np.float64)
        scaled = graph.op("Mul", graph.op("Sub", measured, self.usual), self._factors())
        return graph.op("Relu", graph.cast(scaled, np.float32))

    def steps(self) -> Sequence[Step]:
        return [self.measure] if self.measure else []

    def _factors(self) -> Array:
        return np.where(np.arange(self.width) == self.place, 1 / (self.limit - self.usual), 0.0)
