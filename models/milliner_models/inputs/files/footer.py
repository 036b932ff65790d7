"""The foot of a file, which holds no examples: a row of totals, footnotes and padding."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from milliner_models.columns.matching import fold
from milliner_models.columns.number.series import parse_numbers
from milliner_models.columns.table import Table
from milliner_models.columns.words import TOTALS
from milliner_models.errors import InvalidInput
from milliner_models.inputs.files.empty_rows import EmptyRows, filled_height, is_filled
from milliner_models.spec.arrays import Array

_AMOUNT = re.compile(r"\W*\d[\d\WeE]*")
_FOOT_ROWS = 12
_MOST_WAITING_CHUNKS = 3
_SAMPLED_ROWS = 100
# Without a label, the sum of fewer values than this may be chance.
_FEWEST_ADDENDS = 5
_TRIED_COLUMNS = 6


def without_foot(
    chunks: Iterable[Table], empty_rows: EmptyRows, unlabelled_totals: bool = True
) -> Iterator[Table]:
    """The chunks, with their rows numbered. Each waits until enough rows have come after it."""
    sums, waiting, first_row = _Sums(), deque[Table](), 0
    for chunk in chunks:
        if chunk.lines is None:
            yield replace(chunk, first_row=first_row)
            first_row += chunk.height
            continue
        waiting.append(chunk)
        while len(waiting) > _MOST_WAITING_CHUNKS or _rows_after_first(waiting) > _FOOT_ROWS:
            passed = replace(waiting.popleft(), first_row=first_row)
            sums.add(passed)
            first_row += passed.height
            yield passed
    if waiting:
        last = replace(Table.join(waiting), first_row=first_row)
        yield _trimmed(last, sums, empty_rows, unlabelled_totals)


def _rows_after_first(chunks: deque[Table]) -> int:
    return sum(map(filled_height, list(chunks)[1:]))


class _Sums:
    """For each column of numbers, the sum of the rows that have gone by, and its addends."""

    def __init__(self) -> None:
        self._passed: dict[int, Array] = {}

    def add(self, table: Table) -> None:
        for place, column in enumerate(table.columns):
            self._passed[place] = self._with(place, column, table)

    def is_sum(self, table: Table, place: int, row: int, fewest_addends: int) -> bool:
        """Whether this cell is the sum of those above it."""
        column = table.columns[place]
        claimed = _amounts(column.slice(row, 1), table).sum()
        total, addends = self._with(place, column.slice(0, row), table)
        return bool(addends >= fewest_addends and abs(total - claimed) < 1e-4 * abs(claimed))

    def _with(self, place: int, column: pl.Series, table: Table) -> Array:
        passed = self._passed.get(place, np.zeros(2))
        if np.isnan(passed[0]) or (column.dtype == pl.String and _is_text(column, table)):
            return np.full(2, np.nan)
        values = _amounts(column, table)
        # Addends are counted only until there are enough.
        addends = np.count_nonzero(values != 0) if passed[1] < _FEWEST_ADDENDS else 0
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(passed + np.array([values.sum(), addends]))


def _amounts(column: pl.Series, table: Table) -> Array:
    """With 0 for whatever is no finite number."""
    try:
        values = parse_numbers(column, table).values
    except InvalidInput:
        return np.zeros(len(column))
    return values if (finite := np.isfinite(values)).all() else np.where(finite, values, 0)


def _is_text(column: pl.Series, table: Table) -> bool:
    sample = column.drop_nulls().slice(0, _SAMPLED_ROWS)
    try:
        return 2 * int(parse_numbers(sample, table).unread.sum()) > len(sample)
    except InvalidInput:
        return False


def _trimmed(table: Table, sums: _Sums, empty_rows: EmptyRows, unlabelled_totals: bool) -> Table:
    assert table.lines is not None
    end = filled_height(table)
    for row in reversed(range(max(0, end - _FOOT_ROWS), end)):
        cells = {place: column[row] for place, column in enumerate(table.columns)}
        filled = {place: cell for place, cell in cells.items() if is_filled(cell)}
        if _holds_totals(table, row, filled, sums, unlabelled_totals):
            rest = " and the notes below it" * (row < end - 1)
            table.habits.notes.append(f"Left out line {table.lines[row]}{rest}: it holds totals.")
            above = table.head(row)
            return above.head(filled_height(above))
        # Only a footnote, which fills one cell of several, can stand below the totals.
        if len(filled) > 1 or len(cells) == 1:
            break
    if empty_rows == "all" or end == table.height:
        return table
    table.habits.empty_rows += table.height - end
    return table.head(end)


def _holds_totals(
    table: Table, row: int, filled: dict[int, object], sums: _Sums, unlabelled: bool
) -> bool:
    """A row that says Total needs one sum. In any other, half the numbers must be sums."""
    labelled = any(_is_label(column, row) for column in table.columns[:3])
    if not labelled and not unlabelled:
        return False
    amounts = [place for place, cell in filled.items() if _AMOUNT.fullmatch(str(cell))]
    if labelled:
        return any(sums.is_sum(table, place, row, 2) for place in amounts)
    if not amounts or len(filled) > len(amounts) + 1:
        return False
    tried = amounts[:: len(amounts) // _TRIED_COLUMNS + 1]
    found = (
        _stands_out(table, place, row) and sums.is_sum(table, place, row, _FEWEST_ADDENDS)
        for place in tried
    )
    return 2 * sum(found) >= len(tried)


def _is_label(column: pl.Series, row: int) -> bool:
    if column.dtype != pl.String or fold(column[row] or "").rstrip(":") not in TOTALS:
        return False
    return bool((column == column[row]).sum() == 1)


def _stands_out(table: Table, place: int, row: int) -> bool:
    """Among values such as -1, 0 and 1, the last is often the sum of the others."""
    near = table.columns[place][max(0, row - _SAMPLED_ROWS) : row + 1]
    sizes = np.abs(_amounts(near, table))
    return bool(sizes[-1] > sizes[:-1].max(initial=0))
