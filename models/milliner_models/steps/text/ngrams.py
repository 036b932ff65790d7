"""A linear model on the hashed n-grams of one column of texts."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from milliner_models.errors import require
from milliner_models.spec.arrays import Array
from milliner_models.spec.ngram_hashing import BUCKETS
from milliner_models.steps.features import check_numbers
from milliner_models.steps.text.onnx_hashing import buckets_in_onnx

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


class Ngrams(Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """`sum(idf weights) / sqrt(sum(idf²)) units`, over those of `buckets` that the text has."""

    # In the block of texts.
    column: int
    buckets: Array  # int32 [buckets], rising
    idf: Array  # uint8 [buckets]
    weights: Array  # int8 [buckets, scores]
    units: Array  # float64 [scores]

    def check(self, columns: int, width: int) -> None:
        buckets, idf, weights = self.buckets, self.idf, self.weights
        require(0 <= self.column < columns, "n-grams are of a text column that is not there")
        require(buckets.dtype == np.int32 and buckets.ndim == 1, "buckets must be int32")
        rise = len(buckets) and (buckets[1:] > buckets[:-1]).all()
        require(rise and buckets[0] >= 0 and buckets[-1] < BUCKETS, "buckets must rise, in range")
        require(idf.dtype == np.uint8 and idf.shape == buckets.shape, "each bucket needs an idf")
        fit = weights.dtype == np.int8 and weights.shape == (len(buckets), width)
        require(fit, "each bucket needs an int8 weight for each score")
        check_numbers(self.units, (width,))

    def compile(self) -> Callable[[Array, Array], Array]:
        from milliner_models.engines.native.ngrams import ngram_scorer

        arrays = map(np.ascontiguousarray, (self.buckets, self.idf, self.weights, self.units))
        return ngram_scorer(*arrays)

    def to_onnx(self, graph: Graph, points: Value, counts: Value) -> list[Value]:
        """The scores, and the share of n-grams that are in no bucket.

        One text at a time, so that memory does not grow with the batch.
        """
        counts = graph.cast(counts, np.int64)
        ends = graph.op("CumSum", graph.op("Reshape", counts, np.array([-1])), np.array(0))
        ends = graph.op("Reshape", ends, graph.op("Shape", counts), allowzero=1)
        bounds = [
            graph.op("Gather", each, np.array([self.column]), axis=1)
            for each in (graph.op("Sub", ends, counts), ends)
        ]

        def score(body: Graph, span: Value) -> Value:
            start, end = body.op_with_outputs("Split", [span], [None] * 2, num_outputs=2)
            return self._text_in_onnx(body, body.op("Slice", points, start, end))

        both = graph.map_rows(graph.op("Concat", *bounds, axis=1), score)
        widths = np.array([len(self.units), 1])
        return graph.op_with_outputs("Split", [both, widths], [None] * 2, axis=1)

    def _text_in_onnx(self, graph: Graph, points: Value) -> Value:
        # Buckets that are not kept go to a place of zeros after the last.
        places = graph.op(
            "LabelEncoder",
            buckets_in_onnx(graph, points),
            domain="ai.onnx.ml",
            keys_tensor=self.buckets.astype(np.int64),
            values_tensor=np.arange(len(self.buckets), dtype=np.int64),
            default_tensor=np.array([len(self.buckets)], np.int64),
        )
        distinct = graph.op("Unique", places)
        idf, weights = (
            graph.cast(graph.op("Gather", padded, distinct, axis=0), np.float64)
            for padded in (np.pad(self.idf, (0, 1)), np.pad(self.weights, [(0, 1), (0, 0)]))
        )
        length = graph.op("Sqrt", graph.op("Max", graph.op("ReduceSumSquare", idf), 1.0))
        sums = graph.op("MatMul", idf, weights)
        scores = graph.op("Mul", graph.op("Div", sums, length), self.units)
        is_unknown = graph.op("Equal", places, len(self.buckets), dtype=bool)
        unknown = graph.op("ReduceSum", graph.cast(is_unknown, np.float64))
        count = graph.cast(graph.op("Shape", places), np.float64)
        share = graph.op("Div", unknown, graph.op("Max", count, 1.0))
        return graph.op("Concat", scores, share, axis=0)
