"""Where a date's parts stand among its digits, worked out from its shape by one rule.

A time is set aside with its offset, wherever it stands. The first three numbers that remain, or two
and a month's name, are the date, and any after those are the time. Every word must be known, and
nothing is supplied that the cell does not say.

    shape    Mon Jul 99 99:99:99 GMT+9999 9999
    parts        b   a  time         offset c       orders = ("dmy",), month = 7
"""

import re
from functools import lru_cache
from typing import NamedTuple

from milliner_models.columns.date.zones import is_abbreviation
from milliner_models.columns.languages import (
    ENGLISH,
    LANGUAGES,
    WORD,
    DateWords,
    date_words,
    words_in,
)
from milliner_models.columns.shapes import REMEMBERED_SHAPES

FRACTION_DIGITS = 6

_RUN = re.compile("9+")
_COMPACT = re.compile(r"(9999)(99)(99)(?:[T_ -]?(99)(99)(99)?)?(?!9)")
_CLOCK = re.compile(r"(?<![9:])9{1,2}:99(:99([.,:]9+)?)?(?!9)")
_OFFSET = re.compile(
    r"(?:gmt|utc|[ap]m|:99(?:[.,]9+)?)\s*(?P<sign>[+-])(?P<hours>9{1,2}):?(?P<minutes>99)?(?!9)",
    re.IGNORECASE,
)
# A browser names its zone in brackets, and Java and databases give the name that tzdata has.
_ZONE_NAME = re.compile(
    r"(?<=[+-]9999) \(.*\)$"
    r"|[\[ ](?P<name>[A-Z][a-z]+(/[A-Z][A-Za-z_-]+)+|(?:[A-Z][a-z]+ )+Time)\]?$"
)
_UTC = frozenset({"z", "utc", "gmt", "ut"})
_PUNCTUATION = re.compile(r"[9\s/.,:+()\[\]_'、،-]*")
_NO_DIGITS = slice(0, 0)


class Layout(NamedTuple):
    # The date's three parts; the hour, minute, second and fraction; the offset's hours and minutes.
    parts: tuple[slice, ...]
    # What the date's parts may stand for, such as "dmy".
    orders: tuple[str, ...]
    # What is between the date's numbers.
    mark: str
    # The offset's sign, or 0 if there is none.
    sign: int
    # A month that is given by name is the second part.
    month: int = 0
    # The hours to add on a twelve-hour clock.
    half: int | None = None
    # A zone that is named without its offset.
    zone: str | None = None


@lru_cache(REMEMBERED_SHAPES)
def layout_of(shape: str, language: str | None = None) -> Layout | None:
    """In that language or English, or else in any other if those that can read it agree."""
    if not (frame := _Frame(shape)).could_be_date:
        return None
    layout = frame.read_in(date_words(language)) if language else None
    if layout := layout or frame.read_in(ENGLISH):
        return layout
    first, *others = layouts_by_language(shape).values() or [None]
    return first if all(other == first for other in others) else None


@lru_cache(REMEMBERED_SHAPES)
def could_be_date(shape: str) -> bool:
    """By its numbers alone, which needs no language's words."""
    return _Frame(shape).could_be_date


def layouts_by_language(shape: str) -> dict[str, Layout]:
    """Empty for a shape that needs no language but English."""
    frame = _Frame(shape)
    if not frame.could_be_date or not frame.words or frame.read_in(ENGLISH):
        return {}
    found = {language: frame.read_in(date_words(language)) for language in LANGUAGES}
    return {language: layout for language, layout in found.items() if layout}


