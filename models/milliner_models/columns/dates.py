"""Cells -> days since 1970-01-01 UTC. A time with no zone counts as UTC."""

import re

import numpy as np
import polars as pl

from milliner_models.columns.categories import distinct
from milliner_models.columns.cells import iso_days
from milliner_models.columns.numbers import Parsed
from milliner_models.columns.table import Table
from milliner_models.columns.words import GAPS

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)
}
_DATE = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?
    (?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/.\s])\s*
    (?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,\s]\s*(?P<c>\d{1,4})
    (?:(?:t|,?\s+(?:at\s)?)(?P<hour>\d{1,2}):(?P<rest>\d\d(?::\d\d(?:[.,]\d+)?)?)
       \s*(?P<half>[ap])?(?:\.?m\.?)?\s*(?:z|utc|gmt)?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?""",
    re.VERBOSE | re.ASCII,
)
_PLAIN = r"^[12][0-9]{3}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,6})?Z?)?$"
_NEITHER = (np.nan, np.nan)


def parse_dates(column: pl.Series, table: Table) -> Parsed:
    """Raises if 01/02/2024 is there and nothing in the column says which part is the day."""
    if column.dtype.is_integer():
        column = column.cast(pl.String)  # 20240131
    if column.dtype == pl.String:
        column = _typed_if_plain(column)
    if column.dtype in (pl.Date, pl.Datetime):
        microseconds = column.dt.epoch("us").cast(pl.Float64).to_numpy()
        return Parsed(microseconds / 86_400e6, np.zeros(len(column), bool))
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        given = column.fill_nan(None) if column.dtype.is_float() else column
        return Parsed(np.full(len(column), np.nan), given.is_not_null().to_numpy())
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
    bad = np.isnan(days)
    bad[bad] = [texts[place].strip().lower() not in GAPS for place in np.flatnonzero(bad)]
    return Parsed(days[places], bad[places])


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


def date_readings(text: str) -> tuple[float, float]:
    """The days if the day comes before the month, and if after; NaN where it cannot."""
    text = text.strip()
    try:
        days = iso_days(text)
    except ValueError:
        pass
    else:
        return days, days
    if not (parts := _DATE.fullmatch(text.lower())):
        return _NEITHER
    a, b, c = parts["a"], parts["b"], parts["c"]
    if a.isdigit() and len(a) == 4:
        return (_moment(a, b, c, parts),) * 2
    if a.isalpha() or b.isalpha():
        return (_moment(c, *((a, b) if a.isalpha() else (b, a)), parts),) * 2
    # 1.2.24 is as likely to be the version of an app.
    if parts["mark"] in ". " and len(c) == 2 and len(a + b) < 4:
        return _NEITHER
    return _moment(c, b, a, parts), _moment(c, a, b, parts)


def _moment(year: str, month: str, day: str, parts: re.Match[str]) -> float:
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    if len(year) == 2:
        year = ("20" if year < "50" else "19") + year
    clock = f"{hour:02}:{parts['rest'] or '00'}{parts['zone'] or ''}"
    try:
        return iso_days(f"{year}-{_MONTHS.get(month, month):0>2}-{day:0>2}T{clock}")
    except ValueError:
        return np.nan
