"""Columns that are more than they seem: `39.1 mm`, `09:30`, and 45123 for a date."""

import re

import numpy as np
import polars as pl

from milliner_models.columns.numbers import could_be_numbers
from milliner_models.columns.table import Table
from milliner_models.columns.unit_columns import is_clock, parse_in_unit
from milliner_models.columns.units import CLOCK, SERIAL, SPREADSHEET_DAYS, TIME_OF_DAY
from milliner_models.spec.schema import ColumnType
from milliner_training.data.tables.columns import (
    FEW_LEVELS,
    WITH_UNIT,
    Reading,
    has_padded_codes,
    values_among,
)

_CURRENCIES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN"
_PRICE = re.compile(rf"({_CURRENCIES}) ?[+-]?\d[\d.,]*")
# Were these units, a later 12000 would be taken for a thousand times 12k.
_MULTIPLIERS = {"k", "K", "M", "B", "bn", "mn", "Mio", "thousand", "million", "billion"}
_DATE_NAME = re.compile(r"(?<!to )\b(date|dob|born|datum|fecha)\b|(birthda(te|y)|ed (at|on))$")
# 1905, 1990 and 2064. A count of days since 1960 or 1970 has yet to reach the second.
_EARLIEST, _RECENT, _LATEST = 2000, 32_874, 60_000


def with_unit(plain: Reading, table: Table) -> Reading:
    """The column in its unit, if it plainly has one; otherwise as it was read."""
    cells = plain.cells
    if plain.type == "number":
        return (_looks_like_days(plain) and read_in_unit(cells, "date", table)) or plain
    if (reading := read_in_unit(cells, "number", table)) is None:
        return plain
    if reading.values is None or reading.unit == TIME_OF_DAY:
        return reading
    # 4G and 5G, or 2 doors and 4 doors, serve as well or better as categories.
    kinds = np.unique(reading.values[~np.isnan(reading.values)])
    are_levels = len(kinds) <= FEW_LEVELS and (kinds % 1 == 0).all()
    if are_levels or has_padded_codes(cells.str.extract(r"([0-9][0-9.,]*)")):
        return plain._replace(obstacle=None)
    return reading


def read_in_unit(cells: pl.Series, type: ColumnType, table: Table) -> Reading | None:
    """By the unit of the first value, if it has one and all the others fit it."""
    if (unit := _unit(cells, type)) is None:
        return None
    values, bad = parse_in_unit(cells, unit, table)
    if bad.any() or (unit not in (TIME_OF_DAY, SPREADSHEET_DAYS) and could_be_numbers(cells).any()):
        return None
    return Reading(cells, type, values, unit=unit)


def _unit(cells: pl.Series, type: ColumnType) -> str | None:
    if type == "number" and is_clock(cells):
        return TIME_OF_DAY
    if cells.dtype != pl.String and not (type == "date" and cells.dtype.is_numeric()):
        return None
    first = next(iter(values_among(cells.drop_nulls().slice(0, 200).cast(pl.String))), "")
    if type == "date":
        return SPREADSHEET_DAYS if SERIAL.fullmatch(first) else None
    if CLOCK.fullmatch(first):
        return TIME_OF_DAY
    parts = WITH_UNIT.fullmatch(first) or _PRICE.fullmatch(first)
    return parts[1] if parts and parts[1] not in _MULTIPLIERS else None


def _looks_like_days(reading: Reading) -> bool:
    """Numbers in a spreadsheet's range of dates, under the name of a date."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", reading.cells.name).lower()
    if reading.values is None or not _DATE_NAME.search(words):
        return False
    days = reading.values[~np.isnan(reading.values)]
    return len(days) > 0 and days.min() > _EARLIEST and _RECENT < days.max() < _LATEST
