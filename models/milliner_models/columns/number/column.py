"""The type `number`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from milliner_models.columns.cells import UnreadableCell
from milliner_models.columns.continuous.column import ContinuousColumn
from milliner_models.columns.matching import fold
from milliner_models.columns.number.grammar import TIME_OF_DAY, parse_number, parse_time_of_day
from milliner_models.columns.words import GAPS, TRUTHS
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column

if TYPE_CHECKING:
    import polars as pl

    from milliner_models.columns.continuous.series import Parsed
    from milliner_models.columns.inference import Hints, Sample, TypedColumn
    from milliner_models.columns.table import Table

_PLAIN_INTEGERS = 2**63


class NumberColumn(ContinuousColumn):
    takes_numbers = True
    tensor_name = "numbers"

    @classmethod
    def infer(cls, sample: Sample, table: Table, advice: str) -> TypedColumn | None:
        from milliner_models.columns.number import inference

        return inference.infer(sample, table, advice)

    @classmethod
    def reinterpret(cls, typed: TypedColumn, table: Table) -> TypedColumn | None:
        from milliner_models.columns.number import inference

        return inference.reinterpret(typed, table)

    @classmethod
    def coerce(cls, cells: pl.Series, table: Table) -> TypedColumn:
        from milliner_models.columns.number import inference

        return inference.in_unit(cells, table) or cls.suited_to(cells).inherit(cells, table)

    @classmethod
    def suited_to(cls, cells: pl.Series) -> NumberColumn:
        """For cells that have no schema. A column of nothing but yes and no counts as 1 and 0."""
        from milliner_models.columns.number import inference

        example = 0 if inference.is_yes_or_no(cells) else None
        return cls(Column(cells.name, "number", example=example))

    @classmethod
    def is_identifier(cls, typed: TypedColumn) -> bool:
        from milliner_models.columns.number import inference

        return inference.is_identifier(typed)

    @classmethod
    def describe(cls, typed: TypedColumn, hints: Hints, notes: list[str]) -> tuple[Column, Array]:
        from milliner_models.columns.continuous.inference import describe_values
        from milliner_models.columns.number import inference

        return describe_values(typed, hints.live, notes, inference.style(typed.unit))

    @property
    def is_flag(self) -> bool:
        """Whether training saw only 0 and 1, which may then also come as false and true."""
        return self.column.example in (0, 1)

    def read_cell(self, cell: Any) -> float:
        # The usual cells skip the grammar. A larger integer may overflow a float.
        if type(cell) is float or (type(cell) is int and abs(cell) < _PLAIN_INTEGERS):
            return cell - self.column.offset
        return super().read_cell(cell)

    def parse_cell(self, cell: Any) -> float:
        number = self._parse_text(cell) if isinstance(cell, str) else cell
        if not isinstance(number, int | float) or (isinstance(number, bool) and not self.is_flag):
            raise UnreadableCell(self._problem)
        try:
            return float(number)
        except OverflowError:
            return math.inf

    def _parse_text(self, text: str) -> float | bool | None:
        unit = self.column.unit
        if unit == TIME_OF_DAY and (seconds := parse_time_of_day(text)) is not None:
            return seconds
        bare = text.strip().removesuffix(unit).removeprefix(unit) if unit else text
        number = math.nan if unit and fold(bare) in GAPS else parse_number(bare)
        return TRUTHS.get(fold(text)) if number is None else number

    def parse_series(self, cells: pl.Series, table: Table) -> Parsed:
        import polars as pl

        from milliner_models.columns.continuous.series import Parsed
        from milliner_models.columns.number.series import parse_in_unit, parse_numbers

        unit = self.column.unit
        if cells.dtype == pl.Boolean and not self.is_flag:
            return Parsed.nothing(cells)
        parsed = parse_in_unit(cells, unit, table) if unit else parse_numbers(cells, table)
        if unit == TIME_OF_DAY and parsed.unread.any():
            # A row may give seconds, but a table's bare numbers may as well be hours or days.
            raise table.bad_value(cells, int(parsed.unread.argmax()), f"{self._problem}.")
        return parsed

    def parse_column(self, cells: pl.Series, table: Table) -> Array:
        # The usual case, which must be quick since a table may have thousands of columns.
        if cells.dtype.is_float() and not self.column.unit:
            return cells.to_numpy().astype(np.float64, copy=False)
        return super().parse_column(cells, table)

    @property
    def _problem(self) -> str:
        if self.column.unit == TIME_OF_DAY:
            return "is not a time of day such as 09:30"
        return f"is not a number in {self.column.unit}" if self.column.unit else "is not a number"

    def show(self, value: np.float32) -> str:
        # By way of text, so that a float32's 0.1 stays 0.1.
        return f"{float(str(value)) + self.column.offset:.15g}"

    def to_cells(self, values: Array) -> pl.Series:
        import polars as pl

        numbers = values.astype(np.float64) + self.column.offset
        return pl.Series(self.column.name, numbers, nan_to_null=True)

    @classmethod
    def tensor_datatype(cls, columns: Sequence[Column]) -> str:
        # float32 would merge the values of a column that has an offset.
        return "FP64" if any(column.offset or column.float64 for column in columns) else "FP32"

    def json_schema(self) -> dict[str, Any]:
        if unit := self.column.unit:
            return {"type": ["number", "string", "null"], "description": f"Unit: {unit}."}
        return {"type": ["number", "null"]}
