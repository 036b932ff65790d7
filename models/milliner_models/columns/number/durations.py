"""What a cell means as a time of day or as a length of time. Both are in seconds."""

import re
from datetime import timedelta

import msgspec

from milliner_models.columns.languages import duration_words
from milliner_models.columns.shapes import LONGEST_SPELLING, plain_text

# The units of such columns. Any other is a word, as in `39.1 mm` or `USD 5`.
TIME_OF_DAY, DURATION = "time of day", "duration"

_TIME_OF_DAY = re.compile(
    r"([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?\s?m\.?)?", re.IGNORECASE
)
_TERM = re.compile(r"(\d+(?:\.\d+|,\d\d?)?)\s*([^\s\d.,:+-]+)\.?(?:,?\s*(?:and\s+)?)")
# .NET writes the days before a point.
_CLOCK = re.compile(r"\+?(?:(\d+)\.(?=\d\d:\d\d:))?(?:(\d+):(?=\d\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")


def parse_time_of_day(text: str) -> float | None:
    if len(text) > LONGEST_SPELLING or not (parts := _TIME_OF_DAY.fullmatch(plain_text(text))):
        return None
    hours, minutes, seconds, half = parts.groups()
    if half and half in "aA" and int(hours) > 12:
        return None
    hour = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
    return hour * 3600 + int(minutes) * 60 + float(seconds or 0)


def parse_duration(text: str, language: str | None = None) -> float | None:
    """ISO 8601's `PT1H30M`; or amounts of units, as in `1 h 30 min`, and then perhaps a clock."""
    if len(text) > LONGEST_SPELLING:
        return None
    text = plain_text(text)
    if text.lstrip("-").startswith("P"):
        try:
            return msgspec.convert(text, timedelta).total_seconds()
        except (msgspec.ValidationError, UnicodeError):
            return None
    sign, rest = (-1, text[1:].casefold()) if text.startswith("-") else (1, text.casefold())
    terms = []
    while term := _TERM.match(rest):
        seconds = duration_words(language or "en").get(term[2], duration_words("en").get(term[2]))
        if seconds is None:
            return None
        terms.append(float(term[1].replace(",", ".")) * seconds)
        rest = rest[term.end() :]
    if not rest:
        return sign * sum(terms) if terms else None
    if not (clock := _CLOCK.fullmatch(rest)) or (terms and not clock[2]):
        return None
    days, hours, minutes = (int(part or 0) for part in clock.groups()[:3])
    on_clock = ((days * 24 + hours) * 60 + minutes) * 60 + float(clock[4].replace(",", "."))
    # In `-1 day, 23:00:00`, as Python and PostgreSQL write it, only the days are negative.
    return sign * sum(terms) + on_clock if terms else sign * on_clock


def unit_words(text: str) -> list[str]:
    """Empty unless the text is nothing but amounts of units."""
    text = plain_text(text[:LONGEST_SPELLING]).casefold().removeprefix("-")
    return [] if _TERM.sub("", text) else [word for _, word in _TERM.findall(text)]
