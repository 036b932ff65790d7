"""Rows of plain values, as objects or as lists, checked against a table's schema."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from milliner_models.batch import Batch, Notice
from milliner_models.cells import (
    GAP,
    MAX_WARNINGS,
    UNSEEN,
    CategoryCodes,
    check_absent,
    claims,
    is_flag,
    iso_days,
)
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.matching import Vocabulary, as_category, fold
from milliner_models.schema import Column, TableInput
from milliner_models.words import GAPS, TRUTHS

# The least number that float32 rounds to infinity.
FLOAT32_LIMIT = 2.0**128 - 2.0**103
# Comparing names for near misses is slow, so one request gets this many comparisons.
_MAX_COMPARISONS = 200_000


class RowDecoder:
    """Any number of threads may use one decoder at once."""

    def __init__(self, table: TableInput) -> None:
        self.columns = table.columns
        self._names = [column.name for column in table.columns]
        self._vocabulary = Vocabulary(self._names, names=True)
        self._codes = [CategoryCodes(column.categories) for column in table.columns]

    def decode(self, instances: Sequence[Any]) -> Batch:
        values = np.empty((len(instances), len(self.columns)), np.float32)
        warnings: list[Notice] = []
        matcher, value_of = _Matcher(self.columns, self._vocabulary), self.value
        for row, instance in enumerate(instances):
            cells = enumerate(self._cells(instance, row, matcher))
            values[row] = [value_of(cell, row, place, warnings) for place, cell in cells]
        return Batch(values, warnings)

    def value(self, cell: Any, row: int, place: int, warnings: list[Notice]) -> float:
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
            if -FLOAT32_LIMIT < number < FLOAT32_LIMIT:
                return number
            warning = None if math.isnan(number) else "unexpected_missing"
        if (warning or not column.had_gaps) and len(warnings) < MAX_WARNINGS:
            warnings.append(Notice(row, column.name, warning or "unexpected_missing"))
        return math.nan

    def _cells(self, instance: Any, row: int, matcher: "_Matcher") -> Sequence[Any]:
        names = self._names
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


class _Matcher:
    """Finds the columns among keys that do not spell them all exactly, for one request."""

    def __init__(self, columns: Sequence[Column], vocabulary: Vocabulary) -> None:
        self._columns, self._vocabulary = columns, vocabulary
        self._known: dict[tuple[Any, ...], list[int]] = {}
        self._cleared: set[tuple[str, str]] = set()

    def places(self, keys: tuple[Any, ...], row: int) -> list[int]:
        """Each column's place among the keys, or -1 if it is rightly absent."""
        if keys not in self._known:
            self._known[keys] = self._match([str(key)[:1000] for key in keys], row)
        return self._known[keys]

    def _match(self, keys: list[str], row: int) -> list[int]:
        found = claims(keys, self._vocabulary)
        taken = {place for places in found for place in places}
        spare = [key for place, key in enumerate(keys) if place not in taken]
        for column, places in zip(self._columns, found, strict=True):
            if len(places) > 1:
                raise InvalidInput(
                    f"Row {row} gives {column.name!r} twice, as {keys[places[0]]!r} and as "
                    f"{keys[places[1]]!r}.",
                    code="duplicate_field",
                    row=row,
                    field=column.name,
                )
            if not places:
                self._check_absent(column, spare, row)
        return [places[0] if places else -1 for places in found]

    def _check_absent(self, column: Column, spare: list[str], row: int) -> None:
        unchecked = [key for key in spare if (column.name, key) not in self._cleared]
        if len(self._cleared) + len(unchecked) > _MAX_COMPARISONS:
            raise TooLarge(f"By row {row} there are too many keys that the model does not know.")
        if unchecked or not column.optional:
            check_absent(column, unchecked, row)
            self._cleared.update((column.name, key) for key in unchecked)


def _text(cell: Any, row: int, column: Column) -> str:
    if type(cell) is str:
        return cell
    if isinstance(cell, np.floating):
        # By way of text, since float32's 0.1 widens to 0.10000000149.
        cell = float(str(cell))
    cell = _plain(cell)
    if cell is None:
        return ""
    if isinstance(cell, str | int | float):
        return as_category(cell)
    raise _refusal(cell, row, column, "is not a single value")


def _number(cell: Any, row: int, column: Column) -> float:
    """A number or a date, before its offset."""
    cell = _plain(cell)
    if cell is None:
        return math.nan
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


def _plain(cell: Any) -> Any:
    """What JSON would have made of a value from Python, with None for every kind of gap."""
    if cell is None or type(cell) in (str, int, bool):
        return cell
    if isinstance(cell, np.timedelta64):
        cell = cell / np.timedelta64(1, "s")
    if isinstance(cell, np.generic):
        cell = str(cell) if isinstance(cell, np.datetime64) else cell.item()
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, float | Decimal):
        return None if math.isnan(cell) else float(cell)
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return cell.isoformat() if isinstance(cell, date) else cell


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
