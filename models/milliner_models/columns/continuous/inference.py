"""Telling numbers or dates with mistakes from categories, and choosing what the schema stores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from milliner_models.columns.continuous.series import Parsed
from milliner_models.columns.inference import FEW_LEVELS, SAMPLED_ROWS, TypedColumn
from milliner_models.columns.table import Table, is_gap, shown
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column, ColumnTypeName

LARGEST = float(np.finfo(np.float32).max)
_SMALLEST = float(np.finfo(np.float32).smallest_subnormal)
# With this share of its cells numbers (or dates), the rest of a column are taken for mistakes.
_MOSTLY = 0.8
_LEADING_ZERO = r"^\s*0[0-9]+\s*$"


def typed_or_category(
    cells: pl.Series, type: ColumnTypeName, parsed: Parsed, table: Table, advice: str
) -> TypedColumn:
    """Many unread cells make the column one of categories, and a few are an error."""
    values, unread = parsed
    if not unread.any():
        return TypedColumn(cells, type, values)
    if has_padded_codes(cells) or not _are_strays(cells, values, unread):
        return TypedColumn(cells, "category", obstacle=cells[int(unread.argmax())])
    problem = f"is not a {type}, though most of the column is. Correct it or empty it{advice}."
    raise table.bad_value(cells, int(unread.argmax()), problem)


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


def has_padded_codes(cells: pl.Series) -> bool:
    """Such as 007. A stray 05 among many amounts of all lengths is none."""
    padded = cells.filter(cells.str.contains(_LEADING_ZERO))
    if not 0 < len(padded) <= max(1, len(cells) // 1000):
        return len(padded) > 0
    given = cells.filter(~is_gap(cells)).str.strip_chars()
    return given.n_unique() <= FEW_LEVELS or given.str.len_bytes().n_unique() == 1


class Style(NamedTuple):
    """How a type of column describes itself."""

    # Puts a parsed cell into words, where what it is taken for may come as a surprise.
    explain: Callable[[float], str]
    # The schema's example, from the median and all the parsed cells.
    example: Callable[[float, Array], str | float]
    # Whether values are counted from the median even where float32 could do without.
    is_centred: bool


def describe_values(
    typed: TypedColumn, live: Column | None, notes: list[str], style: Style
) -> tuple[Column, Array]:
    assert typed.values is not None
    name, values = typed.cells.name, typed.values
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
        empty = Column(name, typed.type, had_gaps, had_gaps, unit=typed.unit)
        return empty, values.astype(np.float32)
    first = typed.cells[int(gaps.argmin())]
    if typed.unit or (isinstance(first, str) and "%" in first):
        notes.append(f"In {shown(name)}, {shown(first)} is read as {style.explain(present[0])}.")
    sample = np.sort(present[:: len(present) // SAMPLED_ROWS + 1])
    middle = float(sample[len(sample) // 2])
    usual = float(np.floor(middle)) if style.is_centred else 0.0
    # The live model's offset is kept where it serves, so that a row encodes alike in both.
    offset = _offset(present, sample, live.offset if live and live.type == typed.type else usual)
    example = style.example(middle, present)
    column = Column(name, typed.type, had_gaps, had_gaps, (), offset, example, typed.unit)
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
