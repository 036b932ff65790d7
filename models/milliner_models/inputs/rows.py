"""Rows of plain values, as objects or as lists, checked against a table's schema."""

import contextlib
import functools
import heapq
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, cycle, islice, repeat
from operator import iconcat, itemgetter
from types import NoneType
from typing import Any, TypeAlias

import numpy as np

from milliner_models.columns.base import is_within
from milliner_models.columns.cells import UnreadableCell, cell_text, plain_cell
from milliner_models.columns.matching import Vocabulary, as_category
from milliner_models.columns.registry import type_of
from milliner_models.columns.text.grammar import clean_text
from milliner_models.errors import InvalidInput, listed
from milliner_models.inputs.bounds import RowBounds
from milliner_models.inputs.fields import FieldMatcher
from milliner_models.inputs.nested import Flattener, unwrapped
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch, Notice
from milliner_models.spec.predictions import OUT_OF_RANGE, TEXT_CUT, UNKNOWN_FIELD
from milliner_models.spec.row_blocks import row_type, with_texts
from milliner_models.spec.schema import TableInput
from milliner_models.system.memory import reserve

# A row, a column's place, and the value that was given there.
Cell: TypeAlias = tuple[int, int, Any]

MAX_WARNINGS = 100
# In place of a column's: the cell is the keys of a row that lacks some column, to be checked.
ROW_KEYS = -2

# The least number that float32 rounds to infinity.
_FLOAT32_LIMIT = 2.0**128 - 2.0**103
# Fewer cells are read quicker one by one. More are read a cacheful at a time.
_FEW_CELLS, _CHUNK_CELLS = 64, 8192
_NUMBERS = {float, int, NoneType, np.float32, np.float64, np.int64}
_SCALARS = _NUMBERS | {str, bool}
_FLAT = _SCALARS - {NoneType}
_MOST_NAMES, _LONGEST_NAME = 10, 200
# For a cell that is no free text. Reading a longer one would keep the GIL for long.
_LONGEST_CELL = 1_000_000


