"""A LightGBM model's columns, and which of them its lists of pandas categories belong to.

The file has a list for each pandas column of categories, in order, and does not say which columns
those were. Most are the features that it calls categorical. But a column of plain whole numbers
can be one of those too, and an ordered category is a number to LightGBM: its code.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliner_models.columns.matching import Vocabulary, as_category
from milliner_models.errors import InvalidInput, listed
from milliner_models.importers.boosted.lightgbm_file import Saved
from milliner_models.importers.boosted.parts import make_column
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column


class _Seen(NamedTuple):
    """What training saw of a feature."""

    is_categorical: bool
    # Its greatest value if its values could be codes, else infinity. -1 if it was of no use.
    greatest: float


def read_columns(saved: Saved, notes: list[str], chosen: Sequence[str]) -> list[Column]:
    # Only a plain space parts names: others may be within them.
    names = saved.header["feature_names"].split(" ")
    infos = saved.header["feature_infos"].split()
    if not len(names) == len(infos) == int(saved.header["max_feature_idx"]) + 1:
        raise ValueError("it does not have a name and a range for each feature")
    seen = [_seen(info, place in saved.declared) for place, info in enumerate(infos)]
    lists = [tuple(map(as_category, values)) for values in saved.pandas_categories]
    places = _named(chosen, names, lists, seen) if chosen else _likeliest(lists, seen, names)
    if places and not chosen:
        which = listed([repr(names[place]) for place in places], 20)
        notes.append(f"Its categories go by name in {which}.")
    categories = dict(zip(places, lists, strict=True))
    return [
        make_column(name, categories.get(place, ()), is_flag=own.greatest <= 1, float64=True)
        for place, (name, own) in enumerate(zip(names, seen, strict=True))
    ]


def _seen(info: str, is_declared: bool) -> _Seen:
    """`info` is `none`, a range such as `[0:2.5]`, or codes such as `-1:3:0`."""
    if info == "none":
        return _Seen(is_declared, -1)
    values = [float(value) for value in info.strip("[]").split(":")]
    if not info.startswith("["):
        return _Seen(True, max(values))
    are_codes = all(value >= 0 and value.is_integer() for value in values)
    return _Seen(False, max(values) if are_codes else np.inf)


def _named(
    chosen: Sequence[str], names: list[str], lists: list[tuple[str, ...]], seen: list[_Seen]
) -> list[int]:
    vocabulary, found = Vocabulary(names, names=True), set()
    for name in chosen:
        if (place := vocabulary.find(name)) is None:
            known = listed([*map(repr, names)], 20)
            raise InvalidInput(f"--categories {name!r} is not one of the model's columns: {known}.")
        found.add(place)
    places = sorted(found)
    if len(places) != len(lists):
        raise InvalidInput(
            f"The model had {len(lists)} columns of pandas categories, and --categories names "
            f"{len(places)}."
        )
    for place, categories in zip(places, lists, strict=True):
        if seen[place].greatest >= len(categories):
            raise InvalidInput(
                f"--categories {names[place]!r}: training saw values there that are no codes of "
                f"{listed([*map(repr, categories)], 5)}."
            )
    return places


def _likeliest(lists: list[tuple[str, ...]], seen: list[_Seen], names: list[str]) -> list[int]:
    """A feature is likely to have a list if it is categorical, and if its greatest value is the
    list's last code. The match must be the only best one, whichever of those counts for more.
    """
    is_categorical, greatest = (np.array(part) for part in zip(*seen, strict=True))
    last_codes = np.array([len(categories) - 1 for categories in lists])[:, None]
    is_full, more = greatest == last_codes, len(lists) + 1
    matches: list[list[int]] = []
    for merit in (more * is_categorical + is_full, is_categorical + more * is_full):
        merit = np.where(greatest <= last_codes, merit, -np.inf)
        backwards = _best_match(merit[::-1, ::-1])
        matches += _best_match(merit), [len(seen) - 1 - place for place in reversed(backwards)]
    for categories, *places in zip(lists, *matches, strict=True):
        if min(places) != max(places):
            raise InvalidInput(
                "The file does not say which column has the categories "
                f"{listed([*map(repr, categories)], 5)}: it could be {names[min(places)]!r} or "
                f"{names[max(places)]!r}. Give --categories COL for each column that was a pandas "
                "category.",
                code="ambiguous_model",
            )
    return matches[0]


def _best_match(merit: Array) -> list[int]:
    """A column for each row, rising, with the greatest sum. Of equals it takes the earliest."""
    # totals[row][column] is the best sum for the rows so far, if this row takes that column.
    totals, before = [], np.zeros(merit.shape[1])
    for row in merit:
        totals.append(before + row)
        before = np.append(-np.inf, np.maximum.accumulate(totals[-1])[:-1])
    if totals and totals[-1].max() == -np.inf:
        raise ValueError("its pandas categories fit none of its features")
    places = [merit.shape[1]]
    for row in reversed(totals):
        places.append(int(row[: places[-1]].argmax()))
    return places[:0:-1]
