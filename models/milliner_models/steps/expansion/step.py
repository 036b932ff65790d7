"""The `expand` step itself: its checks, and how each engine runs it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Shape
from milliner_models.spec.step import Step, StepFunction, StoredStep
from milliner_models.spec.tree_arrays import MOST_CATEGORIES
from milliner_models.steps.expansion.parts import CodeLookup, Flags, Ramps

if TYPE_CHECKING:
    from milliner_models.engines.native.expansion import Expansion
    from milliner_models.spec.onnx_graph import Graph, Value


class Expand(StoredStep, frozen=True, tag="expand"):
    """The ramps' outputs, then the flags', then each lookup's."""

    ramps: Ramps
    flags: Flags
    lookups: list[CodeLookup]

    @property
    def width(self) -> int:
        return sum(width for _, width in self._parts_and_widths())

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

    def compile(self, threads: int) -> StepFunction:
        return self.kernel(np.float64)

    def kernel(self, precision: type[np.floating[Any]]) -> StepFunction:
        """Training needs only float32."""
        from milliner_models.engines.native.expansion import compile_expansion

        return compile_expansion(self.layout(), self.width, precision)

    def layout(self) -> Expansion:
        from milliner_models.engines.native.expansion import lay_out_expansion

        ramps, flags = self.ramps, self.flags
        lookups = [(lookup.column, lookup.table) for lookup in self.lookups]
        return lay_out_expansion(ramps.columns, ramps.numbers, flags.columns, flags.codes, lookups)

    def compile_with(
        self, later: Sequence[Step], threads: int
    ) -> tuple[StepFunction, Sequence[Step]]:
        from milliner_models.steps.expansion.folding import compile_folded, leading_layers

        layers, rest = leading_layers(later)
        if not layers:
            return self.compile(threads), later
        return compile_folded(self.ramps, self.flags, self.lookups, layers, threads), rest

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        x = graph.cast(x, np.float64)
        outputs = [part.to_onnx(graph, x) for part, _ in self._parts_and_widths()]
        return graph.op("Concat", *outputs, axis=1)

    def _parts_and_widths(self) -> list[tuple[Ramps | Flags | CodeLookup, int]]:
        """Each part that gives any outputs, and how many."""
        parts: list[tuple[Ramps | Flags | CodeLookup, int]] = [
            (self.ramps, len(self.ramps.columns)),
            (self.flags, len(self.flags.columns)),
            *((lookup, lookup.table.shape[1]) for lookup in self.lookups),
        ]
        return [(part, width) for part, width in parts if width]
