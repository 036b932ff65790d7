"""Telling numbers or dates with mistakes from categories, and choosing what the schema stores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import structs

from milliner_models.columns.base import LARGEST
from milliner_models.columns.continuous.column import ContinuousColumn
from milliner_models.columns.continuous.gap_words import is_gap_word
from milliner_models.columns.continuous.series import Parsed
from milliner_models.columns.inference import FEW_LEVELS, SAMPLED_ROWS, TypedColumn
from milliner_models.columns.matching import fold
from milliner_models.columns.rarity import middle_span
from milliner_models.columns.table import Table, is_gap, shown
from milliner_models.errors import listed
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column

_SMALLEST = float(np.finfo(np.float32).smallest_subnormal)
# With this share of its cells numbers (or dates), the rest of a column are taken for mistakes.
_MOSTLY = 0.8
_MOST_GAP_WORDS = 20
_LEADING_ZERO = r"^\s*0[0-9]+\s*$"


def typed_or_category(
    reader: ContinuousColumn,
    cells: pl.Series,
    parsed: Parsed,
    table: Table,
    advice: str,
    may_refuse: bool = True,
) -> TypedColumn:
    """Many unread cells make the column one of categories, and a few are an error."""
    (values, unread), problem = parsed.attempted(cells, reader.parse_or_gap)
    if not unread.any():
        return reader.typed(cells, values)
    row, type = int(unread.argmax()), reader.column.type
    is_misfit = not problem.startswith("is not")
    given = shown(f"{cells.name}={type}")
    as_gaps = f"--type {given} takes such words for gaps" if is_gap_word(str(cells[row])) else ""
    if not may_refuse or has_padded_codes(cells) or not _are_strays(cells, values, unread):
        cause = f", which {problem.partition('. ')[0]}" if is_misfit or reader.column.unit else ""
        cause += f" ({as_gaps})" if as_gaps and not may_refuse else ""
        return TypedColumn(cells, "category", obstacle=shown(cells[row]) + cause)
    if is_misfit:
        raise table.bad_value(cells, row, f"{problem}.")
    advice += f"; {as_gaps}" if advice and as_gaps else ""
    problem = f"is not a {type}, though most of the column is. Correct it or empty it{advice}."
    raise table.bad_value(cells, row, problem)


def words_as_gaps(
    reader: ContinuousColumn, cells: pl.Series, parsed: Parsed, table: Table
) -> TypedColumn:
    """For a column whose type the user has given. A few words among its values stand for gaps."""
    parsed, _ = parsed.attempted(cells, reader.parse_or_gap)
    values, remark = parsed.values, None
    if cells.dtype == pl.String and parsed.unread.any() and not np.isnan(values).all():
        words = {fold(text) for text in cells.filter(parsed.unread).unique() if is_gap_word(text)}
        if 0 < len(words) <= _MOST_GAP_WORDS:
            spelling = structs.replace(reader.spelling, gaps=tuple(sorted(words)))
            reader = type(reader)(structs.replace(reader.column, spelling=spelling))
            remark = f"has {listed([shown(word) for word in spelling.gaps], 5)} for gaps"
    values = parsed.completed(cells, table, reader.parse_or_gap)
    return reader.typed(cells, values)._replace(remark=remark)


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

    # Puts a parsed cell into words, if what it is taken for may come as a surprise.
    explain: Callable[[float], str] | None
    # The schema's example, from the median and all the parsed cells.
    example: Callable[[float, Array], str | float]
    # Whether values are counted from the median even where float32 could do without.
    is_centred: bool
    # The schema's range, from the least and the greatest of the parsed cells.
    range: Callable[[float, float], tuple[float, float] | None] | None = None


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
    column = Column(name, typed.type, had_gaps, had_gaps, unit=typed.unit, spelling=typed.spelling)
    if not len(present):
        return column, values.astype(np.float32)
    if style.explain:
        first = typed.cells[int(gaps.argmin())]
        notes.append(f"In {shown(name)}, {shown(first)} is read as {style.explain(present[0])}.")
    sample = np.sort(present[:: len(present) // SAMPLED_ROWS + 1])
    middle = float(sample[len(sample) // 2])
    usual = float(np.floor(middle)) if style.is_centred else 0.0
    # The live model's offset is kept where it serves, so that a row encodes alike in both.
    offset = _offset(present, sample, live.offset if live and live.type == typed.type else usual)
    example = style.example(middle, present)
    span = style.range(float(present.min()), float(present.max())) if style.range else None
    column = structs.replace(column, offset=offset, example=example, range=span)
    return column, (values - offset if offset else values).astype(np.float32)


def _offset(values: Array, sample: Array, usual: float) -> float:
    """The usual offset, unless float32 would then merge values that a central one keeps apart.

    Callers of the ONNX file must subtract it themselves, so chance neighbours do not count.
    """
    middle = float(sample[len(sample) // 2])
    central = float(np.floor(middle))
    if central == usual or values.max() - central > LARGEST or central - values.min() > LARGEST:
        return usual
    far = abs(middle - usual) > 16 * middle_span(sample)
    whole = far and abs(middle - usual) >= 2**24 and bool((sample % 1 == 0).all())
    exact = np.sort(values) if far else sample
    before, after = (
        1 + np.count_nonzero(np.diff((exact - offset).astype(np.float32)))
        for offset in (usual, central)
    )
    return central if after > before * (1 if whole else 1.1) else usual
