"""The three kinds of part that an expansion has."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from milliner_models.spec.arrays import Array

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value


class Ramps(Struct, frozen=True, forbid_unknown_fields=True):
    """Each gives `(clip(x, low, high) - centre) * factor` for its column, and `fill` for a gap."""

    columns: Array
    low: Array
    high: Array
    centre: Array
    factor: Array
    fill: Array

    @property
    def numbers(self) -> tuple[Array, ...]:
        return self.low, self.high, self.centre, self.factor, self.fill

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        values = graph.op("Gather", x, self.columns, axis=1)
        gaps = graph.op("IsNaN", graph.cast(values, np.float32), dtype=bool)
        for kind, operand in zip(("Max", "Min", "Sub", "Mul"), self.numbers[:4], strict=True):
            values = graph.op(kind, values, operand)
        return graph.op("Where", gaps, self.fill, values, dtype=np.float64)


class Flags(Struct, frozen=True, forbid_unknown_fields=True):
    """Each gives 1 where its column holds its code, else 0."""

    columns: Array
    codes: Array

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        values = graph.op("Gather", graph.cast(x, np.float32), self.columns, axis=1)
        same = graph.op("Equal", values, self.codes.astype(np.float32), dtype=bool)
        return graph.cast(same, np.float64)


class CodeLookup(Struct, frozen=True, forbid_unknown_fields=True):
    """Gives the row of `table` that its column's code names, and the last row for a gap."""

    column: int
    table: Array

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        codes = graph.op("Gather", graph.cast(x, np.float32), np.array(self.column), axis=1)
        last = len(self.table) - 1.0
        known = graph.op("Less", codes, last, dtype=bool)
        codes = graph.op("Where", known, codes, np.array(last, np.float32), dtype=np.float32)
        rows = graph.cast(graph.op("Max", codes, 0.0), np.int64)
        return graph.cast(graph.op("Gather", self.table, rows), np.float64)
