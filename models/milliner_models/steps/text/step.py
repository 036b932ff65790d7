"""The first step of a table with text, and the only one that sees the rows' block of texts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from milliner_models.columns.text.code_points import onnx_inputs
from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Step, StepFunction, StoredStep
from milliner_models.steps.features import check_numbers, take_in_onnx
from milliner_models.steps.text.encoded import Encoded
from milliner_models.steps.text.ngrams import Ngrams

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


class Text(StoredStep, frozen=True, tag="text"):
    """The `columns` that are not text, and then the texts' scores.

    Those are the sum of `bias`, of each of `ngrams`, and of `encoded`. The inner features are the
    vectors of that one's encoder, or else the scores, and then for each of `ngrams` the share of
    the text's n-grams that it does not know.
    """

    places: tuple[int, ...]
    columns: Array  # int64 [other columns]
    bias: Array  # float64 [scores]
    ngrams: tuple[Ngrams, ...] = ()
    encoded: Encoded | None = None

    @property
    def text_places(self) -> tuple[int, ...]:
        return self.places

    def check(self, shape: Shape) -> Shape:
        texts, width, columns = len(self.places), self.bias.size, self.columns
        require(columns.dtype == np.int64 and columns.ndim == 1, "columns must be int64")
        is_table = len(shape) == 1 and sorted([*columns, *self.places]) == list(range(shape[0]))
        require(texts and is_table, "a text step's columns do not fit its input")
        check_numbers(self.bias, (width,))
        for ngrams in self.ngrams:
            ngrams.check(texts, width)
        if self.encoded:
            self.encoded.check(texts, width)
        return (len(columns) + width,)

    def inner_shape(self, shape: Shape) -> Shape:
        (width,) = self.encoded.vector_shape if self.encoded else self.bias.shape
        return (width + len(self.ngrams),)

    def compile(self, threads: int) -> StepFunction:
        run = self.compile_with_inner(threads)
        return lambda rows: run(rows)[0]

    def compile_with_inner(self, threads: int) -> Callable[[Array], tuple[Array, Array]]:
        scorers = [(ngrams.column, ngrams.compile()) for ngrams in self.ngrams]
        encode = self.encoded.compile(threads) if self.encoded else None
        bias, columns = self.bias[None], self.columns

        def run(rows: Array) -> tuple[Array, Array]:
            texts = rows["texts"]
            scores = inner = bias.repeat(len(rows), axis=0)
            unknown = [add_scores(texts[:, column], scores) for column, add_scores in scorers]
            if encode:
                encoded, inner = encode(texts)
                scores += encoded
            inner = np.concatenate([inner, *unknown], axis=1, dtype=inner.dtype)
            if not len(columns):
                return scores, inner
            return np.concatenate([rows["values"].take(columns, axis=1), scores], axis=1), inner

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        return self.to_onnx_with_inner(graph, x)[0]

    def to_onnx_with_inner(self, graph: Graph, x: Value) -> tuple[Value, Value]:
        points, counts = onnx_inputs(graph, len(self.places))
        rows = graph.op("Shape", counts, dtype=np.int64, end=1)
        shape = graph.op("Concat", rows, np.array([len(self.bias)]), axis=0)
        scores, unknown = graph.op("Expand", self.bias, shape), []
        for ngrams in self.ngrams:
            own, share = ngrams.to_onnx(graph, points, counts)
            scores = graph.op("Add", scores, own)
            unknown.append(share)
        inner = scores
        if self.encoded:
            encoded, inner = self.encoded.to_onnx(graph)
            scores = graph.op("Add", scores, encoded)
        inner = graph.op("Concat", inner, *(graph.cast(x, inner.dtype) for x in unknown), axis=1)
        if not len(self.columns):
            return scores, inner
        return graph.op("Concat", take_in_onnx(graph, x, self.columns), scores, axis=1), inner

    def parts(self) -> Sequence[Step]:
        return [self.encoded.encoder, self.encoded.head] if self.encoded else []
