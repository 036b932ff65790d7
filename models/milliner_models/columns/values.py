"""A column's cells, read as the number or date that a schema says they are."""

import numpy as np
import polars as pl

from milliner_models.columns.categories import distinct, is_nested
from milliner_models.columns.cells import is_flag
from milliner_models.columns.dates import parse_dates
from milliner_models.columns.matching import fold
from milliner_models.columns.numbers import parse_numbers
from milliner_models.columns.table import Table, shown
from milliner_models.columns.unit_columns import parse_in_unit
from milliner_models.columns.units import SERIAL, TIME_OF_DAY
from milliner_models.columns.words import GAPS, TRUTHS
from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column


def read_values(column: Column, cells: pl.Series, table: Table) -> Array:
    """As float64, before the column's offset."""
    if column.unit:
        values, bad = parse_in_unit(cells, column.unit, table)
    elif column.type == "number" and isinstance(cells.dtype, pl.Float64):
        return cells.to_numpy()
    else:
        values, bad = (parse_dates if column.type == "date" else parse_numbers)(cells, table)
    if cells.dtype == pl.Boolean and not is_flag(column):
        bad = cells.is_not_null().to_numpy()
    if not bad.any():
        return values
    if is_flag(column) and cells.dtype == pl.String:
        # A column of 0 and 1, saved this time as yes and no.
        texts, places = distinct(cells)
        if all(fold(text) in TRUTHS or fold(text) in GAPS for text in texts):
            return np.array([TRUTHS.get(fold(text), np.nan) for text in texts], float)[places]
    problem = f"is not {_wanted(column)}."
    if column.type == "date" and SERIAL.fullmatch(str(cells[int(bad.argmax())])):
        problem += " If it is a spreadsheet's count of days, format the column as dates there."
    raise table.bad_value(cells, int(bad.argmax()), problem)


def _wanted(column: Column) -> str:
    if column.type == "date":
        return "a date such as 2024-02-01"
    if column.unit == TIME_OF_DAY:
        return "a time of day such as 09:30"
    return f"a number in {column.unit}" if column.unit else "a number"


def huge_value(name: str, row: int) -> InvalidInput:
    message = f"Row {row}: {shown(name)} is infinite or too large for float32."
    return InvalidInput(message, code="invalid_value", row=row, field=name)


def check_flat(cells: pl.Series, table: Table) -> None:
    if is_nested(cells) and len(cells):
        row = int(cells.is_not_null().to_numpy().argmax())
        raise table.bad_value(cells, row, "is not a single value.")
