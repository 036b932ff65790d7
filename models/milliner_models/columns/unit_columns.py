"""Cells -> float64, for a column that has a unit."""

import contextlib
from datetime import date

import numpy as np
import polars as pl

from milliner_models.columns.categories import distinct
from milliner_models.columns.dates import parse_dates
from milliner_models.columns.matching import fold
from milliner_models.columns.numbers import Parsed, parse_numbers
from milliner_models.columns.table import Table
from milliner_models.columns.units import (
    SPREADSHEET_1970,
    SPREADSHEET_2100,
    SPREADSHEET_DAYS,
    TIME_OF_DAY,
    in_unit,
)
from milliner_models.columns.words import GAPS


def parse_in_unit(cells: pl.Series, unit: str, table: Table) -> Parsed:
    if unit == TIME_OF_DAY:
        return _times_of_day(cells, table)
    if unit == SPREADSHEET_DAYS:
        return _spreadsheet_days(cells, table)
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        bare = cells.cast(pl.String).str.strip_chars().str.strip_suffix(unit).str.strip_prefix(unit)
        cells = bare.str.strip_chars()
    return parse_numbers(cells, table)


def is_clock(cells: pl.Series) -> bool:
    """Whether the cells are typed as times of day. A sheet puts those on its day zero."""
    if cells.dtype == pl.Datetime:
        days = cells.dt.date()
        return days.min() == days.max() in (date(1899, 12, 31), date(1904, 1, 1))
    return cells.dtype == pl.Time


def _times_of_day(cells: pl.Series, table: Table) -> Parsed:
    """A bare number is refused, since it may count hours, seconds or a share of the day."""
    if is_clock(cells):
        cells = cells.cast(pl.Time).cast(pl.Duration("ns"))
    if cells.dtype == pl.Duration:
        return parse_numbers(cells, table)
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        given = cells.fill_nan(None) if cells.dtype.is_float() else cells
        return Parsed(np.full(len(cells), np.nan), given.is_not_null().to_numpy())
    texts, places = distinct(cells)
    seconds = np.full(len(texts), np.nan)
    for place, text in enumerate(texts):
        with contextlib.suppress(ValueError):
            seconds[place] = in_unit(text, TIME_OF_DAY)
    bad = np.isnan(seconds)
    bad[bad] = [fold(texts[place]) not in GAPS for place in np.flatnonzero(bad)]
    return Parsed(seconds[places], bad[places])


def _spreadsheet_days(cells: pl.Series, table: Table) -> Parsed:
    """The cells that are no such count may be dates."""
    numbers = parse_numbers(cells, table).values
    counts = (numbers > 0) & (numbers < SPREADSHEET_2100)
    days, bad = parse_dates(cells.set(pl.Series(counts), None) if counts.any() else cells, table)
    return Parsed(np.where(counts, numbers - SPREADSHEET_1970, days), bad)
