"""Rows of plain values, as objects or as lists, checked against a table's schema."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from types import NoneType
from typing import Any, TypeAlias

import numpy as np

from milliner_models.arrays import Array
from milliner_models.batch import Batch, Notice
from milliner_models.cells import GAP, MAX_WARNINGS, UNSEEN, CategoryCodes, is_flag, iso_days
from milliner_models.errors import InvalidInput
from milliner_models.fields import FieldMatcher
from milliner_models.inputs import plain_cell
from milliner_models.matching import Vocabulary, as_category, fold
from milliner_models.schema import Column, TableInput
from milliner_models.units import in_unit
from milliner_models.words import GAPS, TRUTHS

# A row, a column's place, and the value that was given there.
Cell: TypeAlias = tuple[int, int, Any]

# The least number that float32 rounds to infinity.
_FLOAT32_LIMIT = 2.0**128 - 2.0**103
# Fewer rows are read quicker by cell than by column. More are read a cacheful at a time.
_FEW_ROWS, _CHUNK_ROWS = 12, 512
_NUMBERS = {float, int, NoneType, np.float32, np.float64, np.int64}
_SCALARS = _NUMBERS | {str, bool}


class RowDecoder:
    """Any number of threads may use one decoder at once."""

    def __init__(self, table: TableInput) -> None:
        self.columns = table.columns
        self._names = [column.name for column in table.columns]
        self.names = Vocabulary(self._names, names=True)
        self._codes = [CategoryCodes(column.categories) for column in table.columns]
        self._pick = itemgetter(*self._names) if len(self._names) > 1 else None

    def matcher(self) -> FieldMatcher:
        return FieldMatcher(self.columns, self.names)

    def decode(self, instances: Sequence[Any]) -> Batch:
        batch, matcher = self.blank(len(instances)), self.matcher()
        for start in range(0, len(instances), _CHUNK_ROWS):
            chunk = enumerate(instances[start : start + _CHUNK_ROWS], start)
            rows = [self._cells(instance, row, matcher) for row, instance in chunk]
            if len(rows) >= _FEW_ROWS:
                self.settle(batch, self._fill(batch.values, start, [*zip(*rows, strict=True)]))
                continue
            for row, cells in enumerate(rows, start):
                batch.values[row] = [
                    self._value(cell, row, place, batch.warnings)
                    for place, cell in enumerate(cells)
                ]
        return batch

    def decode_columns(self, columns: Sequence[Array]) -> Batch:
        """From an array for each of the schema's columns, in order."""
        batch = self.blank(len(columns[0]))
        for start in range(0, len(batch.values), _CHUNK_ROWS):
            chunk = [column[start : start + _CHUNK_ROWS] for column in columns]
            self.settle(batch, self._fill(batch.values, start, chunk))
        return batch

    def blank(self, rows: int) -> Batch:
        return Batch(np.empty((rows, len(self.columns)), np.float32), [])

    def settle(self, batch: Batch, cells: Iterable[Cell]) -> Batch:
        """Put in the cells that a quicker reader has left. They come in order, row by row."""
        values, warnings = batch
        known: dict[tuple[int, type, Any], float] = {}
        for row, place, cell in cells:
            key = (place, type(cell), cell)
            repeats = key[1] in _SCALARS
            if not repeats or (value := known.get(key)) is None:
                warned = len(warnings)
                value = self._value(cell, row, place, warnings)
                if repeats and len(warnings) == warned:
                    known[key] = value
            values[row, place] = value
        return batch

    def _fill(self, values: Array, start: int, columns: Sequence[Any]) -> Iterator[Cell]:
        """Puts in ordinary numbers and exact categories from row `start` on. Gives the rest."""
        filled = np.empty((len(columns), len(columns[0])), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for place, cells in enumerate(columns):
                try:
                    filled[place] = self._ordinary(cells, place)
                except (TypeError, OverflowError):
                    filled[place] = np.inf
        values[start : start + filled.shape[1]] = filled.T
        rows, places = np.nonzero(np.isinf(filled.T))
        for row, place in zip(rows.tolist(), places.tolist(), strict=True):
            yield start + row, place, columns[place][row]

    def _ordinary(self, cells: Any, place: int) -> Array | float:
        """A column's values, with infinity for those that need a closer look."""
        column = self.columns[place]
        if column.type == "category":
            codes = map(self._codes[place].exact.get, cells, repeat(np.inf))
            return np.fromiter(codes, float, len(cells))
        if column.type != "number":
            return np.inf
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu":
            numbers = cells.astype(float)
        elif _NUMBERS.issuperset(map(type, cells)):
            numbers = np.fromiter(cells, float, len(cells))
        else:
            return np.inf
        numbers -= column.offset
        return numbers if column.had_gaps else np.fmin(numbers, np.inf)

    def _value(self, cell: Any, row: int, place: int, warnings: list[Notice]) -> float:
        """What an engine sees for one cell. Adds to `warnings` if the cell earns one."""
        column = self.columns[place]
        if column.type == "category":
            code = self._codes[place].code(_text(cell, row, column))
            if code not in (GAP, UNSEEN):
                return code
            warning = "unseen_category" if code == UNSEEN else None
        else:
            plain = type(cell) is float and column.type == "number"
            number = (cell if plain else _number(cell, row, column)) - column.offset
            if -_FLOAT32_LIMIT < number < _FLOAT32_LIMIT:
                return number
            warning = None if math.isnan(number) else "unexpected_missing"
        if (warning or not column.had_gaps) and len(warnings) < MAX_WARNINGS:
            warnings.append(Notice(row, column.name, warning or "unexpected_missing"))
        return math.nan

    def _cells(self, instance: Any, row: int, matcher: FieldMatcher) -> Sequence[Any]:
        names = self._names
        if type(instance) is dict and self._pick:
            try:
                return self._pick(instance)  # type: ignore[no-any-return]
            except KeyError:
                pass
        if isinstance(instance, Mapping):
            if all(map(instance.__contains__, names)):
                return [instance[name] for name in names]
            given = [*instance.values(), None]
            return [given[place] for place in matcher.places(tuple(instance), row)]
        if not isinstance(instance, list | tuple):
            if len(names) == 1:
                return [instance]
            problem = f"is {_shown(instance)}, where an object or a list of values is needed"
        elif len(instance) != len(names):
            listed = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
            problem = f"is a list of {len(instance)}, and the model takes {len(names)}: {listed}"
        else:
            return instance
        raise InvalidInput(f"Row {row} {problem}.", code="invalid_row", row=row)


def _text(cell: Any, row: int, column: Column) -> str:
    if type(cell) is str:
        return cell
    if isinstance(cell, np.floating):
        # By way of text, since float32's 0.1 widens to 0.10000000149.
        cell = float(str(cell))
    cell = plain_cell(cell)
    if cell is None:
        return ""
    if isinstance(cell, str | int | float):
        return as_category(cell)
    raise _refusal(cell, row, column, "is not a single value")


def _number(cell: Any, row: int, column: Column) -> float:
    """A number or a date, before its offset."""
    cell = plain_cell(cell)
    if cell is None:
        return math.nan
    if column.unit and type(cell) in (str, int, float):
        with contextlib.suppress(ValueError):
            return in_unit(cell, column.unit)
    if isinstance(cell, str):
        with contextlib.suppress(ValueError):
            if column.type == "date":
                return iso_days(cell.strip().upper())
            if "_" not in cell:
                return float(cell)
        if fold(cell) in GAPS:
            return math.nan
        cell = TRUTHS.get(fold(cell), cell) if is_flag(column) else cell
    if column.type == "date":
        raise _refusal(cell, row, column, "is not an ISO 8601 date such as 2024-02-01T09:30:00Z")
    if not isinstance(cell, int | float) or (isinstance(cell, bool) and not is_flag(column)):
        raise _refusal(cell, row, column, "is not a number")
    try:
        return float(cell)
    except OverflowError:
        return math.inf


def _refusal(cell: Any, row: int, column: Column, problem: str) -> InvalidInput:
    return InvalidInput(
        f"Row {row}, field {column.name!r}: {_shown(cell)} {problem}.",
        code="invalid_value",
        row=row,
        field=column.name,
    )


def _shown(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple):
        return "an object" if isinstance(value, Mapping) else "a list"
    if value is None or isinstance(value, bool):
        return "null" if value is None else as_category(value)
    text = repr(value[:60] if isinstance(value, str | bytes) else value)
    return text if len(text) <= 60 else f"{text[:57]}..."
