"""The type `date`."""

from __future__ import annotations

import re
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from milliner_models.columns.cells import UnreadableCell
from milliner_models.columns.continuous.column import ContinuousColumn
from milliner_models.columns.date import grammar
from milliner_models.columns.date.grammar import EPOCH_UNITS, SECONDS_A_DAY, SPREADSHEET_DAYS
from milliner_models.columns.date.zones import is_clock
from milliner_models.columns.matching import as_category
from milliner_models.columns.number.column import NumberColumn
from milliner_models.errors import InvalidInput, require
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column, Spelling

if TYPE_CHECKING:
    import polars as pl

    from milliner_models.columns.continuous.series import Parsed
    from milliner_models.columns.inference import Hints, Sample, TypedColumn
    from milliner_models.columns.table import Table

_SERIAL = re.compile(r"\d{1,5}([.,]\d+)?")


class DateColumn(ContinuousColumn):
    """Its values are days since 1970-01-01 on the column's clock, less the offset."""

    tensor_name = "dates"

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        zone = self.spelling.timezone
        require(is_clock(zone), f"{column.name!r} is in {zone!r}, which is no time zone known here")
        self._counts = NumberColumn(Column(column.name, "number"))

    @classmethod
    def infer(cls, sample: Sample, table: Table, advice: str) -> TypedColumn | None:
        from milliner_models.columns.date import inference

        return inference.infer(cls, sample, table, advice)

    @classmethod
    def reinterpret(cls, typed: TypedColumn, table: Table) -> TypedColumn | None:
        from milliner_models.columns.date import inference

        return inference.reinterpret(cls, typed, table)

    @classmethod
    def coerce(cls, cells: pl.Series, table: Table) -> TypedColumn:
        from milliner_models.columns.date import inference

        return inference.coerce(cls, cells, table)

    def inherit(self, cells: pl.Series, table: Table) -> TypedColumn:
        from milliner_models.columns.date import inference

        return inference.inherit(self, cells, table)

    @classmethod
    def describe(cls, typed: TypedColumn, hints: Hints, notes: list[str]) -> tuple[Column, Array]:
        from milliner_models.columns.continuous.inference import describe_values
        from milliner_models.columns.date import inference

        return describe_values(typed, hints.live, notes, inference.style(typed))

    def coarse_example(self, span: float | None = None) -> str | float | None:
        """The first of the month, and noon if it has a time."""
        if not isinstance(example := self.column.example, str):
            return None
        return re.sub(r"T[\d:.]+", "T12:00:00", f"{example[:8]}01{example[10:]}")

    def parse_cell(self, cell: Any) -> float:
        unit = self.column.unit
        if unit and (days := self._counted(cell, unit)) is not None:
            return days
        text = as_category(cell) if isinstance(cell, str | int | float) else ""
        if (days := grammar.parse_date(text, self.spelling)) is not None:
            return days
        # Without a unit a number is no date, since platforms count from different epochs.
        problem = "is not a date such as 2024-02-01 or 2024-02-01T09:30:00Z (ISO 8601)"
        if unit:
            problem += f", or a plausible count of {unit}"
        elif _SERIAL.fullmatch(text):
            problem += ". If it is a spreadsheet's count of days, format the column as dates there"
        raise UnreadableCell(problem)

    def _counted(self, cell: Any, unit: str) -> float | None:
        try:
            count = self._counts.parse_cell(cell)
        except UnreadableCell:
            return None
        if not self.is_count(count):
            return None
        if unit == SPREADSHEET_DAYS:
            return count - grammar.SPREADSHEET_1970
        return grammar.from_epoch(count, unit, self.spelling.timezone)

    def is_count(self, counts: Any) -> Any:
        """For a number or an array. Seconds sent for milliseconds would all fall in early 1970."""
        low, high = self._count_range
        return ((counts > low) & (counts < high)) | (
            (counts == 0) & (self.column.unit in EPOCH_UNITS)
        )

    @cached_property
    def _count_range(self) -> tuple[float, float]:
        if not (scale := EPOCH_UNITS.get(self.column.unit or "")):
            return 0, grammar.SPREADSHEET_2100
        is_recent = self.column.offset * SECONDS_A_DAY > grammar.EPOCH_RECENT
        earliest = grammar.EPOCH_RECENT // 10 if is_recent else grammar.EPOCH_EARLIEST
        return float(earliest * scale), float(grammar.EPOCH_LATEST * scale)

    def parse_column(self, cells: pl.Series, table: Table) -> Array:
        try:
            return super().parse_column(cells, table)
        except InvalidInput:
            from milliner_models.columns.date import inference

            # A model that 0.2.0 stored knows no order, so each table shows its own.
            if self.column.spelling or not (order := inference.order_in(cells, table)):
                raise
        spelled = structs.replace(self.column, spelling=Spelling(date_order=order))
        return DateColumn(spelled).parse_column(cells, table)

    def parse_series(self, cells: pl.Series, table: Table) -> Parsed:
        from milliner_models.columns.continuous.series import Parsed
        from milliner_models.columns.date.series import moments_in, on_clock

        unit = self.column.unit
        counts = self._counts.parse_series(cells, table).values if unit else np.zeros(0)
        if not (is_count := self.is_count(counts)).any():
            return moments_in(cells, self.spelling.language).parsed(self.spelling)
        counts = np.where(is_count, counts, np.nan)
        if unit == SPREADSHEET_DAYS:
            return Parsed.of(counts - grammar.SPREADSHEET_1970, cells)
        seconds = counts / EPOCH_UNITS[unit or ""]
        whole = np.floor(seconds) * 1e6
        shifts = (on_clock(whole, np.zeros(len(whole)), self.spelling.timezone) - whole) / 1e6
        return Parsed.of((seconds + shifts) / SECONDS_A_DAY, cells)

    def show(self, value: np.float32) -> str:
        """To the minute, unless the value is precise enough to need the seconds."""
        offset = self.column.offset
        days = float(value) + offset
        rounded = round(days * SECONDS_A_DAY / 60) * 60 / SECONDS_A_DAY
        text = grammar.to_iso(rounded if np.float32(rounded - offset) == value else days)
        return text.removesuffix(":00").replace("T", " ")

    def to_cells(self, values: Array) -> pl.Series:
        import polars as pl

        days = values.astype(np.float64) + self.column.offset
        microseconds = pl.Series(self.column.name, days * (SECONDS_A_DAY * 1e6), nan_to_null=True)
        moments = microseconds.round().cast(pl.Int64).cast(pl.Datetime("us"))
        return moments.dt.to_string("%Y-%m-%dT%H:%M:%S%.f")

    def json_schema(self) -> dict[str, Any]:
        if unit := self.column.unit:
            about = f"An ISO 8601 date, or a count of {unit}."
            return {"type": ["string", "number", "null"], "description": about}
        return {"type": ["string", "null"], "description": "An ISO 8601 date."}

    def conversion(self) -> list[dict[str, object]]:
        zone = self.spelling.timezone
        on_clock: list[dict[str, object]] = [{"do": "wall_clock", "timezone": zone}] if zone else []
        return [*on_clock, {"do": "days_since_1970"}]
