"""Rows of a file that hold no example: empty ones, and a last row of totals."""

import numpy as np
import polars as pl

from milliner_models.errors import InvalidInput
from milliner_models.matching import fold
from milliner_models.tables.numbers import parse_numbers
from milliner_models.tables.table import Table

_TOTAL = ("total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal")


def without_empty_rows(table: Table) -> Table:
    if table.lines is None or not table.columns:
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
    """The last row goes if it says Total and holds the sum of a column above it."""
    if table.lines is None or table.first_row or table.height < 3:
        return table
    for label in table.columns[:3]:
        if label.dtype == pl.String and fold(label[-1] or "").rstrip(":") in _TOTAL:
            if (label == label[-1]).sum() > 1 or not any(_sums(c, table) for c in table.columns):
                break
            table.habits.notes.append(f"Left out line {table.lines[-1]}: it holds totals.")
            return table.filter(np.arange(table.height) < table.height - 1)
    return table


def _sums(column: pl.Series, table: Table) -> bool:
    try:
        values = parse_numbers(column, table).values
    except InvalidInput:
        return False
    above = values[:-1][np.isfinite(values[:-1])]
    close = abs(above.sum() - values[-1]) < 1e-4 * abs(values[-1])
    return bool(close and np.count_nonzero(above) > 1)
