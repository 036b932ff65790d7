"""A column's `unit`: how training saw its values written, which callers may therefore use too.

It is a word beside the number, as in `39.1 mm` or `USD 5`, or one of the two named here.
"""

import re

# The number is seconds since midnight.
TIME_OF_DAY = "time of day"
# A date column that also takes a spreadsheet's count of days since 1899-12-30.
SPREADSHEET_DAYS = "spreadsheet days"
SPREADSHEET_1970, SPREADSHEET_2100 = 25_569, 73_051

SERIAL = re.compile(r"\d{1,5}([.,]\d+)?")
CLOCK = re.compile(
    r"([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE
)


def in_unit(cell: str | float, unit: str) -> float:
    """The number, or the days since 1970, of a value written in this way; or ValueError."""
    text = str(cell).strip()
    if unit == TIME_OF_DAY:
        return _seconds(text)
    if "_" in text:  # which Python takes for a thousands separator
        raise ValueError(text)
    if unit != SPREADSHEET_DAYS:
        return float(text.removesuffix(unit).removeprefix(unit))
    if not 0 < float(text) < SPREADSHEET_2100:
        raise ValueError(text)
    return float(text) - SPREADSHEET_1970


def _seconds(text: str) -> float:
    if not (parts := CLOCK.fullmatch(text)):
        raise ValueError(text)
    hours, minutes, seconds, half = parts.groups()
    hour = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
    return hour * 3600 + int(minutes) * 60 + float(seconds or 0)
