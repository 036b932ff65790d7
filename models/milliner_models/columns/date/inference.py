"""Recognising dates, and a spreadsheet's counts of days."""

import math
import re

import numpy as np
import polars as pl

from milliner_models.columns.continuous.inference import Style, typed_or_category
from milliner_models.columns.date.grammar import SERIAL, SPREADSHEET_DAYS, date_readings, to_iso
from milliner_models.columns.date.series import parse_dates, parse_spreadsheet_days
from milliner_models.columns.inference import Sample, TypedColumn, first_text
from milliner_models.columns.table import Table

STYLE = Style(to_iso, lambda median, _: to_iso(median), is_centred=True)

_DATE_NAME = re.compile(r"(?<!to )\b(date|dob|born|datum|fecha)\b|(birthda(te|y)|ed (at|on))$")
# 1905, 1990 and 2064. A count of days since 1960 or 1970 has yet to reach the second.
_EARLIEST, _RECENT, _LATEST = 2000, 32_874, 60_000


def infer(sample: Sample, table: Table, advice: str) -> TypedColumn | None:
    if not _looks_like_dates(sample):
        return None
    return typed_or_category(sample.cells, "date", parse_dates(sample.cells, table), table, advice)


def reinterpret(typed: TypedColumn, table: Table) -> TypedColumn | None:
    """Finds numbers in a spreadsheet's range of dates, under the name of a date."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", typed.cells.name).lower()
    if typed.type != "number" or typed.values is None or not _DATE_NAME.search(words):
        return None
    days = typed.values[~np.isnan(typed.values)]
    in_range = len(days) > 0 and days.min() > _EARLIEST and _RECENT < days.max() < _LATEST
    return in_spreadsheet_days(typed.cells, table) if in_range else None


def in_spreadsheet_days(cells: pl.Series, table: Table) -> TypedColumn | None:
    """If the first value is such a count, and all the others are counts or dates."""
    may_count = cells.dtype == pl.String or cells.dtype.is_numeric()
    if not may_count or not SERIAL.fullmatch(first_text(cells)):
        return None
    days, unread = parse_spreadsheet_days(cells, table)
    return None if unread.any() else TypedColumn(cells, "date", days, unit=SPREADSHEET_DAYS)


def _looks_like_dates(sample: Sample) -> bool:
    if sample.cells.dtype != pl.String:
        return sample.cells.dtype in (pl.Date, pl.Datetime)
    if not sample.has_digits:
        return False
    some = sample.texts[:: len(sample.texts) // 50 + 1]
    dates = sum(not all(map(math.isnan, date_readings(text))) for text in some)
    return 4 * dates >= len(some)
