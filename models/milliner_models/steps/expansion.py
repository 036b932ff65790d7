"""A table's columns -> numbers that a network can learn from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Kernel, Step, StoredStep
from milliner_models.spec.tree_arrays import MOST_CATEGORIES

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


class Lookup(Struct, frozen=True, forbid_unknown_fields=True):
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


class Expand(StoredStep, frozen=True, tag="expand"):
    """The ramps' outputs, then the flags', then each lookup's."""

    ramps: Ramps
    flags: Flags
    lookups: list[Lookup]

    @property
    def width(self) -> int:
        return sum(width for _, width in self._blocks())

    def check(self, shape: Shape) -> Shape:
        ramps, flags = self.ramps, self.flags
        require(len(shape) == 1, "an expansion takes a table")
        for columns in (ramps.columns, flags.columns):
            require(columns.dtype == np.int32 and columns.ndim == 1, "columns must be int32")
            require(((columns >= 0) & (columns < shape[0])).all(), "a column does not exist")
        for part in ramps.numbers:
            require(part.dtype == np.float64, "ramps must be float64")
            require(part.shape == ramps.columns.shape, "ramps differ in length")
            require(np.isfinite(part).all(), "a ramp is not finite")
        require(flags.codes.dtype == np.int32, "flags' codes must be int32")
        require(flags.codes.shape == flags.columns.shape, "flags differ in length")
        require(((flags.codes >= 0) & (flags.codes < MOST_CATEGORIES)).all(), "a code is amiss")
        distinct = np.unique(flags.columns.astype(np.int64) * MOST_CATEGORIES + flags.codes)
        require(len(distinct) == len(flags.codes), "a flag is repeated")
        for lookup in self.lookups:
            table = lookup.table
            require(0 <= lookup.column < shape[0], "a column does not exist")
            require(table.dtype == np.float32 and table.ndim == 2, "a lookup must be float32 rows")
            require(table.size and np.isfinite(table).all(), "a lookup is empty or not finite")
        require(self.width, "an expansion gives nothing")
        return (self.width,)

    def compile(self, threads: int) -> Kernel:
        from milliner_models.engines.native.expansion import compile_expansion

        return compile_expansion(self)

    def compile_with(self, later: Sequence[Step], threads: int) -> tuple[Kernel, Sequence[Step]]:
        from milliner_models.engines.native.network import compile_network

        return compile_network(self, later, threads)

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        x = graph.cast(x, np.float64)
        return graph.op("Concat", *(block.to_onnx(graph, x) for block, _ in self._blocks()), axis=1)

    def _blocks(self) -> list[tuple[Ramps | Flags | Lookup, int]]:
        blocks: list[tuple[Ramps | Flags | Lookup, int]] = [
            (self.ramps, len(self.ramps.columns)),
            (self.flags, len(self.flags.columns)),
            *((lookup, lookup.table.shape[1]) for lookup in self.lookups),
        ]
        return [(block, width) for block, width in blocks if width]
