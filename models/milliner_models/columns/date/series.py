"""A column's cells -> days by the rules of `grammar`, with the column to settle `01/02/2024`."""

import re

import numpy as np
import polars as pl

from milliner_models.columns.continuous.series import Parsed
from milliner_models.columns.date.grammar import SPREADSHEET_1970, SPREADSHEET_2100, date_readings
from milliner_models.columns.number.series import parse_numbers
from milliner_models.columns.table import Table, distinct, is_text
from milliner_models.columns.words import GAPS

_PLAIN = r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,6})?Z?)?$"


def parse_dates(column: pl.Series, table: Table) -> Parsed:
    """Raises if 01/02/2024 is there and nothing in the column says which part is the day."""
    if column.dtype.is_integer():
        column = column.cast(pl.String)  # 20240131
    if column.dtype == pl.String:
        column = _typed_if_plain(column)
    if column.dtype in (pl.Date, pl.Datetime):
        microseconds = column.dt.epoch("us").cast(pl.Float64).to_numpy()
        return Parsed.whole(microseconds / 86_400e6)
    if not is_text(column):
        return Parsed.nothing(column)
    texts, places = distinct(column.cast(pl.String))
    readings = np.array([date_readings(text) for text in texts]).reshape(-1, 2)
    by_day, by_month = readings[:, 0], readings[:, 1]
    days = np.where(np.isnan(by_day), by_month, by_day)
    shown = {
        day_first
        for day_first, other in ((True, by_month), (False, by_day))
        if (np.isnan(other) & ~np.isnan(days)).any()
    }
    settled = table.habits.day_first
    if column.name in settled:
        shown.add(settled[column.name])
    if len(shown) == 1:
        (settled[column.name],) = shown
    torn = (by_day < by_month) | (by_day > by_month)
    if torn.any():
        row = int(torn[places].argmax())
        # Only those who put the day first write dates with points.
        if not shown and re.match(r"\s*\d+\.", texts[places[row]]):
            shown = {True}
        if len(shown) != 1:
            raise table.bad_value(
                column,
                row,
                "could have the day or the month first, and the other dates do not settle it. "
                "Write dates as year-month-day: 2024-02-01.",
            )
        days[torn] = (by_day if shown.pop() else by_month)[torn]
    unread = np.isnan(days)
    unread[unread] = [texts[place].strip().lower() not in GAPS for place in np.flatnonzero(unread)]
    return Parsed(days[places], unread[places])


def parse_spreadsheet_days(cells: pl.Series, table: Table) -> Parsed:
    """The cells that are no such count may be dates."""
    if cells.dtype == pl.Boolean:
        return Parsed.nothing(cells)
    numbers = parse_numbers(cells, table).values
    counts = (numbers > 0) & (numbers < SPREADSHEET_2100)
    days, unread = parse_dates(cells.set(pl.Series(counts), None) if counts.any() else cells, table)
    return Parsed(np.where(counts, numbers - SPREADSHEET_1970, days), unread)


def _typed_if_plain(texts: pl.Series) -> pl.Series:
    """Polars parses a column of ISO dates in one form many times as fast as Python does."""
    present = texts.drop_nulls()
    if present.is_empty() or not re.fullmatch(_PLAIN, first := present[0]):
        return texts
    if not present.str.contains(_PLAIN).all():
        return texts
    clock = f"{first[10]}%H:%M:%S%.f{'Z' * first.endswith('Z')}" if len(first) > 10 else ""
    moments = texts.str.to_datetime(f"%Y-%m-%d{clock}", time_unit="us", strict=False, cache=False)
    return moments if moments.null_count() == texts.null_count() else texts
