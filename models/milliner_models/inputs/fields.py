"""Finds a model's columns among the names that a request gives."""

from collections.abc import Sequence
from typing import Any

from milliner_models.columns.matching import Vocabulary, fold_name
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


def claims(names: Sequence[str], wanted: Vocabulary) -> list[list[int]]:
    """For each wanted name, the places in `names` that spell it: the exact ones, if any are."""
    exact: list[list[int]] = [[] for _ in wanted.exact]
    folded: list[list[int]] = [[] for _ in wanted.exact]
    for place, name in enumerate(names):
        if (index := wanted.find(name)) is not None:
            (exact if name in wanted.exact else folded)[index].append(place)
    return [first or second for first, second in zip(exact, folded, strict=True)]


def check_absent(column: Column, spare: Sequence[str], row: int | None = None) -> None:
    """Refuse a table or a row without this column, unless the column is optional.

    Even then, a `spare` name that nearly spells it is taken for a mistake.
    """
    from difflib import get_close_matches

    lacks = "The table has no column" if row is None else f"Row {row} has no field"
    spellings = {fold_name(name): name for name in spare}
    if near := get_close_matches(fold_name(column.name), spellings, 1, 0.85):
        raise InvalidInput(
            f"{lacks} {column.name!r}, but has {spellings[near[0]]!r}. Is that a misspelling?",
            code="misspelt_field",
            row=row,
            field=column.name,
        )
    if not column.optional:
        hint = "" if row is None else " Send null if its value is not known."
        if row is None and column.type == "text":
            hint = " Even a list of texts needs that name on its first line."
        raise InvalidInput(
            f"{lacks} {column.name!r}, which the model needs.{hint}",
            code="missing_field",
            row=row,
            field=column.name,
        )


def _giver(row: int | None) -> str:
    return "The request" if row is None else f"Row {row}"
