"""What a column is: a number, a date or a category, with its values as engines take them."""

import contextlib
import math
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from milliner_models.columns.categories import distinct
from milliner_models.columns.dates import date_readings, parse_dates
from milliner_models.columns.matching import fold
from milliner_models.columns.numbers import could_be_numbers, is_gap, parse_numbers
from milliner_models.columns.table import Table, shown
from milliner_models.columns.units import TIME_OF_DAY
from milliner_models.columns.words import GAPS
from milliner_models.errors import MillinerError
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column, ColumnType

_SAMPLED_ROWS = 2000
# With this share of its cells numbers (or dates), the rest of a column are taken for mistakes.
_MOSTLY = 0.8
LARGEST = float(np.finfo(np.float32).max)
_SMALLEST = float(np.finfo(np.float32).smallest_subnormal)
_LEADING_ZERO = r"^\s*0[0-9]+\s*$"
WITH_UNIT = re.compile(r"[+-]?\d[\d.,]*\s?((?:[^\W\d_]|°)(?:[^\W\d_]|/){0,9})")
_DIGIT, _WORD = re.compile("[0-9]"), re.compile(r"[^\W\d]{2}")
# A column with no more different values than this may well be of levels.
FEW_LEVELS = 12


class Reading(NamedTuple):
    """`values` are float64 with NaN for gaps, or None for a category."""

    cells: pl.Series
    type: ColumnType
    values: Array | None = None
    # A word for which a column with many numbers or dates was taken for categories.
    obstacle: str | None = None
    unit: str | None = None

    def filter(self, kept: Array) -> "Reading":
        values = None if self.values is None else self.values[kept]
        return self._replace(cells=self.cells.filter(kept), values=values)

    def gap_words(self) -> set[str]:
        """The words that stand for gaps in this column, if it is of numbers or dates."""
        if self.values is None or self.cells.dtype != pl.String:
            return set()
        gaps = np.isnan(self.values)
        if np.count_nonzero(gaps) in (self.cells.null_count(), len(gaps)):
            return set()
        return {fold(text) for text in self.cells.filter(gaps).drop_nulls().unique()} & GAPS


@contextlib.contextmanager
def inheriting(what: str) -> Iterator[None]:
    """Says of an error that the live model, and not this table, chose how cells are read."""
    try:
        yield
    except MillinerError as error:
        error.args = (f"{error} The live model has {what}; --new-schema starts afresh.",)
        raise


