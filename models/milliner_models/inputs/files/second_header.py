"""Rows under the header that belong to it: units (`mm, mm, g`), or a survey's `Response`."""

import re

import numpy as np
import polars as pl

from milliner_models.columns.matching import fold_name
from milliner_models.columns.table import Table, Wanted, counted
from milliner_models.inputs.files.cells import is_amount, is_category, is_word

_UNIT = re.compile(
    r"[(\[].+[)\]]|°.?|[%‰$€£¥]|USD|EUR|GBP|.+/(s|h|m[²³23]?|k?g|m?[lL])"
    r"|[nµμumck]?m[²³23]?|[µμumk]?g|[nµμum]?s|m?[lL]|[hkM]?Pa|[kM]?(Hz|Wh?)|m[AV]"
    r"|in|ft|lbs?|oz|mph|rpm|psi|bar|ppm|dB|kcal|deg[CF]?|sec|min|hours|days|years"
)
# Qualtrics writes the questions, and then their ids.
_MOST_ROWS = 2
_SAMPLED_ROWS = 20
_SEARCHED_ROWS = 1000


def without_second_header(table: Table, wanted: Wanted, is_labelled: bool) -> Table:
    """Of a file's first chunk. Where each row gets an answer, only units are left out."""
    if table.height < 2 or len(table.columns) < 2 or table.lines is None:
        return table
    kept = np.ones(table.height, bool)
    for row in range(min(_MOST_ROWS, table.height - 1)):
        above_amounts, others = _words(table, row)
        if any(is_category(cells.name, cells[row], wanted) for cells in above_amounts + others):
            break
        line, notes = table.lines[row], table.habits.notes
        if not others and any(_is_unit(cells, row) for cells in above_amounts):
            notes.append(f"Left out line {line}: it holds units.")
        elif not _is_header(above_amounts, others, row):
            break
        elif is_labelled:
            notes.append(f"Left out line {line}: it is a second header row.")
        else:
            numeric = set(map(fold_name, wanted.numeric or ()))
            for cells in (cells for cells in above_amounts if fold_name(cells.name) in numeric):
                problem = "is not a number. Delete the line if it is a second header row."
                raise table.bad_value(cells, row, problem)
            notes.append(f"Line {line} looks like a second header row, and was answered too.")
            break
        kept[row] = False
    return table if kept.all() else table.filter(kept)


def without_repeated_header(table: Table) -> Table:
    """Files that were joined end to end repeat their header, which must not become a class."""
    is_text = all(cells.dtype == pl.String for cells in table.columns)
    if table.lines is None or len(table.columns) < 2 or not is_text:
        return table
    repeats = np.ones(table.height, bool)
    for cells in table.columns:
        # Each file may have begun with a byte-order mark.
        repeats &= cells.is_in([cells.name, f"\ufeff{cells.name}"]).fill_null(False).to_numpy()
        if not repeats.any():
            return table
    first, rows = table.lines[repeats.argmax()], counted(int(repeats.sum()), "row")
    table.habits.notes.append(f"Left out {rows} (first on line {first}): the header again.")
    return table.filter(~repeats)


def _words(table: Table, row: int) -> tuple[list[pl.Series], list[pl.Series]]:
    """The columns where the row has a word: those of amounts, and others.

    A row that has an amount anywhere gets none.
    """
    above_amounts: list[pl.Series] = []
    others: list[pl.Series] = []
    for cells in table.columns:
        if (cell := cells[row]) is None:
            continue
        if cells.dtype != pl.String or is_amount(cell):
            return [], []
        if is_word(cell):
            below = _values_below(cells, row)
            (above_amounts if all(map(is_amount, below)) else others).append(cells)
    return above_amounts, others


def _values_below(cells: pl.Series, row: int) -> list[str]:
    sample = cells.slice(row + 1, _SEARCHED_ROWS).drop_nulls().head(_SAMPLED_ROWS).to_list()
    # The next row may belong to the header too.
    if len(sample) > 2 * _MOST_ROWS:
        del sample[: _MOST_ROWS - 1 - row]
    return [cell.strip() for cell in sample if is_amount(cell) or is_word(cell)]


def _is_unit(cells: pl.Series, row: int) -> bool:
    """Whether the word plainly is one, as `error` and `low` are not."""
    word, below = cells[row].strip(), _values_below(cells, row)
    carried = any(value.endswith(word) or value.startswith(word) for value in below[:1])
    return carried or (bool(below) and bool(_UNIT.fullmatch(word)))


def _is_header(above_amounts: list[pl.Series], others: list[pl.Series], row: int) -> bool:
    """Whether none of the row's words is a value of its column, and two plainly are not."""
    # One word above several columns of numbers, such as `error`, may be a failed reading.
    strangers = len({cells[row] for cells in above_amounts if _values_below(cells, row)})
    for cells in others:
        below = cells.slice(row + 1, _SEARCHED_ROWS).drop_nulls()
        if (below == cells[row]).any():
            return False
        # Where values seldom come just once, one that does is no chance.
        strangers += 10 * max(1, below.is_unique().sum()) <= len(below)
    return strangers >= 2
