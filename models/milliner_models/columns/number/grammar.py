"""What a cell means as a number: decimal commas, thousands, currencies, percentages and clocks.

The spellings are lists of rewrites, so that Python's `re` can apply them to a cell here, and Polars
to a column in `series`. Their patterns keep to the syntax that the two share.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from milliner_models.columns.cells import LONGEST_SPELLING, UnreadableCell

# The unit of a column of seconds since midnight. Any other is a word, as in `39.1 mm` or `USD 5`.
TIME_OF_DAY = "time of day"


class Rewrite(NamedTuple):
    """Replaces the first match of a pattern; or every match, in a cell that matches `only_in`."""

    pattern: str
    replacement: str
    only_in: str | None = None


# Unicode's currency symbols, for which `re` has no name.
_CURRENCY = (
    r"[$\u00a2-\u00a5\u058f\u060b\u07fe\u07ff\u09f2\u09f3\u09fb\u0af1\u0bf9\u0e3f\u17db"
    r"\u20a0-\u20cf\ua838\ufdfc\ufe69\uff04\uffe0\uffe1\uffe5\uffe6]"
)
# Leaves a sign, digits, points and commas.
UNDECORATE = (
    Rewrite("−", "-"),
    Rewrite(r"^\((.*[0-9].*)\)$", r"-\1"),  # (12), as accountants write -12
    Rewrite(r"^([0-9].*)-$", r"-\1"),
    Rewrite(rf"^([+-]?){_CURRENCY}\s*|\s*{_CURRENCY}$", r"\1"),
    Rewrite(r"\s*%$", ""),
    Rewrite(r"[\s'’]", "", only_in=r"^[+-]?[0-9]{1,3}([\s'’][0-9]{3})+([.,][0-9]*)?$"),
)
# The second form is the Indian one: 12,34,567.
_COMMA_GROUPS = r"^[+-]?([1-9][0-9]{0,2}(,[0-9]{3})+|[1-9][0-9]?(,[0-9]{2})+,[0-9]{3})(\.[0-9]*)?$"
_POINT_GROUPS = r"^[+-]?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]*)?$"
# Each of these two leaves a plain number, if the cell can be read with that decimal mark.
WITH_DECIMAL_POINT = (Rewrite(",", "", only_in=_COMMA_GROUPS),)
WITH_DECIMAL_COMMA = (
    Rewrite(r"\.", "", only_in=_POINT_GROUPS),
    Rewrite(r"\.", "?"),  # any other point spoils the number
    Rewrite(",", "."),
)

CLOCK = re.compile(
    r"([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE
)


def parse_number(text: str) -> float | None:
    """None if the text is no number. A lone cell is refused unless its meaning is certain."""
    if not math.isnan(plain := _plain(text)):
        return plain
    point, comma = number_readings(text)
    if point < comma or point > comma:
        raise UnreadableCell(f"could be {point:g} or {comma:g}. Leave out thousands separators")
    if math.isnan(number := comma if math.isnan(point) else point):
        return None
    # The schema does not say whether training saw 45 or 45%, or in which currency.
    if re.search(f"%|{_CURRENCY}", text):
        raise UnreadableCell("could be on another scale than training's. Send a plain number")
    return number


def number_readings(text: str) -> tuple[float, float]:
    """The number if the decimal mark is a point, and if it is a comma; NaN where it cannot be."""
    text = text.strip()
    if len(text) > LONGEST_SPELLING:
        return math.nan, math.nan
    bare, scale = _rewritten(text, UNDECORATE), 100 if text.endswith("%") else 1
    point, comma = (_rewritten(bare, rules) for rules in (WITH_DECIMAL_POINT, WITH_DECIMAL_COMMA))
    return _plain(point) / scale, _plain(comma) / scale


def parse_time_of_day(text: str) -> float | None:
    """Seconds since midnight."""
    if not (parts := CLOCK.fullmatch(text.strip())):
        return None
    hours, minutes, seconds, half = parts.groups()
    hour = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
    return hour * 3600 + int(minutes) * 60 + float(seconds or 0)


def _rewritten(text: str, rewrites: Sequence[Rewrite]) -> str:
    for pattern, replacement, only_in in rewrites:
        if only_in is None or re.search(only_in, text):
            text = re.sub(pattern, replacement, text, count=0 if only_in else 1)
    return text


def _plain(text: str) -> float:
    if "_" in text:  # which Python takes for a thousands separator
        return math.nan
    try:
        return float(text)
    except ValueError:
        return math.nan
