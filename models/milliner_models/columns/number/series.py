"""A column's cells -> float64 by the rules of `grammar`, with the table to settle `1,234`."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import polars as pl

from milliner_models.columns.continuous.series import Parsed
from milliner_models.columns.number import grammar
from milliner_models.columns.table import Table, distinct, is_gap, is_text
from milliner_models.spec.arrays import Array

_MAY_BE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_DECORATED = r"[^0-9.,eE+-]|-$"
_SAMPLED_ROWS = 1000


def parse_numbers(column: pl.Series, table: Table) -> Parsed:
    """Raises if 1,234 or 1.234 is there and nothing in the table says which it is."""
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return Parsed.whole(column.cast(pl.Float64).to_numpy())
    if not is_text(column):
        return Parsed.nothing(column)
    texts = column.cast(pl.String)
    plain = texts.cast(pl.Float64, strict=False)
    if plain.null_count() == texts.null_count() or _only_gaps(texts.filter(plain.is_null())):
        values = plain.to_numpy()
        if not _may_hold_thousands(texts, values):
            return Parsed.whole(values)
    return _parse_spelt(texts, table)


def parse_in_unit(cells: pl.Series, unit: str, table: Table) -> Parsed:
    if unit == grammar.TIME_OF_DAY:
        return _parse_times_of_day(cells, table)
    if is_text(cells):
        bare = cells.cast(pl.String).str.strip_chars().str.strip_suffix(unit).str.strip_prefix(unit)
        cells = bare.str.strip_chars()
    return parse_numbers(cells, table)


def is_clock(cells: pl.Series) -> bool:
    """Whether the cells are typed as times of day. A sheet puts those on its day zero."""
    if cells.dtype == pl.Datetime:
        days = cells.dt.date()
        return days.min() == days.max() in (date(1899, 12, 31), date(1904, 1, 1))
    return cells.dtype == pl.Time


def could_be_numbers(texts: pl.Series) -> Array:
    """Which texts are numbers with one decimal mark or the other."""
    point, comma = _readings(texts)
    return np.asarray(~(np.isnan(point) & np.isnan(comma)))


def _parse_times_of_day(cells: pl.Series, table: Table) -> Parsed:
    if is_clock(cells):
        cells = cells.cast(pl.Time).cast(pl.Duration("ns"))
    if cells.dtype == pl.Duration:
        return parse_numbers(cells, table)
    if not is_text(cells):
        return Parsed.nothing(cells)
    texts, places = distinct(cells)
    seconds = np.array([grammar.parse_time_of_day(text) for text in texts], float)
    unread = np.isnan(seconds) & ~is_gap(pl.Series(texts, dtype=pl.String))
    return Parsed(seconds[places], unread[places])


def _only_gaps(texts: pl.Series) -> bool:
    return bool(is_gap(texts.unique()).all())


def _may_hold_thousands(texts: pl.Series, values: Array) -> bool:
    """Whether every point in a column of plain numbers could be a thousands separator."""
    first = np.abs(values[:_SAMPLED_ROWS])
    if ((first != np.floor(first)) & ((first < 1) | (first > 1000))).any():
        return False
    pointed = texts.filter(texts.str.contains(".", literal=True))
    return len(pointed) > 0 and all(
        part.str.contains(_MAY_BE_THOUSANDS).all() for part in (pointed.head(20), pointed)
    )


def _parse_spelt(texts: pl.Series, table: Table) -> Parsed:
    point, comma = _readings(texts)
    values = np.where(np.isnan(point), comma, point)
    unread = np.isnan(values) & ~is_gap(texts)
    marks = _marks_shown(point, comma)
    torn = np.flatnonzero((point < comma) | (point > comma))
    if len(torn):
        mark = _decimal_mark(marks or _table_marks(table), texts[int(torn[0])], table)
        if mark is None:
            raise table.bad_value(
                texts,
                torn[0],
                f"could be {point[torn[0]]:g} or {comma[torn[0]]:g}, and the other numbers do not "
                "settle it. Save the file without thousands separators, as comma-separated CSV.",
            )
        values[torn] = (point if mark == "." else comma)[torn]
    return Parsed(values, unread)


def _readings(texts: pl.Series) -> tuple[Array, Array]:
    """`grammar.number_readings` of each text."""
    frame, scale = texts.str.strip_chars().to_frame("cell"), None
    if frame["cell"].str.contains(_DECORATED).any():
        scale = np.where(frame["cell"].str.ends_with("%").fill_null(False).to_numpy(), 100.0, 1.0)
        frame = _rewritten(frame, grammar.UNDECORATE)
    point, comma = (
        _rewritten(frame, rewrites)["cell"].cast(pl.Float64, strict=False).to_numpy()
        for rewrites in (grammar.WITH_DECIMAL_POINT, grammar.WITH_DECIMAL_COMMA)
    )
    return (point, comma) if scale is None else (point / scale, comma / scale)


def _rewritten(frame: pl.DataFrame, rewrites: Sequence[grammar.Rewrite]) -> pl.DataFrame:
    query, cell = frame.lazy(), pl.col("cell")
    for pattern, replacement, only_in in rewrites:
        replacement = replacement.replace(r"\1", "${1}")
        if only_in is None:
            query = query.select(cell.str.replace(pattern, replacement))
        else:
            changed = cell.str.replace_all(pattern, replacement)
            query = query.select(pl.when(cell.str.contains(only_in)).then(changed).otherwise(cell))
    return query.collect()


def _marks_shown(point: Array, comma: Array) -> set[str]:
    """The decimal marks of the values that can be read in only one way."""
    only = {".": np.isnan(comma) & ~np.isnan(point), ",": np.isnan(point) & ~np.isnan(comma)}
    return {mark for mark, rows in only.items() if rows.any()}


def _table_marks(table: Table) -> set[str]:
    marks = table.habits.decimal_marks
    if not marks and table.habits.surveyed_row != table.first_row:
        table.habits.surveyed_row = table.first_row
        for column in table.columns:
            if column.dtype == pl.String:
                texts = column.head(_SAMPLED_ROWS)
                point, comma = _readings(texts)
                if (is_gap(texts) | ~np.isnan(point) | ~np.isnan(comma)).all():
                    marks |= _marks_shown(point, comma)
            elif table.habits.separator:
                marks.add(".")  # by which the reader has parsed this column
    return marks


def _decimal_mark(shown: set[str], example: str, table: Table) -> str | None:
    if shown:
        return next(iter(shown)) if len(shown) == 1 else None
    # Semicolons separate columns where the comma is taken for decimals.
    separator = table.habits.separator
    if "," in example:
        return {",": ".", ";": ","}.get(separator or "")
    return None if separator == ";" else "."
