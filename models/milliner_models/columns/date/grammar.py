"""What a cell means as a date: days since 1970-01-01 UTC. A time with no zone counts as UTC."""

import math
import re
from datetime import UTC, datetime, timedelta

from milliner_models.columns.cells import LONGEST_SPELLING, UnreadableCell

SECONDS_A_DAY = 86_400

# The unit of a column that also takes a spreadsheet's count of days since 1899-12-30.
SPREADSHEET_DAYS = "spreadsheet days"
SPREADSHEET_1970, SPREADSHEET_2100 = 25_569, 73_051
SERIAL = re.compile(r"\d{1,5}([.,]\d+)?")

_EPOCH, _DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)
}
_DATE = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?
    (?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/.\s])\s*
    (?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,\s]\s*(?P<c>\d{1,4})
    (?:(?:t|,?\s+(?:at\s)?)(?P<hour>\d{1,2}):(?P<rest>\d\d(?::\d\d(?:[.,]\d+)?)?)
       \s*(?P<half>[ap])?(?:\.?m\.?)?\s*(?:z|utc|gmt)?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?""",
    re.VERBOSE | re.ASCII,
)
_NEITHER = (math.nan, math.nan)
_ADVICE = "Write dates as year-month-day: 2024-02-01"


def parse_date(text: str) -> float | None:
    """None if the text is no date. A lone cell is refused unless its meaning is certain."""
    day_first, month_first = date_readings(text)
    if day_first < month_first or day_first > month_first:
        raise UnreadableCell(f"could have the day or the month first. {_ADVICE}")
    if math.isnan(days := month_first if math.isnan(day_first) else day_first):
        return None
    if not text[:4].isdigit() and _has_short_year(text):
        raise UnreadableCell(f"could be of several years. {_ADVICE}")
    return days


def _has_short_year(text: str) -> bool:
    parts = _DATE.fullmatch(text.strip().lower())
    return parts is not None and len(parts["c"]) < 4 and not re.fullmatch(r"\d{4}", parts["a"])


def date_readings(text: str) -> tuple[float, float]:
    """The days if the day comes before the month, and if after; NaN where it cannot."""
    text = text.strip()
    try:
        days = _iso_days(text.upper())
    except ValueError:
        pass
    else:
        return days, days
    if len(text) > LONGEST_SPELLING or not (parts := _DATE.fullmatch(text.lower())):
        return _NEITHER
    a, b, c = parts["a"], parts["b"], parts["c"]
    if a.isdigit() and len(a) == 4:
        return (_moment(a, b, c, parts),) * 2
    if a.isalpha() or b.isalpha():
        return (_moment(c, *((a, b) if a.isalpha() else (b, a)), parts),) * 2
    # 1.2.24 is as likely to be the version of an app.
    if parts["mark"] in ". " and len(c) == 2 and len(a + b) < 4:
        return _NEITHER
    return _moment(c, b, a, parts), _moment(c, a, b, parts)


def _moment(year: str, month: str, day: str, parts: re.Match[str]) -> float:
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    if len(year) == 2:
        year = ("20" if year < "50" else "19") + year
    clock = f"{hour:02}:{parts['rest'] or '00'}{parts['zone'] or ''}"
    try:
        return _iso_days(f"{year}-{_MONTHS.get(month, month):0>2}-{day:0>2}T{clock}")
    except ValueError:
        return math.nan


def _iso_days(text: str) -> float:
    # Python would find a date and a time in 1701011212345, which counts milliseconds.
    if text[:8].isdigit() and text[8:9] not in ("", "T", " "):
        raise ValueError(text)
    moment = datetime.fromisoformat(text)
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) / _DAY


def to_iso(days: float) -> str:
    """To the second, and with no time if that is midnight."""
    days = min(max(days, -719_162), 2_932_896)  # the years 1 to 9999
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * SECONDS_A_DAY))
    return f"{moment.isoformat()}Z".removesuffix("T00:00:00Z")
