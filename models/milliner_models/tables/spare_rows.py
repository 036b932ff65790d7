"""Rows of a file that hold no example: empty ones, and a last row of totals."""

import numpy as np
import polars as pl

from milliner_models.errors import InvalidInput
from milliner_models.matching import fold
from milliner_models.tables.numbers import parse_numbers
from milliner_models.tables.table import Table

_TOTAL = ("total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal")
_MOST_FOOTNOTES = 5


def without_empty_rows(table: Table) -> Table:
    if table.lines is None or table.habits.explicit_rows or not table.columns:
        return table
    rows = np.arange(table.height)
    for column in table.columns:
        cells = column if len(rows) == table.height else column.gather(rows)
        blank = cells.is_null()
        # In a single column, "" is how a missing value is told from an empty line.
        if cells.dtype == pl.String and len(table.columns) > 1:
            blank |= cells.str.strip_chars() == ""
        if not blank.any():
            return table
        rows = rows[blank.to_numpy()]
    kept = np.ones(table.height, bool)
    kept[rows] = False
    table.habits.empty_rows += len(rows)
    return table.filter(kept)


def without_totals(table: Table) -> Table:
    """The last row above any footnotes goes if it says Total and holds the sum of a column."""
    if table.lines is None or table.first_row or table.height < 3:
        return table
    for label in table.columns[:3]:
        if label.dtype != pl.String:
            continue
        for row in range(max(2, table.height - 1 - _MOST_FOOTNOTES), table.height):
            if fold(label[row] or "").rstrip(":") in _TOTAL and _holds_totals(table, label, row):
                rest = " and the notes below it" * (row < table.height - 1)
                table.habits.notes.append(
                    f"Left out line {table.lines[row]}{rest}: it holds totals."
                )
                return next(table.pieces(row))
    return table


def _holds_totals(table: Table, label: pl.Series, row: int) -> bool:
    for below in range(row + 1, table.height):
        if sum(column[below] not in (None, "") for column in table.columns) > 1:
            return False
    above = next(table.pieces(row + 1))
    return (label == label[row]).sum() == 1 and any(_sums(c, above) for c in above.columns)


def _sums(column: pl.Series, table: Table) -> bool:
    try:
        values = parse_numbers(column, table).values
    except InvalidInput:
        return False
    above = values[:-1][np.isfinite(values[:-1])]
    close = abs(above.sum() - values[-1]) < 1e-4 * abs(values[-1])
    return bool(close and np.count_nonzero(above) > 1)
