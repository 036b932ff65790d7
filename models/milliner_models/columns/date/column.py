"""The type `date`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from milliner_models.columns.cells import UnreadableCell
from milliner_models.columns.continuous.column import ContinuousColumn
from milliner_models.columns.date.grammar import (
    SECONDS_A_DAY,
    SERIAL,
    SPREADSHEET_1970,
    SPREADSHEET_2100,
    parse_date,
    to_iso,
)
from milliner_models.columns.matching import as_category
from milliner_models.columns.number.grammar import parse_number
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column

if TYPE_CHECKING:
    import polars as pl

    from milliner_models.columns.continuous.series import Parsed
    from milliner_models.columns.inference import Hints, Sample, TypedColumn
    from milliner_models.columns.table import Table


class DateColumn(ContinuousColumn):
    """Its values are days since 1970-01-01 UTC, less the offset."""

    tensor_name = "dates"

    @classmethod
    def infer(cls, sample: Sample, table: Table, advice: str) -> TypedColumn | None:
        from milliner_models.columns.date import inference

        return inference.infer(sample, table, advice)

    @classmethod
    def reinterpret(cls, typed: TypedColumn, table: Table) -> TypedColumn | None:
        from milliner_models.columns.date import inference

        return inference.reinterpret(typed, table)

    @classmethod
    def coerce(cls, cells: pl.Series, table: Table) -> TypedColumn:
        from milliner_models.columns.date import inference

        counted = inference.in_spreadsheet_days(cells, table)
        return counted or cls(Column(cells.name, "date")).inherit(cells, table)

    @classmethod
    def describe(cls, typed: TypedColumn, hints: Hints, notes: list[str]) -> tuple[Column, Array]:
        from milliner_models.columns.continuous.inference import describe_values
        from milliner_models.columns.date import inference

        return describe_values(typed, hints.live, notes, inference.STYLE)

    def parse_cell(self, cell: Any) -> float:
        text = as_category(cell) if isinstance(cell, str | int | float) else ""
        # A number is no date, since platforms count from different epochs.
        if isinstance(cell, str) and (days := parse_date(text)) is not None:
            return days
        if self.column.unit and 0 < (count := parse_number(text) or 0) < SPREADSHEET_2100:
            return count - SPREADSHEET_1970
        problem = "is not a date such as 2024-02-01 or 2024-02-01T09:30:00Z (ISO 8601)"
        if not self.column.unit and SERIAL.fullmatch(text):
            problem += ". If it is a spreadsheet's count of days, format the column as dates there"
        raise UnreadableCell(problem)

    def parse_series(self, cells: pl.Series, table: Table) -> Parsed:
        from milliner_models.columns.date.series import parse_dates, parse_spreadsheet_days

        return (parse_spreadsheet_days if self.column.unit else parse_dates)(cells, table)

    def show(self, value: np.float32) -> str:
        """To the minute, unless the value is precise enough to need the seconds."""
        offset = self.column.offset
        days = float(value) + offset
        rounded = round(days * SECONDS_A_DAY / 60) * 60 / SECONDS_A_DAY
        text = to_iso(rounded if np.float32(rounded - offset) == value else days)
        return text.removesuffix(":00Z").removesuffix("Z").replace("T", " ")

    def to_cells(self, values: Array) -> pl.Series:
        import polars as pl

        days = values.astype(np.float64) + self.column.offset
        microseconds = pl.Series(self.column.name, days * 86_400e6, nan_to_null=True).round()
        moments = microseconds.cast(pl.Int64).cast(pl.Datetime("us"))
        return moments.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")

    def json_schema(self) -> dict[str, Any]:
        return {"type": ["string", "null"], "description": "An ISO 8601 date."}

    def conversion(self) -> list[dict[str, object]]:
        return [{"do": "days_since_1970"}]
