"""How far a vector of features is from the clusters of the training examples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

# Keeps a vector of zeros from being divided by zero.
_LEAST_LENGTH = 1e-12
_ROWS_AT_ONCE = 1024


class Distance(StoredStep, frozen=True, tag="distance"):
    """The least `|x - c|² - |(x - c) directions|²` of any of the `centres`, in float64.

    That is a Mahalanobis distance of low rank: it discounts the ways in which examples vary most.
    """

    centres: Array  # float32 [centres, features]
    directions: Array  # float32 [features, directions]
    # If any, the widths of the vector's parts, each of which is first brought to a length of 1.
    unit_parts: tuple[int, ...] = ()

    def check(self, shape: Shape) -> Shape:
        for matrix in (self.centres, self.directions.T):
            fits = matrix.dtype == np.float32 and matrix.ndim == 2 and matrix.shape[1:] == shape
            require(fits and np.isfinite(matrix).all(), "a distance does not fit its input")
        require(len(self.centres), "a distance needs a centre")
        parts = self.unit_parts or shape
        require(min(parts) > 0 and sum(parts) == shape[0], "a distance's parts do not add up")
        return (1,)

    def compile(self, threads: int) -> StepFunction:
        directions, (weights, bias) = self.directions.astype(np.float64), self._linear_terms()

        def run(features: Array) -> Array:
            distances = np.empty((len(features), 1))
            for start in range(0, len(features), _ROWS_AT_ONCE):
                x = to_unit_length(features[start : start + _ROWS_AT_ONCE], self.unit_parts)
                along, nearest = x @ directions, (x @ weights + bias).min(axis=1)
                squares = np.vecdot(x, x) - np.vecdot(along, along)
                distances[start : start + _ROWS_AT_ONCE, 0] = squares + nearest
            return distances

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        x, across = graph.cast(x, np.float64), np.array([1])
        if self.unit_parts:
            sizes, parts = np.array(self.unit_parts), []
            for part in graph.op_with_outputs("Split", [x, sizes], [None] * len(sizes), axis=1):
                length = graph.op("Sqrt", graph.op("ReduceSumSquare", part, across))
                parts.append(graph.op("Div", part, graph.op("Add", length, _LEAST_LENGTH)))
            x = graph.op("Concat", *parts, axis=1)
        # Cast in the graph, once at loading, so that the file holds four bytes a number.
        weights, bias = self._linear_terms()
        stored = graph.cast(graph.constant(weights.astype(np.float32)), np.float64)
        nearest = graph.op("ReduceMin", graph.op("Gemm", x, stored, bias), across)
        distances = graph.op("Add", graph.op("ReduceSumSquare", x, across), nearest)
        if not self.directions.size:
            return distances
        along = graph.op("MatMul", x, graph.cast(graph.constant(self.directions), np.float64))
        return graph.op("Sub", distances, graph.op("ReduceSumSquare", along, across))

    def _linear_terms(self) -> tuple[Array, Array]:
        """What each centre adds to `|x|² - |x directions|²`, as `x weights + bias`."""
        centres, directions = self.centres.astype(np.float64), self.directions.astype(np.float64)
        pulls = centres - centres @ directions @ directions.T
        weights = (-2 * pulls.T).astype(np.float32).astype(np.float64, order="C")
        return weights, np.vecdot(pulls, centres)


def to_unit_length(features: Array, widths: tuple[int, ...]) -> Array:
    """A float64 copy, in which each part of these widths has a length of 1."""
    x, start = features.astype(np.float64), 0
    for width in widths:
        part = x[:, start : start + width]
        part /= np.sqrt(np.vecdot(part, part))[:, None] + _LEAST_LENGTH
        start += width
    return x
