"""Scores from a sentence encoder's vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Step

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


class Encoded(Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """`head` gets the vectors of these `columns` of the block of texts, side by side."""

    columns: tuple[int, ...]
    encoder: Step
    head: Step

    def check(self, columns: int, width: int) -> None:
        are_there = self.columns and set(self.columns) <= set(range(columns))
        require(are_there, "an encoder reads a text column that is not there")
        scores = self.head.check(self.vector_shape)
        require(scores == (width,), "an encoder's head gives another number of scores")

    @property
    def vector_shape(self) -> Shape:
        return self.encoder.check((len(self.columns),))

    def compile(self, threads: int) -> Callable[[Array], tuple[Array, Array]]:
        """The function gives the scores and the vectors, as `to_onnx` does."""
        embed, head = self.encoder.compile(threads), self.head.compile(threads)
        columns = np.array(self.columns)

        def run(texts: Array) -> tuple[Array, Array]:
            vectors = embed(texts.take(columns, axis=1))
            return head(vectors), vectors

        return run

    def to_onnx(self, graph: Graph) -> tuple[Value, Value]:
        vectors = self.encoder.to_onnx(graph, graph.constant(np.array(self.columns)))
        return graph.cast(self.head.to_onnx(graph, vectors), np.float64), vectors
