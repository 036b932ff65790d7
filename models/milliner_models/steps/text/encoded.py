"""Scores from a sentence encoder's vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from milliner_models.errors import require
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step, StepFunction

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
        scores = self.head.check(self.encoder.check((len(self.columns),)))
        require(scores == (width,), "an encoder's head gives another number of scores")

    def compile(self, threads: int) -> StepFunction:
        embed, head = self.encoder.compile(threads), self.head.compile(threads)
        columns = np.array(self.columns)

        def run(texts: Array) -> Array:
            return head(embed(texts.take(columns, axis=1)))

        return run

    def to_onnx(self, graph: Graph) -> Value:
        vectors = self.encoder.to_onnx(graph, graph.constant(np.array(self.columns)))
        return graph.cast(self.head.to_onnx(graph, vectors), np.float64)
