"""Rows in which no cell is filled: `,,,`."""

from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from milliner_models.columns.table import Table
from milliner_models.inputs.files.cells import is_filled
from milliner_models.spec.arrays import Array

# Which of them count as rows. Answers stay beside their rows only if the inner ones do, while
# those at the end are as a rule a spreadsheet's padding.
EmptyRows: TypeAlias = Literal["none", "inner", "all"]


def without_empty_rows(table: Table) -> Table:
    if not len(empty := _empty_rows(table)):
        return table
    kept = np.ones(table.height, bool)
    kept[empty] = False
    return table.filter(kept)


def filled_height(table: Table) -> int:
    """How many rows there are, up to the last that is not empty."""
    if not table.height or any(is_filled(column[-1]) for column in table.columns):
        return table.height
    filled = np.setdiff1d(np.arange(table.height), _empty_rows(table), assume_unique=True)
    return int(filled.max(initial=-1)) + 1


def _empty_rows(table: Table) -> Array:
    rows = np.arange(0 if table.lines is None or table.habits.explicit_rows else table.height)
    for column in table.columns:
        if not len(rows):
            break
        cells = column if len(rows) == table.height else column.gather(rows)
        blank = cells.is_null()
        # In a single column, "" is how a missing value is told from an empty line.
        if cells.dtype == pl.String and len(table.columns) > 1:
            blank |= cells.str.strip_chars() == ""
        rows = rows[blank.to_numpy()]
    return rows
