"""Which of a file's first rows names the columns."""

import contextlib
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from milliner_models.columns.matching import fold_name
from milliner_models.columns.table import shown
from milliner_models.errors import InvalidInput, listed
from milliner_models.inputs import limits
from milliner_models.inputs.files.cells import is_amount, is_word

SEARCHED_ROWS = 50
_ANY_DIGIT = str.maketrans("012345678", "9" * 9, "-")
_YEARS = range(1800, 2101)


class Header(NamedTuple):
    """Ordered so that, of several readings of one file, the greatest is the likeliest."""

    matches: int
    # The share of the rows that are as wide as the header, if it has several columns.
    evenness: float
    row: int


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> Header | None:
    """The first row with the most of the expected names. A title fills too few cells to be it."""
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    used = [place for place, count in enumerate(filled) if count]
    if not used:
        return None
    wanted, fullest = set(map(fold_name, expected)), max(filled)
    usual = Counter(len(rows[place]) for place in reversed(used)).most_common(1)[0][0]

    def merit(place: int) -> tuple[int, bool]:
        row = rows[place]
        matches = len(wanted.intersection(map(fold_name, row)))
        return matches, 2 * filled[place] > fullest and len(row) >= min(usual, fullest)

    best = used[0]
    if merit(best) != (len(wanted), True):
        best = max(used, key=merit)
    widths = [len(rows[place]) for place in used if place >= best]
    evenness = widths.count(widths[0]) / len(widths) if widths[0] > 1 else 0.0
    return Header(merit(best)[0], evenness, best)


def check_header(
    names: Sequence[str], rows: Sequence[Sequence[str]], expected: Collection[str]
) -> None:
    """Refuses too many names, and names that look like the values in the `rows` below them."""
    limits.check(len(names), limits.COLUMNS, "columns")
    matches = len(set(map(fold_name, expected)).intersection(map(fold_name, names)))
    if matches >= max(2, len(expected) / 2):
        return
    # Files that were joined end to end repeat their header.
    rows = [row for row in rows if len(row) == len(names) and not _repeats(row, names)]
    alike, unlike = [], 0
    for name, *cells in zip(names, *rows, strict=True):
        values = [cell.strip() for cell in cells if is_amount(cell) or is_word(cell)]
        shapes = {value.translate(_ANY_DIGIT) for value in values}
        if name.strip().translate(_ANY_DIGIT) in shapes:
            alike.append(name)
        elif values and is_word(name) and all(map(is_amount, values)):
            return
        elif name and 2 * len(shapes) < len(values):
            unlike += 1
    # One name may be among its values by chance, as `spam` is above `spam` and `ham`.
    if len(alike) > max(unlike, min(matches, 1)) and not any(map(_is_series, (alike, names))):
        raise InvalidInput(
            f"The file has no header: its first row of {len(names)} cells "
            f"({listed([*map(shown, names)], 4)}) holds values like those below it. Above it, "
            "put a header that is as wide as the rows, with a name for every column.",
            code="unreadable_table",
        )


def _repeats(row: Sequence[str], names: Sequence[str]) -> bool:
    return all(cell.strip("\ufeff ") == name.strip() for cell, name in zip(row, names, strict=True))


def _is_series(names: Sequence[str]) -> bool:
    """Whether numbers run as columns' names do: years, 0, 1, 2 or wavelengths."""
    with contextlib.suppress(ValueError):
        numbers = [float(name) for name in names]
        steps = {round(after - before, 6) for before, after in pairwise(numbers)}
        is_even = len(steps) == 1 and 0 not in steps and (len(names) > 2 or steps == {1})
        is_sorted = len(names) > 4 and (min(steps) > 0 or max(steps) < 0)
        return is_even or is_sorted or all(number in _YEARS for number in numbers)
    return False
