"""Finding a table's columns by name."""

from collections.abc import Sequence

import polars as pl

from milliner_models.columns.matching import Vocabulary
from milliner_models.columns.table import Table, shown
from milliner_models.errors import InvalidInput, listed, suggestion
from milliner_models.inputs.fields import claims


def pick_columns(table: Table, names: Sequence[str], flag: str) -> list[pl.Series]:
    picked = []
    for name, place in zip(names, find_columns(table.names, names), strict=True):
        if place is None:
            known = listed([shown(other) for other in table.names], 20)
            hint = suggestion(name, table.names) or f" Its columns are {known}."
            message = f"{flag} {name!r} is not a column of the table.{hint}"
            raise InvalidInput(" ".join([message, *table.habits.notes]), field=name)
        picked.append(table.columns[place])
    return picked


def find_columns(names: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """The place in `names` of each wanted name, matched exactly or else by its folded form."""
    exact = {name: place for place, name in enumerate(names)}
    if len(exact) == len(names) and all(map(exact.__contains__, wanted)):
        return [exact[name] for name in wanted]
    vocabulary = Vocabulary(dict.fromkeys(wanted), names=True)
    found = claims(names, vocabulary)
    for name, places in zip(vocabulary.exact, found, strict=True):
        if len(places) > 1:
            raise InvalidInput(
                f"Two columns are called {shown(name)}. Rename one.",
                code="duplicate_field",
                field=name,
            )
    return [next(iter(found[vocabulary.exact[name]]), None) for name in wanted]
