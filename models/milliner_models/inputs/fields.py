"""Finds a model's columns among the names that a request gives."""

from collections.abc import Sequence
from typing import Any

from milliner_models.columns.cells import check_absent, claims
from milliner_models.columns.matching import Vocabulary
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.spec.schema import Column

# Comparing names for near misses is slow, so one request gets this many comparisons.
_MAX_COMPARISONS = 200_000


class FieldMatcher:
    """For one request, since it remembers what it has compared."""

    def __init__(self, columns: Sequence[Column], names: Vocabulary) -> None:
        self._columns, self._names = columns, names
        self._known: dict[tuple[Any, ...], list[int]] = {}
        self._cleared: set[tuple[str, str]] = set()

    def places(self, keys: tuple[Any, ...], row: int | None = None) -> list[int]:
        """Each column's place among a row's keys or a table's, or -1 if it is rightly absent."""
        if keys not in self._known:
            self._known[keys] = self._match([str(key)[:1000] for key in keys], row)
        return self._known[keys]

    def _match(self, keys: list[str], row: int | None) -> list[int]:
        found = claims(keys, self._names)
        taken = {place for places in found for place in places}
        spare = [key for place, key in enumerate(keys) if place not in taken]
        for column, places in zip(self._columns, found, strict=True):
            if len(places) > 1:
                raise InvalidInput(
                    f"{_giver(row)} gives {column.name!r} twice, as {keys[places[0]]!r} and as "
                    f"{keys[places[1]]!r}.",
                    code="duplicate_field",
                    row=row,
                    field=column.name,
                )
            if not places:
                self._check_absent(column, spare, row)
        return [places[0] if places else -1 for places in found]

    def _check_absent(self, column: Column, spare: list[str], row: int | None) -> None:
        unchecked = [key for key in spare if (column.name, key) not in self._cleared]
        if len(self._cleared) + len(unchecked) > _MAX_COMPARISONS:
            raise TooLarge(f"{_giver(row)} passes the limit of names that the model does not know.")
        if unchecked or not column.optional:
            check_absent(column, unchecked, row)
            self._cleared.update((column.name, key) for key in unchecked)


def _giver(row: int | None) -> str:
    return "The request" if row is None else f"Row {row}"
