"""Which of a file's first rows names the columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from milliner_models.columns.matching import fold_name

SEARCHED_ROWS = 50


class Header(NamedTuple):
    """Ordered so that, of several readings of one file, the greatest is the likeliest."""

    matches: int
    # The share of the rows that are as wide as the header, if it has several columns.
    evenness: float
    row: int


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> Header | None:
    """The first row with the most of the expected names. A title fills too few cells to be it."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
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
