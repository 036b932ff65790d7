"""Cells -> float64, with decimal commas, thousands separators, currency signs and percentages."""

from typing import NamedTuple

import numpy as np
import polars as pl

from milliner_models.columns.table import Table
from milliner_models.columns.words import GAPS
from milliner_models.spec.arrays import Array

_CURRENCY = r"^([+-]?)\p{Sc}\s*|\s*\p{Sc}$"
_SPACED_GROUPS = r"^[+-]?[0-9]{1,3}([\s'’][0-9]{3})+([.,][0-9]*)?$"
# The second form of each is the Indian one: 12,34,567.
_GROUPED = {
    ".": r"^[+-]?([1-9][0-9]{0,2}(,[0-9]{3})+|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3})(\.[0-9]*)?$",
    ",": r"^[+-]?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]*)?$",
}
_MAY_BE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_SAMPLED_ROWS = 1000


class Parsed(NamedTuple):
    """`values` has NaN for a gap, and also in the rows marked `bad`, which could not be read."""

    values: Array
    bad: Array


def parse_numbers(column: pl.Series, table: Table) -> Parsed:
    """Raises if 1,234 or 1.234 is there and nothing in the table says which it is."""
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return Parsed(column.cast(pl.Float64).to_numpy(), np.zeros(len(column), bool))
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return Parsed(np.full(len(column), np.nan), column.is_not_null().to_numpy())
    texts = column.cast(pl.String)
    plain = texts.cast(pl.Float64, strict=False)
    if plain.null_count() == texts.null_count() or _only_gaps(texts.filter(plain.is_null())):
        values = plain.to_numpy()
        if not _may_hold_thousands(texts, values, table):
            return Parsed(values, np.zeros(len(values), bool))
    return _parse_spelt(texts, table)


def could_be_numbers(texts: pl.Series) -> Array:
    """Which texts are numbers with one decimal mark or the other."""
    point, comma = _readings(texts)
    return np.asarray(~(np.isnan(point) & np.isnan(comma)))


def is_gap(texts: pl.Series) -> Array:
    return texts.str.strip_chars().str.to_lowercase().is_in(GAPS).fill_null(True).to_numpy()


def _only_gaps(texts: pl.Series) -> bool:
    return bool(is_gap(texts.unique()).all())


def _may_hold_thousands(texts: pl.Series, values: Array, table: Table) -> bool:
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
    bad = np.isnan(values) & ~is_gap(texts)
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
    return Parsed(values, bad)


def _readings(texts: pl.Series) -> tuple[Array, Array]:
    """The values if the decimal mark is a point, and if it is a comma; NaN where it cannot be."""
    cell = pl.col("cell")
    frame = texts.str.strip_chars().to_frame("cell")
    scale = None
    if frame["cell"].str.contains(r"[^0-9.,eE+-]|-$").any():
        scale = np.where(frame["cell"].str.ends_with("%").fill_null(False).to_numpy(), 100.0, 1.0)
        frame = frame.select(
            cell.str.replace("−", "-", literal=True)
            .str.replace(r"^\((.*[0-9].*)\)$", "-$1")
            .str.replace(r"^([0-9].*)-$", "-$1")
            .str.replace(_CURRENCY, "$1")
            .str.replace(r"\s*%$", "")
        ).select(
            pl.when(cell.str.contains(_SPACED_GROUPS))
            .then(cell.str.replace_all(r"[\s'’]", ""))
            .otherwise(cell)
        )
    point = pl.when(cell.str.contains(_GROUPED["."])).then(_without(cell, ",")).otherwise(cell)
    comma = pl.when(~cell.str.contains(".", literal=True) | cell.str.contains(_GROUPED[","])).then(
        _without(cell, ".").str.replace(",", ".", literal=True)
    )
    first, second = (
        frame.select(reading.cast(pl.Float64, strict=False)).to_series().to_numpy()
        for reading in (point, comma)
    )
    return (first, second) if scale is None else (first / scale, second / scale)


def _without(cell: pl.Expr, mark: str) -> pl.Expr:
    return cell.str.replace_all(mark, "", literal=True)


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
