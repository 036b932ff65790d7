"""The foot of a file, which holds no examples: a row of totals, footnotes and padding."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from milliner_models.columns.matching import fold
from milliner_models.columns.number.spelling import parse_numbers
from milliner_models.columns.table import Table, Wanted
from milliner_models.columns.words import TOTALS
from milliner_models.errors import InvalidInput
from milliner_models.inputs.files.cells import is_amount, is_category, is_filled, is_word
from milliner_models.inputs.files.empty_rows import EmptyRows, filled_height
from milliner_models.spec.arrays import Array

_FOOT_ROWS = 12
_MOST_WAITING_CELLS = 5_000_000
_SAMPLED_ROWS = 100
# A cell may be the sum of fewer values than this by chance.
_MANY_ADDENDS = 10
_LABEL_COLUMNS, _TRIED_COLUMNS = 3, 6
_LABELS = [
    spell(word) + end
    for word in TOTALS
    for spell in (str.lower, str.upper, str.title, str.capitalize)
    for end in ("", ":")
]


def without_foot(chunks: Iterable[Table], wanted: Wanted, empty_rows: EmptyRows) -> Iterator[Table]:
    """Each chunk waits until enough rows have come after it."""
    above, waiting = _Above(), deque[Table]()
    for chunk in chunks:
        if chunk.lines is None or chunk.habits.explicit_rows:
            yield chunk
            continue
        waiting.append(chunk)
        while _is_above_foot(list(waiting)[1:]):
            above.add(waiting[0])
            yield waiting.popleft()
    if waiting:
        yield _trimmed(Table.join(waiting), above, wanted, empty_rows)


def _is_above_foot(later: list[Table]) -> bool:
    cells = sum(chunk.height * len(chunk.columns) for chunk in later)
    return cells > _MOST_WAITING_CELLS or sum(map(filled_height, later)) > _FOOT_ROWS


class _Above:
    """What is remembered of the rows that have gone by, so that a stream reads as a whole file."""

    def __init__(self) -> None:
        # For each column: its sum, or NaN for text; how many values are not 0; the largest.
        self._sums: dict[int, Array] = {}
        self._labelled: set[int] = set()

    def add(self, table: Table) -> None:
        for place, cells in enumerate(table.columns):
            self._sums[place] = self._with(place, cells, table)
            if place < _LABEL_COLUMNS and self.has_label(place, cells):
                self._labelled.add(place)

    def has_label(self, place: int, cells: pl.Series) -> bool:
        return place in self._labelled or (cells.dtype == pl.String and cells.is_in(_LABELS).any())

    def addends(self, table: Table, place: int, row: int) -> int:
        """Of how many values above it this cell is the sum, or 0 if it is not."""
        cells = table.columns[place]
        claimed = _amounts(cells.slice(row, 1), table).sum()
        total, addends, largest = self._with(place, cells.slice(0, row), table)
        if not abs(total - claimed) <= 1e-4 * abs(claimed):
            return 0
        # Among values such as -1, 0 and 1, the last is often the sum of the others.
        return int(addends) if abs(claimed) > largest else 1

    def _with(self, place: int, cells: pl.Series, table: Table) -> Array:
        total, addends, largest = self._sums.get(place, np.zeros(3))
        if np.isnan(total) or _is_text(cells, table):
            return np.full(3, np.nan)
        values = _amounts(cells, table)
        with np.errstate(over="ignore", invalid="ignore"):
            largest = max(largest, values.max(initial=0), -values.min(initial=0))
            return np.array(
                [total + values.sum(), addends + np.count_nonzero(values != 0), largest]
            )


def _amounts(cells: pl.Series, table: Table) -> Array:
    """With 0 for whatever is no finite number."""
    try:
        values = (
            cells.to_numpy() if cells.dtype == pl.Float64 else parse_numbers(cells, table).values
        )
    except InvalidInput:
        return np.zeros(len(cells))
    return values if (finite := np.isfinite(values)).all() else np.where(finite, values, 0)


def _is_text(cells: pl.Series, table: Table) -> bool:
    """Dates and codes are text too, and would be slow to try in every chunk."""
    if cells.dtype != pl.String:
        return False
    sample = cells.head(_SAMPLED_ROWS).drop_nulls()
    if 2 * sum(map(is_word, sample.to_list())) > len(sample):
        return True
    try:
        return bool(2 * parse_numbers(sample, table).unread.sum() > len(sample))
    except InvalidInput:
        return False


def _trimmed(table: Table, above: _Above, wanted: Wanted, empty_rows: EmptyRows) -> Table:
    assert table.lines is not None
    end = filled_height(table)
    for row in reversed(range(max(0, end - _FOOT_ROWS), end)):
        cells = {place: column[row] for place, column in enumerate(table.columns)}
        filled = {place: str(cell) for place, cell in cells.items() if is_filled(cell)}
        if _holds_totals(table, row, filled, above, wanted, needs_label=empty_rows != "none"):
            rest = " and the notes below it" * (row < end - 1)
            table.habits.notes.append(f"Left out line {table.lines[row]}{rest}: it holds totals.")
            data = table.head(row)
            return data.head(filled_height(data))
        # Only a footnote, which fills one cell of several, can stand below the totals.
        if len(filled) > 1 or len(cells) == 1:
            break
    if empty_rows == "all" or end == table.height:
        return table
    table.habits.empty_rows += table.height - end
    return table.head(end)


def _holds_totals(
    table: Table, row: int, filled: dict[int, str], above: _Above, wanted: Wanted, needs_label: bool
) -> bool:
    """Whether the row cannot be data: its label is no value, and its sums are no chance."""
    words = {place: cell for place, cell in filled.items() if is_word(cell)}
    label = next((place for place in words if fold(words[place]).rstrip(":") in TOTALS), None)
    amounts = [place for place, cell in filled.items() if is_amount(cell)]
    if label is not None and label < _LABEL_COLUMNS:
        cells = table.columns[label]
        if above.has_label(label, cells.head(row)) or is_category(cells.name, words[label], wanted):
            return False
        addends = [above.addends(table, place, row) for place in amounts]
        most = max(addends, default=0)
        return most >= _MANY_ADDENDS or (most > 1 and all(addends) and len(words) == 1)
    if needs_label or len(words) > 1:
        return False
    if any((table.columns[place].head(row) == table.columns[place][row]).any() for place in words):
        return False
    tried = amounts[:: len(amounts) // _TRIED_COLUMNS + 1]
    if not any(_stands_out(table, place, row) for place in tried):
        return False
    addends = [above.addends(table, place, row) for place in tried]
    return max(addends) >= _MANY_ADDENDS and 2 * sum(map(bool, addends)) > len(tried)


def _stands_out(table: Table, place: int, row: int) -> bool:
    """A quick test, which spares nearly every file the adding up."""
    near = table.columns[place][max(0, row - _SAMPLED_ROWS) : row + 1]
    sizes = np.abs(_amounts(near, table))
    return bool(sizes[-1] > sizes[:-1].max(initial=0))
