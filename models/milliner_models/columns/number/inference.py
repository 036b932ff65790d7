"""Recognising numbers: plain ones, those with a unit, and digits that are only a code."""

import re

import numpy as np
import polars as pl

from milliner_models.columns.continuous.inference import (
    Style,
    has_padded_codes,
    typed_or_category,
)
from milliner_models.columns.inference import (
    FEW_LEVELS,
    FEWEST_ROWS,
    FEWEST_ROWS_IF_NAMED,
    IDENTIFIER_NAME,
    NEARLY_ALL,
    Sample,
    TypedColumn,
    first_text,
)
from milliner_models.columns.matching import fold
from milliner_models.columns.number.grammar import CLOCK, TIME_OF_DAY
from milliner_models.columns.number.series import (
    could_be_numbers,
    is_clock,
    parse_in_unit,
    parse_numbers,
)
from milliner_models.columns.table import Table, distinct
from milliner_models.columns.words import GAPS, TRUTHS
from milliner_models.spec.arrays import Array

_WORD = re.compile(r"[^\W\d]{2}")
_WITH_UNIT = re.compile(r"[+-]?\d[\d.,]*\s?((?:[^\W\d_]|°)(?:[^\W\d_]|/){0,9})")
_CURRENCIES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|BRL|MXN|SEK|NOK|DKK|PLN"
_PRICE = re.compile(rf"({_CURRENCIES}) ?[+-]?\d[\d.,]*")
# Were these units, a later 12000 would be taken for a thousand times 12k.
_MULTIPLIERS = {"k", "K", "M", "B", "bn", "mn", "Mio", "thousand", "million", "billion"}


def infer(sample: Sample, table: Table, advice: str) -> TypedColumn | None:
    if not _looks_like_numbers(sample):
        return None
    cells = sample.cells
    typed = typed_or_category(cells, "number", parse_numbers(cells, table), table, advice)
    is_code = typed.values is not None and _is_code(cells, typed.values)
    return TypedColumn(cells, "category") if is_code else typed


def reinterpret(typed: TypedColumn, table: Table) -> TypedColumn | None:
    """Finds times of day, and amounts with a unit, in what was taken for words or dates."""
    if typed.type == "number" or (amounts := in_unit(typed.cells, table)) is None:
        return None
    if amounts.values is None or amounts.unit == TIME_OF_DAY:
        return amounts
    # 4G and 5G, or 2 doors and 4 doors, serve as well or better as categories.
    kinds = np.unique(amounts.values[~np.isnan(amounts.values)])
    are_levels = len(kinds) <= FEW_LEVELS and (kinds % 1 == 0).all()
    if are_levels or has_padded_codes(typed.cells.str.extract(r"([0-9][0-9.,]*)")):
        return typed._replace(obstacle=None)
    return amounts


def in_unit(cells: pl.Series, table: Table) -> TypedColumn | None:
    """By the unit of the first value, if it has one and all the others are written in it."""
    if (unit := _unit_of(cells)) is None:
        return None
    values, unread = parse_in_unit(cells, unit, table)
    if unread.any() or (unit != TIME_OF_DAY and could_be_numbers(cells).any()):
        return None
    return TypedColumn(cells, "number", values, unit=unit)


def is_yes_or_no(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype == pl.Boolean
    if first_text(cells).lower() not in (*TRUTHS, ""):  # which spares the count of many amounts
        return False
    return all(word in TRUTHS or word in GAPS for word in map(fold, distinct(cells)[0]))


def is_identifier(typed: TypedColumn) -> bool:
    """Whole numbers that nearly all differ, under an identifier's name; or a count of the rows."""
    values = typed.values
    if values is None or typed.unit:
        return False
    present = values[np.isfinite(values)]
    named = len(present) >= FEWEST_ROWS_IF_NAMED and IDENTIFIER_NAME.search(typed.cells.name)
    if named and (present % 1 == 0).all():
        return len(np.unique(present)) > NEARLY_ALL * len(present)
    return len(values) >= FEWEST_ROWS and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def style(unit: str | None) -> Style:
    suffix = " seconds after midnight" if unit == TIME_OF_DAY else ""
    return Style(lambda number: f"{number:g}{suffix}", _example, is_centred=False)


def _example(median: float, numbers: Array) -> float:
    """An example of 0 or 1 is kept for a column that also takes false and true."""
    if median in (0, 1) and (others := numbers[(numbers != 0) & (numbers != 1)]).size:
        return float(others[np.abs(others).argmin()])
    return median


def _looks_like_numbers(sample: Sample) -> bool:
    dtype = sample.cells.dtype
    if dtype != pl.String:
        return dtype.is_numeric() or dtype in (pl.Null, pl.Duration)
    if not sample.present.slice(0, 50).cast(pl.Float64, strict=False).has_nulls():
        return True
    if not sample.texts:
        # Words for gaps and nothing else may still be two answers: None and -.
        return sample.present.n_unique() <= 1
    if not sample.has_digits:
        return False
    wordless = pl.Series([text for text in sample.texts if not _WORD.search(text)], dtype=pl.String)
    enough = len(sample.texts) / 4
    if len(wordless) >= enough and could_be_numbers(wordless).sum() >= enough:
        return True
    return all(map(_WITH_UNIT.fullmatch, sample.texts))


def _is_code(cells: pl.Series, values: Array) -> bool:
    """007 is a code, and so are integers too long for float64 to tell apart."""
    if cells.dtype.is_float():
        return False
    finite = values[np.isfinite(values)]
    if not len(finite) or (finite != np.floor(finite)).any():
        return False
    if cells.dtype == pl.String and has_padded_codes(cells):
        return True
    if not (long := np.abs(values) >= 2**53).any():
        return False
    return len(np.unique(values[long])) < len(set(map(fold, distinct(cells.filter(long))[0])))


def _unit_of(cells: pl.Series) -> str | None:
    if is_clock(cells):
        return TIME_OF_DAY
    if cells.dtype != pl.String:
        return None
    if CLOCK.fullmatch(first := first_text(cells)):
        return TIME_OF_DAY
    parts = _WITH_UNIT.fullmatch(first) or _PRICE.fullmatch(first)
    return parts[1] if parts and parts[1] not in _MULTIPLIERS else None