class RowDecoder:
    """Any number of threads may use one decoder at once."""

    def __init__(self, table: TableInput) -> None:
        self.columns, self.dtype = table.columns, np.dtype(table.dtype)
        self._names = [column.name for column in table.columns]
        self.names = Vocabulary(self._names, names=True)
        self.types = [type_of(column) for column in table.columns]
        self._readers = [kind.read_cell for kind in self.types]
        self._pick = _picker(self._names)
        # The places of the columns whose plain cells `_fill` can take.
        self._numbers = [place for place, kind in enumerate(self.types) if kind.takes_numbers]
        self.exact_texts = {
            place: texts
            for place, kind in enumerate(self.types)
            if (texts := kind.exact_texts) is not None
        }
        self._listed = list(self.exact_texts)
        self._pick_numbers, self._pick_listed = _picker(self._numbers), _picker(self._listed)
        self._offsets = np.array([column.offset for column in table.columns])
        self._usual_ranges = [kind.usual_range for kind in self.types]
        self._bounds = RowBounds([kind.plain_range for kind in self.types])
        self.flatten = Flattener(self._names)
        self._had_gaps = np.array([column.had_gaps for column in table.columns])
        # For the place of each text column, its place in the rows' block of texts.
        self.text_slots = {place: slot for slot, place in enumerate(table.text_places)}
        self._one_text = row_type(self.dtype, (1,), (1,)) if table.is_one_text else None

    def matcher(self) -> FieldMatcher:
        return FieldMatcher(self.columns, self.names)

    def decode(self, instances: Sequence[Any]) -> Batch:
        if self._one_text is not None and (batch := self._plain_texts(instances)):
            return batch
        return self.decode_each(instances, len(instances))

    def cells(self, instances: Sequence[Any]) -> list[Sequence[Any]]:
        """Each row's cells as they were given, in the columns' order."""
        matcher = self.matcher()
        return [self._cells(instance, row, matcher, []) for row, instance in enumerate(instances)]

    def _plain_texts(self, instances: Sequence[Any]) -> Batch | None:
        """For a model of one text. None unless each row gives a string that earns no warning."""
        name, rows = self._names[0], []
        for instance in instances:
            cell = instance.get(name) if type(instance) is dict else instance
            text, is_cut = clean_text(cell) if type(cell) is str else ("", False)
            if is_cut or not text:
                return None
            rows.append((len(text), text))
        return Batch(np.array(rows, self._one_text), [])

    def decode_each(self, instances: Iterable[Any], count: int) -> Batch:
        batch = self.blank(count)
        strays: list[Cell]
        values, matcher, rest = batch.values, self.matcher(), enumerate(instances)
        texts = self._blank_texts(count) if self.text_slots else None
        if texts is not None and values.size < _FEW_CELLS:
            for row, instance in rest:
                cells = enumerate(self._cells(instance, row, matcher, strays := []))
                self._settle(batch, texts, [*strays, *((row, at, cell) for at, cell in cells)])
        elif values.size < _FEW_CELLS:
            for row, instance in rest:
                cells = enumerate(self._cells(instance, row, matcher, strays := []))
                if strays:
                    self._settle(batch, texts, strays)
                values[row] = [self._value(cell, row, at, batch.warnings) for at, cell in cells]
        else:
            step = 1 + _CHUNK_CELLS // len(self.columns)
            for start in range(0, len(values), step):
                strays = []
                rows = [self._cells(one, row, matcher, strays) for row, one in islice(rest, step)]
                odd = self._fill(values, start, rows)
                ordered = heapq.merge(strays, odd, key=itemgetter(0)) if strays else odd
                self._settle(batch, texts, ordered)
        return batch if texts is None else Batch(with_texts(values, texts), batch.warnings)

    def plain(self, rows: Sequence[Sequence[Any]]) -> Batch | None:
        """None unless these hold only ordinary numbers, exactly spelled categories and texts."""
        batch, texts = self.blank(len(rows)), []
        for row, place, cell in self._fill(batch.values, 0, rows):
            if not (place in self.text_slots and type(cell) is str):
                return None
            texts.append((row, place, cell))
        return self.settle(batch, texts) if self.text_slots else batch

    def blank(self, rows: int) -> Batch:
        """It has values alone, until `settle` gives it the texts."""
        if (cells := rows * len(self.columns)) > _CHUNK_CELLS:
            # Rows with text are copied once more, beside their texts.
            size = cells * self.dtype.itemsize * (2 if self.text_slots else 1)
            reserve(size, f"{rows:,} rows of {len(self.columns):,} columns")
        return Batch(np.empty((rows, len(self.columns)), self.dtype), [])

    def settle(self, batch: Batch, cells: Iterable[Cell]) -> Batch:
        """Put in the cells that a quicker reader has left. They come in order, row by row.

        Among them must be every text that is not a gap.
        """
        texts = self._blank_texts(len(batch.values)) if self.text_slots else None
        self._settle(batch, texts, cells)
        return batch if texts is None else Batch(with_texts(batch.values, texts), batch.warnings)

    def _blank_texts(self, rows: int) -> Array:
        (texts := np.empty((rows, len(self.text_slots)), object)).fill("")
        return texts

    def _settle(self, batch: Batch, texts: Array | None, cells: Iterable[Cell]) -> None:
        values, warnings = batch
        known: dict[tuple[int, type, Any], float] = {}
        for row, place, cell in cells:
            if place == ROW_KEYS:
                if room := MAX_WARNINGS - len(warnings):
                    warnings += (
                        Notice(row, key, UNKNOWN_FIELD) for key in self.unknown(cell)[:room]
                    )
                continue
            if texts is not None and (slot := self.text_slots.get(place)) is not None:
                texts[row, slot] = text = self._text(cell, row, place, warnings)
                values[row, place] = len(text) or self._value(None, row, place, warnings)
                continue
            key = (place, type(cell), cell)
            repeats = key[1] in _SCALARS
            if not repeats or (value := known.get(key)) is None:
                warned = len(warnings)
                value = self._value(cell, row, place, warnings)
                if repeats and len(warnings) == warned:
                    known[key] = value
            values[row, place] = value

    def unknown(self, keys: Iterable[Any]) -> list[str]:
        """The first few that name no column. Beside an absent one, any may be meant for it."""
        names = (str(key)[:_LONGEST_NAME] for key in keys if self.names.find(str(key)) is None)
        return list(islice(filter(None, names), _MOST_NAMES))

    def _fill(self, values: Array, start: int, rows: Sequence[Sequence[Any]]) -> Iterator[Cell]:
        """Puts in ordinary numbers and exact categories from row `start` on. Gives the rest."""
        # Infinity marks a cell that needs a closer look.
        if len(self._numbers) == len(self.columns):
            given = _as_floats(_flat(rows)).reshape(len(rows), -1)
        else:
            given = np.full((len(rows), len(self.columns)), np.inf)
            numbers = _as_floats(_flat(map(self._pick_numbers, rows)))
            given[:, self._numbers] = numbers.reshape(len(rows), -1)
            texts = chain.from_iterable(map(self._pick_listed, rows))
            codes = map(dict.get, cycle(self.exact_texts.values()), texts, repeat(math.inf))
            with contextlib.suppress(TypeError):  # a list, say, which cannot be looked up
                given[:, self._listed] = np.fromiter(codes, float).reshape(len(rows), -1)
        filled = values[start : start + len(rows)]
        with np.errstate(over="ignore"):
            np.subtract(given, self._offsets, out=filled, casting="same_kind")
        if not self._bounds.hold(filled):
            is_plain = (filled >= self._bounds.lows) & (filled <= self._bounds.highs)
            odd = np.argwhere(~(is_plain | (np.isnan(filled) & self._had_gaps)))
            yield from ((start + row, place, rows[row][place]) for row, place in odd.tolist())

    def _text(self, cell: Any, row: int, place: int, warnings: list[Notice]) -> str:
        if type(cell) is not str:
            try:
                cell = cell_text(unwrapped(cell))
            except UnreadableCell as problem:
                raise self._refusal(cell, row, place, problem) from None
        text, is_cut = clean_text(cell)
        if is_cut and len(warnings) < MAX_WARNINGS:
            warnings.append(Notice(row, self._names[place], TEXT_CUT))
        return text

    def _refusal(self, cell: Any, row: int, place: int, problem: UnreadableCell) -> InvalidInput:
        name = self._names[place]
        message = f"Row {row}, field {name!r}: {_shown(plain_cell(cell))} {problem}."
        return InvalidInput(message, code="invalid_value", row=row, field=name)

    def _value(self, cell: Any, row: int, place: int, warnings: list[Notice]) -> float:
        """What an engine sees for one cell. Adds to `warnings` if the cell earns one."""
        try:
            if type(cell) is str and len(cell) > _LONGEST_CELL:
                raise UnreadableCell(f"is over the limit of {_LONGEST_CELL:,} characters")
            value = self._readers[place](cell)
        except UnreadableCell as problem:
            if (inner := unwrapped(cell)) is not cell:
                return self._value(inner, row, place, warnings)
            raise self._refusal(cell, row, place, problem) from None
        low, high = self._usual_ranges[place]
        if low <= value <= high:
            return value
        if -_FLOAT32_LIMIT < value < _FLOAT32_LIMIT:
            if len(warnings) < MAX_WARNINGS and not is_within(value, (low, high)):
                warnings.append(Notice(row, self._names[place], OUT_OF_RANGE))
            return value
        column, is_gap = self.columns[place], math.isnan(value)
        if column.float64 and not is_gap:
            return value
        if not (is_gap and column.had_gaps) and len(warnings) < MAX_WARNINGS:
            code = "unexpected_missing" if is_gap else self.types[place].unusable_warning
            warnings.append(Notice(row, column.name, code))
        return math.nan if is_gap else self.types[place].stand_in

    def _cells(
        self, instance: Any, row: int, matcher: FieldMatcher, strays: list[Cell]
    ) -> Sequence[Any]:
        """`strays` gets the row's keys if it has unknown ones and lacks a column."""
        names = self._names
        if type(instance) is dict:
            try:
                return self._pick(instance)
            except KeyError:
                pass
        if isinstance(instance, Mapping):
            if not _FLAT.issuperset(map(type, instance.values())):
                instance = self.flatten(instance)
            if all(map(instance.__contains__, names)):
                return [instance[name] for name in names]
            given, places = [*instance.values(), None], matcher.places(tuple(instance), row)
            if (absent := places.count(-1)) and len(instance) > len(names) - absent:
                strays.append((row, ROW_KEYS, instance))
            return [given[place] for place in places]
        if not isinstance(instance, list | tuple):
            if len(names) == 1:
                return [instance]
            problem = f"is {_shown(instance)}, where an object or a list of values is needed"
        elif len(instance) != len(names):
            takes = f"{len(names)}: {listed(names, 12)}"
            problem = f"is a list of {len(instance)}, and the model takes {takes}"
        else:
            return instance
        raise InvalidInput(f"Row {row} {problem}.", code="invalid_row", row=row)


def _picker(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    """`itemgetter`, but for one key or none it gives a sequence too."""
    return itemgetter(*keys) if len(keys) > 1 else lambda row: [row[key] for key in keys]


def _flat(rows: Iterable[Sequence[Any]]) -> list[Any]:
    return functools.reduce(iconcat, rows, [])


def _as_floats(cells: list[Any]) -> Array:
    """With NaN for None, and infinity for anything else that is not plainly a number."""
    if not _NUMBERS.issuperset(map(type, cells)):
        cells = [cell if type(cell) in _NUMBERS else math.inf for cell in cells]
    with contextlib.suppress(struct.error):  # twice as quick as NumPy, but None is refused
        return np.frombuffer(struct.pack(f"{len(cells)}d", *cells))
    try:
        return np.fromiter(cells, float, len(cells))
    except OverflowError:
        return np.full(len(cells), np.inf)


def _shown(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple):
        return "an object" if isinstance(value, Mapping) else "a list"
    if value is None or isinstance(value, bool):
        return "null" if value is None else as_category(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    text = repr(value[:60] if isinstance(value, str | bytes) else value)
    return text if len(text) <= 60 else f"{text[:57]}..."