class _Frame:
    """A shape's numbers and words."""

    def __init__(self, shape: str) -> None:
        named = _ZONE_NAME.search(shape)
        self._zone = named["name"] if named else None
        self._shape = shape = shape[: named.start()] if named else shape
        self.words = words_in(shape)
        self._offset = _OFFSET.search(shape)
        self._by_month = self._by_number = None
        if _PUNCTUATION.fullmatch(WORD.sub("", shape)):
            self._by_month, self._by_number = self._arranged(2), self._arranged(3)
        self.could_be_date = bool(self._by_number or (self._by_month and self.words))

    def read_in(self, known: DateWords) -> Layout | None:
        words = [part for word in self.words for part in _segmented(word, known)]
        months = [word for word in words if word in known.months]
        # In several languages "mar" is both March and Tuesday.
        sure = [word for word in months if word not in known.fillers]
        halves = {known.halves[word] for word in words if word in known.halves}
        zones = [word for word in words if not _is_known(word, known)]
        if len(sure) > 1 or len(halves) > 1 or len(set(zones) - _UTC) > 1:
            return None
        if months and self._by_month and (sure or not self._by_number):
            layout = self._by_month._replace(month=known.months[(sure or months)[-1]])
        elif self._by_number and not sure:
            layout = self._by_number
        else:
            return None
        has_hour, has_minute = (part != _NO_DIGITS for part in layout.parts[3:5])
        if (has_hour and not (has_minute or halves)) or (halves and not has_hour):
            return None
        zone = self._zone
        for word in set(zones) - _UTC:
            zone = word.upper()
            if not (
                has_hour and zone in self._shape and (word in known.zones or is_abbreviation(zone))
            ):
                return None
        sign = layout.sign or int(not _UTC.isdisjoint(zones))
        return layout._replace(
            sign=sign, half=min(halves, default=None), zone=None if sign else zone
        )

    def _arranged(self, count: int) -> Layout | None:
        """If `count` of the numbers are the date."""
        shape, offset = self._shape, self._offset
        zone = [offset.span("hours"), offset.span("minutes")] if offset else []
        spans = [run.span() for run in _RUN.finditer(shape)]
        spans = [span for span in spans if not (offset and zone[0][0] <= span[0] < offset.end())]
        if compact := _COMPACT.match(shape):
            parts = [span for span in compact.regs[1:] if span[0] >= 0]
            spans = parts + [span for span in spans if span[0] > compact.end()]
        clock = _CLOCK.search(shape, 0, zone[0][0] if offset else len(shape))
        time = [span for span in spans if clock and clock.start() <= span[0] < clock.end()]
        date = [span for span in spans if span not in time]
        if not clock:
            date, time = date[:count], date[count:]
        if len(date) != count or len(time) > 4 or (offset and not time):
            return None
        if any(stop - start > 2 for start, stop in time[:3]):
            return None
        lengths = [stop - start for start, stop in date]
        mark = shape[date[0][1] : date[1][0]].strip() or " "
        # Without colons, only a full year or a month's name tells a time from any other numbers.
        if time and not clock and ("/" in shape[time[0][0] :] or (count == 3 and 4 not in lengths)):
            return None
        if not (orders := _orders(lengths, mark, bool(time))):
            return None
        none = (0, 0)
        date = date if count == 3 else [date[0], none, date[1]]
        spans = [*date, *[*time, *[none] * 4][:4], *(zone or [none] * 2)]
        sign = int(f"{offset['sign']}1") if offset else 0
        return Layout(tuple(map(self._digits, spans)), orders, mark[0], sign)

    def _digits(self, span: tuple[int, int]) -> slice:
        """From a place in the shape to one among its digits."""
        if span[0] == span[1]:
            return _NO_DIGITS
        start = self._shape.count("9", 0, span[0])
        return slice(start, start + min(span[1] - span[0], FRACTION_DIGITS))


def _orders(lengths: list[int], mark: str, has_time: bool) -> tuple[str, ...]:
    """For numbers of these lengths. With a month's name there are only two."""
    first, *middle, last = lengths
    if max(middle, default=0) > 2 or (middle and mark in ",:" and not (first == 4 and has_time)):
        return ()
    if first == 4 and last <= 2:
        return ("ymd",)
    orders = ("dmy", "mdy") if middle else ("dmy",)
    if first > 2 or last not in (2, 4):
        return ()
    if last == 4:
        return orders
    # 1.2.24 is as likely to be the version of an app, and 24年1月31日 has its year first.
    if middle and (mark not in "-/. " or (mark in ". " and sum(lengths) < 6 and not has_time)):
        return ()
    return (*orders, "ymd") if first == 2 else orders


def _is_known(word: str, known: DateWords) -> bool:
    return word in known.months or word in known.halves or word in known.fillers


def _segmented(word: str, known: DateWords) -> list[str]:
    """Chinese, Japanese and Thai put no space between words."""
    if word.isascii() or _is_known(word, known):
        return [word]
    starts = (word[:length] for length in range(min(len(word), 12), 0, -1))
    start = next((start for start in starts if _is_known(start, known)), None)
    return [start, *_segmented(word[len(start) :], known)] if start else [word]
