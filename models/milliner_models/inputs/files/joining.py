"""The parts of a table -> chunks of one table, whatever the order of each part's columns."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from milliner_models.columns.matching import fold_name
from milliner_models.columns.table import Habits, Table, counted, nulls, shown
from milliner_models.errors import InvalidInput, listed
from milliner_models.inputs.files.layout import EmptyFile
from milliner_models.inputs.files.parts import partition_values

_MOST_NOTES = 10
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")

# A column's name as it is matched, and how many columns of that name come before it.
_Key = tuple[str, int]


class PartJoiner:
    def __init__(self, parts: Mapping[str, Path]) -> None:
        self._parts, self._habits, self._rows = parts, Habits(), 0
        self._names: dict[_Key, str] = {}
        # The first part with semicolons (under True), and the first with another separator.
        self._by_semicolons: dict[bool, str] = {}
        self._partitions = {name: partition_values(part) for name, part in parts.items()}
        self._texts = {
            key
            for values in self._partitions.values()
            for key, value in values.items()
            if value and not _WHOLE_NUMBER.fullmatch(value)
        }

    def chunks(self, read: Callable[[Path], Iterable[Table]]) -> Iterator[Table]:
        """Each has the columns of those before it. `read` gives the chunks of one part."""
        notes: list[str] = []
        for name, part in self._parts.items():
            try:
                for number, chunk in enumerate(read(part)):
                    self._check_separator(name, chunk)
                    chunk = self._with_partitions(chunk, name)
                    if number == 0:
                        self._begin(name, chunk)
                    yield self._aligned(chunk)
            except EmptyFile:
                continue
            except InvalidInput as error:
                error.args = (f"{name}: {error}",)
                raise
            notes += (f"{name}: {note}" for note in chunk.habits.notes)
            self._habits.empty_rows += chunk.habits.empty_rows
        if not (names := [name for _, name in self._habits.parts]):
            raise EmptyFile("The table is empty: none of its parts has a header row.")
        self._habits.notes += [f"Read {counted(len(names), 'part')}: {listed(names, 2)}."]
        self._habits.notes += notes[:_MOST_NOTES]
        if len(notes) > _MOST_NOTES:
            self._habits.notes += [f"Later parts have {len(notes) - _MOST_NOTES:,} more remarks."]

    def _check_separator(self, part: str, chunk: Table) -> None:
        """A table has one spelling of numbers, and semicolons mean decimal commas."""
        if chunk.habits.separator is None or len(chunk.columns) < 2:
            return
        self._by_semicolons.setdefault(chunk.habits.separator == ";", part)
        if len(self._by_semicolons) > 1:
            raise InvalidInput(
                f"The cells of {self._by_semicolons[True]} are separated by semicolons and those "
                f"of {self._by_semicolons[False]} are not, so 1,234 may not mean the same in both. "
                "Save the parts alike.",
                code="unreadable_table",
            )

    def _with_partitions(self, chunk: Table, part: str) -> Table:
        own, added = set(map(fold_name, chunk.names)), []
        for key, value in self._partitions[part].items():
            if fold_name(key) not in own:
                cell = pl.Series(key, [value or None], pl.String)
                cell = cell if key in self._texts else cell.cast(pl.Int64)
                added.append(cell.new_from_index(0, chunk.height))
        return replace(chunk, columns=[*chunk.columns, *added])

    def _begin(self, part: str, chunk: Table) -> None:
        """A part may add columns or lack some, as tables do over time, but not be another table."""
        given, known = _keyed(chunk), self._names
        lacks = [shown(name) for key, name in known.items() if name and key not in given]
        adds = [
            shown(cells.name) for key, cells in given.items() if cells.name and key not in known
        ]
        if known and given and (lacks or adds):
            changes = {"lacks": lacks, "adds": adds}
            change = " and ".join(f"{verb} {listed(n, 4)}" for verb, n in changes.items() if n)
            shared = len(given.keys() & known.keys())
            # JSON leaves out a key wherever it has no value.
            is_json = chunk.habits.explicit_rows
            if not shared if is_json else (lacks and adds) or shared < len(lacks + adds):
                raise InvalidInput(
                    f"This part {change}, beside those before it. If it is another table, move "
                    "it, or name the parts with a pattern in quotes, such as 'folder/part-*.csv'.",
                    code="unreadable_table",
                )
            if not is_json:
                chunk.habits.notes.append(f"It {change}; a part without a column has gaps there.")
        self._habits.parts.append((self._rows, part))
        self._habits.separator = self._habits.separator or chunk.habits.separator

    def _aligned(self, chunk: Table) -> Table:
        given = _keyed(chunk)
        for key, cells in given.items():
            self._names.setdefault(key, cells.name)
        columns = [
            (given[key] if key in given else nulls(chunk.height)).alias(name)
            for key, name in self._names.items()
        ]
        self._rows += chunk.height
        return Table(columns, chunk.height, self._habits, self._rows - chunk.height, chunk.lines)


def _keyed(table: Table) -> dict[_Key, pl.Series]:
    folded, seen, keyed = Counter(map(fold_name, table.names)), Counter[str](), {}
    for cells in table.columns:
        name = fold_name(cells.name) if folded[fold_name(cells.name)] == 1 else cells.name
        keyed[name, seen[name]] = cells
        seen[name] += 1
    return keyed
