"""A second header row that gives the columns' units: `mm, mm, g`."""

import re

import numpy as np
import polars as pl

from milliner_models.columns.matching import fold
from milliner_models.columns.table import Table
from milliner_models.columns.words import GAPS
from milliner_models.inputs.files.empty_rows import is_filled

_UNIT = re.compile(
    r"[(\[].+[)\]]|°.?|[%‰$€£¥]|USD|EUR|GBP|.+/(s|h|m[²³23]?|k?g|m?[lL])"
    r"|[nµμumck]?m[²³23]?|[µμumk]?g|[nµμum]?s|m?[lL]|[hkM]?Pa|[kM]?(Hz|Wh?)|m[AV]"
    r"|in|ft|lbs?|oz|mph|rpm|psi|bar|ppm|dB|kcal|deg[CF]?|sec|min|hours|days|years"
)
_AMOUNT = re.compile(r"\s*([A-Z]{3} )?\W*\d")
_SAMPLED_ROWS = 20


def without_units_row(table: Table) -> Table:
    """Of a file's first chunk. One word must plainly be a unit, since `error` or `low` is not."""
    if table.height < 2 or len(table.columns) < 2 or table.lines is None:
        return table
    has_unit = False
    for column in table.columns:
        if not is_filled(cell := column[0]) or fold(str(cell)) in GAPS:
            continue
        if column.dtype != pl.String or _AMOUNT.match(cell):
            return table
        word, below = cell.strip(), _values_below(column)
        if not all(map(_AMOUNT.match, below)):
            return table
        has_unit |= bool(below) and (bool(_UNIT.fullmatch(word)) or _carries(below[0], word))
    if not has_unit:
        return table
    table.habits.notes.append(f"Left out line {table.lines[0]}: it holds units.")
    return table.filter(np.arange(table.height) > 0)


def _values_below(column: pl.Series) -> list[str]:
    cells = column.slice(1).drop_nulls().head(_SAMPLED_ROWS)
    return [cell.strip() for cell in cells if fold(cell) not in GAPS]


def _carries(amount: str, unit: str) -> bool:
    return amount.endswith(unit) or amount.startswith(unit)
