"""The base class of numbers and dates."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from milliner_models.columns.base import ColumnType
from milliner_models.columns.cells import UnreadableCell, plain_cell
from milliner_models.columns.continuous.gap_words import is_gap_word, listing_only
from milliner_models.columns.matching import fold
from milliner_models.columns.rarity import Census, coarse
from milliner_models.columns.words import GAPS
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column, Spelling, TableInput

if TYPE_CHECKING:
    import polars as pl

    from milliner_models.columns.continuous.series import Parsed
    from milliner_models.columns.inference import TypedColumn
    from milliner_models.columns.table import Table
    from milliner_models.spec.onnx_graph import Graph, Value


class ContinuousColumn(ColumnType):
    """A cell is parsed to a float64, and its value is that less the column's offset."""

    onnx_input = "numbers"
    is_continuous = True

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.spelling = column.spelling or Spelling()

    def parse_cell(self, cell: Any) -> float:
        """For a cell as JSON would give it. Raises UnreadableCell, for a gap's spelling too."""
        raise NotImplementedError

    def parse_series(self, cells: pl.Series, table: Table) -> Parsed:
        """As `parse_cell`, for as many of the cells as Polars can take."""
        raise NotImplementedError

    def typed(self, cells: pl.Series, values: Array) -> TypedColumn:
        """For training, the cells with the values that this column has read in them."""
        from milliner_models.columns.inference import TypedColumn

        column = self.column
        if self.spelling.other_gaps:
            values = np.where(np.isposinf(values), np.nan, values)
        return TypedColumn(cells, column.type, values, None, column.unit, self.spelling, column)

    def screened(
        self, typed: TypedColumn, values: Array, census: Census, notes: list[str]
    ) -> tuple[Column, Array]:
        from milliner_models.columns.continuous.screening import screened

        return screened(self.column, typed, values, census, self.coarse_example)

    def withheld(self) -> Column:
        column, offset = self.column, coarse(self.column.offset)
        return structs.replace(
            column,
            offset=offset,
            example=self.coarse_example(),
            range=None,
            spelling=column.spelling and listing_only((), column.spelling),
            withheld=offset != column.offset,
        )

    def coarse_example(self, span: float | None = None) -> str | float | None:
        """Near the example, but not a row's own value. Most of the values lie within `span`."""
        raise NotImplementedError

    def read_cell(self, cell: Any) -> float:
        return self.parse_or_gap(cell) - self.column.offset

    def read_column(self, cells: pl.Series, table: Table) -> Array:
        parsed, offset = self.parse_column(cells, table), self.column.offset
        return parsed - offset if offset else parsed

    def parse_column(self, cells: pl.Series, table: Table) -> Array:
        """Every cell as float64, before the offset."""
        parsed = self.parse_series(cells, table)
        return parsed.completed(cells, table, self.parse_or_gap)

    def parse_or_gap(self, cell: Any) -> float:
        if (cell := plain_cell(cell)) is None:
            return math.nan
        try:
            return self.parse_cell(cell)
        except UnreadableCell:
            if isinstance(cell, str) and (
                (word := fold(cell)) in GAPS or word in self.spelling.gaps
            ):
                return math.nan
            if isinstance(cell, str) and self.spelling.other_gaps and is_gap_word(cell):
                return math.inf
            raise

    @classmethod
    def to_onnx(cls, graph: Graph, columns: Sequence[Column]) -> list[Value]:
        dtype = TableInput(tuple(columns)).dtype
        return [graph.input(cls.onnx_input, dtype, ["rows", len(columns)])]

    @classmethod
    def onnx_feeder(cls, columns: Sequence[Column]) -> Callable[[Array], Array]:
        return lambda values: values

    def preparation(self) -> list[dict[str, object]]:
        unit, offset = self.column.unit, self.column.offset
        steps: list[dict[str, object]] = [{"do": "read_in", "unit": unit}] if unit else []
        steps += self.conversion()
        if offset:
            steps.append({"do": "subtract", "offset": offset})
        return steps

    def conversion(self) -> list[dict[str, object]]:
        """The steps of `preparation` that make a number of a cell."""
        return []

    def made_up_values(self, random: np.random.Generator, count: int) -> Array:
        return random.standard_normal(count, np.float32)