def read_column(cells: pl.Series, table: Table, advice: str) -> Reading:
    """Infers the type. A few words among numbers or dates are an error that ends in `advice`."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return Reading(cells, "date", parse_dates(cells, table).values)
    if cells.dtype.is_numeric() or cells.dtype in (pl.Null, pl.Duration):
        return _number_or_code(cells, parse_numbers(cells, table).values)
    if cells.dtype != pl.String or (type := _apparent_type(cells)) == "category":
        return Reading(cells, "category")
    values, bad = (parse_dates if type == "date" else parse_numbers)(cells, table)
    if not bad.any():
        return Reading(cells, type, values) if type == "date" else _number_or_code(cells, values)
    if has_padded_codes(cells) or not _are_strays(cells, values, bad):
        return Reading(cells, "category", obstacle=cells[int(bad.argmax())])
    problem = f"is not a {type}, though most of the column is. Correct it or empty it{advice}."
    raise table.bad_value(cells, int(bad.argmax()), problem)


def _apparent_type(cells: pl.Series) -> ColumnType:
    """A first look, which spares a column of words the cost of being parsed."""
    present = cells.drop_nulls() if cells.has_nulls() else cells
    if not present.slice(0, 50).cast(pl.Float64, strict=False).has_nulls():
        return "number"
    sample = values_among(spread(present))
    if not sample and not (sample := values_among(present.filter(~is_gap(present)))):
        # Words for gaps and nothing else may still be two answers: None and -.
        return "category" if present.n_unique() > 1 else "number"
    if not any(map(_DIGIT.search, sample)):
        return "category"
    wordless = pl.Series([text for text in sample if not _WORD.search(text)], dtype=pl.String)
    enough = len(sample) / 4
    if len(wordless) >= enough and could_be_numbers(wordless).sum() >= enough:
        return "number"
    if all(map(WITH_UNIT.fullmatch, sample)):
        return "number"
    some = sample[:: len(sample) // 50 + 1]
    dates = sum(not all(map(math.isnan, date_readings(text))) for text in some)
    return "date" if 4 * dates >= len(some) else "category"


def spread(cells: pl.Series) -> pl.Series:
    """A sample from all along the column."""
    return cells.gather_every(len(cells) // _SAMPLED_ROWS + 1)


def values_among(cells: pl.Series) -> list[str]:
    """The different texts among the first cells, but for gaps."""
    texts = map(str.strip, dict.fromkeys(cells.slice(0, _SAMPLED_ROWS).to_list()))
    return [text for text in texts if text.lower() not in GAPS]


def _are_strays(cells: pl.Series, values: Array, bad: Array) -> bool:
    """Whether the unreadable cells look like mistakes, as against levels such as 1, 2, 3, 4+."""
    read, unread = values[~np.isnan(values)], int(bad.sum())
    words = cells.filter(bad).n_unique()
    kinds = len(np.unique(read))
    if kinds <= FEW_LEVELS and unread > max(2, 0.02 * len(read)):
        return False
    return (
        (words <= 3 and kinds > FEW_LEVELS)
        or len(read) >= _MOSTLY * (len(read) + unread)
        or (unread == 1 and len(read) > 1)
    )


def _number_or_code(cells: pl.Series, values: Array) -> Reading:
    """007 is a code, and so are integers too long for float64 to tell apart."""
    if cells.dtype.is_float():
        return Reading(cells, "number", values)
    finite = values[np.isfinite(values)]
    if len(finite) and (finite == np.floor(finite)).all():
        if cells.dtype == pl.String and has_padded_codes(cells):
            return Reading(cells, "category")
        long = np.abs(values) >= 2**53
        if long.any() and len(np.unique(values[long])) < len(
            set(map(fold, distinct(cells.filter(long))[0]))
        ):
            return Reading(cells, "category")
    return Reading(cells, "number", values)


def has_padded_codes(cells: pl.Series) -> bool:
    """Such as 007. A stray 05 among many amounts of all lengths is none."""
    padded = cells.filter(cells.str.contains(_LEADING_ZERO))
    if not 0 < len(padded) <= max(1, len(cells) // 1000):
        return len(padded) > 0
    given = cells.filter(~is_gap(cells)).str.strip_chars()
    return given.n_unique() <= FEW_LEVELS or given.str.len_bytes().n_unique() == 1


def describe_values(
    reading: Reading, live: Column | None, notes: list[str]
) -> tuple[Column, Array]:
    """The schema and the float32 values of a number or date column."""
    assert reading.values is not None
    name, values = reading.cells.name, reading.values
    sizes = np.abs(values)
    if beyond := np.count_nonzero(too_large := sizes > LARGEST):
        values = np.where(too_large, np.nan, values)
        notes.append(f"{shown(name)} has {beyond:,} infinite or huge values, taken as missing.")
    if lost := np.count_nonzero(values[sizes < _SMALLEST]):
        notes.append(f"{shown(name)} has {lost:,} values too near 0 for float32, taken as 0.")
    gaps = np.isnan(values)
    present = values[~gaps] if gaps.any() else values
    had_gaps = len(present) < len(values)
    if not len(present):
        empty = Column(name, reading.type, had_gaps, had_gaps, unit=reading.unit)
        return empty, values.astype(np.float32)
    first = reading.cells[int(gaps.argmin())]
    if reading.unit or (isinstance(first, str) and "%" in first):
        meaning = _iso(present[0]) if reading.type == "date" else f"{present[0]:g}"
        meaning += " seconds after midnight" * (reading.unit == TIME_OF_DAY)
        notes.append(f"In {shown(name)}, {shown(first)} is read as {meaning}.")
    sample = np.sort(present[:: len(present) // _SAMPLED_ROWS + 1])
    middle = float(sample[len(sample) // 2])
    example = _iso(middle) if reading.type == "date" else middle
    if example in (0, 1) and (others := present[(present != 0) & (present != 1)]).size:
        # An example of 0 or 1 marks a column that also takes false and true.
        example = float(others[np.abs(others).argmin()])
    usual = float(np.floor(middle)) if reading.type == "date" else 0.0
    # The live model's offset is kept where it serves, so that a row encodes alike in both.
    offset = _offset(present, sample, live.offset if live and live.type == reading.type else usual)
    column = Column(name, reading.type, had_gaps, had_gaps, (), offset, example, reading.unit)
    return column, (values - offset if offset else values).astype(np.float32)


def _offset(values: Array, sample: Array, usual: float) -> float:
    """The usual offset, unless float32 would then merge values that a central one keeps apart.

    Callers of the ONNX file must subtract it themselves, so chance neighbours do not count.
    """
    middle = float(sample[len(sample) // 2])
    central = float(np.floor(middle))
    if central == usual or values.max() - central > LARGEST or central - values.min() > LARGEST:
        return usual
    span = sample[len(sample) * 9 // 10] - sample[len(sample) // 10]
    far = abs(middle - usual) > 16 * span
    whole = far and abs(middle - usual) >= 2**24 and bool((sample % 1 == 0).all())
    exact = np.sort(values) if far else sample
    before, after = (
        1 + np.count_nonzero(np.diff((exact - offset).astype(np.float32)))
        for offset in (usual, central)
    )
    return central if after > before * (1 if whole else 1.1) else usual


def _iso(days: float) -> str:
    days = min(max(days, -719_162), 2_932_896)  # the years 1 to 9999
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * 86_400))
    return re.sub("T00:00:00Z$", "", moment.isoformat() + "Z")
