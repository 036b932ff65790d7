"""The words in dates, durations and amounts, from Unicode's CLDR by way of Babel.

Phones, browsers and spreadsheets write from the same data. Babel is loaded only for a word that is
not English.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from milliner_models.columns.shapes import plain_text

LANGUAGES = (
    *("ar", "bg", "bn", "ca", "cs", "da", "de", "el", "es", "et", "fi", "fr", "he", "hi", "hr"),
    *("hu", "id", "it", "ja", "ko", "lt", "lv", "ms", "nb", "nl", "pl", "pt", "ro", "ru", "sk"),
    *("sl", "sr", "sv", "th", "tr", "uk", "vi", "zh", "zh_Hant"),
    *("de_AT", "es_MX", "fr_CA", "pt_PT"),
)
SECONDS_IN = {"millisecond": 0.001, "second": 1, "minute": 60, "hour": 3600, "day": 86_400}
SECONDS_IN |= {"week": 604_800, "month": 2_629_800, "year": 31_557_600}

# Not `\w`, which lacks the vowel signs of Hindi and Thai. `p.m.` and `p. m.` are each one word.
_LETTER = r"[^\s\d!-/:-@\[-`{-~、،]"
WORD = re.compile(rf"{_LETTER}\.\s{_LETTER}\.|{_LETTER}+(?:\.{_LETTER}+)*")
# The words before or after a time that Babel's copy of the data lacks, as in "31. Juli um 17:06".
_AT = (
    "um uhr à h min s a las la les às alle ore om kl klo kell o ob u v в о ч στις pada pukul lúc "
    "בשעה في को बजे এ เวลา"
)


class DateWords(NamedTuple):
    months: dict[str, int]
    # The hours that a word adds on a twelve-hour clock.
    halves: dict[str, int]
    # Weekdays, and words such as "of" and "年", which tell nothing that the numbers do not.
    fillers: frozenset[str]
    # The language's own abbreviations for time zones.
    zones: frozenset[str] = frozenset()


def _english() -> DateWords:
    months = "january february march april may june july august september october november december"
    days = "monday tuesday wednesday thursday friday saturday sunday"
    fillers = {day[:length] for day in days.split() for length in (3, 4, 5, 9)}
    return DateWords(
        {name[:length]: n for n, name in enumerate(months.split(), 1) for length in (3, 4, 9)},
        {"am": 0, "a": 0, "pm": 12, "p": 12},
        frozenset({*fillers, "t", "h", "at", "of", "st", "nd", "rd", "th"}),
    )


ENGLISH = _english()


def words_in(text: str) -> list[str]:
    folded = unicodedata.normalize("NFC", plain_text(text)).casefold()
    return ["".join(word.replace(".", "").split()) for word in WORD.findall(folded)]


@cache
def date_words(language: str) -> DateWords:
    from babel import Locale

    locale = Locale.parse(language)
    months: dict[str, int] = {}
    fillers = {*words_in(_AT), *_all_words(locale.eras["abbreviated"].values())}
    halves, half_of = {"am": 0, "pm": 12}, {"am": 0, "pm": 12}
    # Some languages have more parts of the day. One that spans noon or midnight tells nothing.
    for period, (rule, *_) in locale.day_period_rules.get(None, {}).items():
        start, end = (rule.get(key, 0) / SECONDS_IN["hour"] for key in ("from", "before"))
        if start < end and (end <= 12 or start >= 12):
            half_of[period] = 12 * (start >= 12)
    for width in ("wide", "abbreviated"):
        for context in ("format", "stand-alone"):
            fillers |= _all_words(locale.days[context][width].values())
            for month, name in locale.months[context][width].items():
                # Where a month is a number and a word, as 7月 is, the number says it all.
                words = sorted(words_in(name), key=len)
                if not re.search(r"\d", name):
                    months[words.pop()] = month
                fillers.update(words)
        for period, name in locale.day_periods["format"][width].items():
            if period in half_of and len(words := words_in(name)) == 1:
                halves[words[0]] = half_of[period]
    for pattern in (*locale.date_formats.values(), *locale.time_formats.values()):
        fillers |= _all_words([re.sub(r"%\(\w+\)s", " ", pattern.format)])
    zones = (zone.get("short", {}).values() for zone in locale.meta_zones.values())
    return DateWords(months, halves, frozenset(fillers), frozenset().union(*map(_all_words, zones)))


@cache
def duration_words(language: str) -> dict[str, float]:
    """The seconds in each unit of time."""
    if language == "en":
        short = {"ms": "millisecond", "s": "second", "sec": "second", "m": "minute"}
        short |= {"min": "minute", "h": "hour", "hr": "hour", "d": "day", "w": "week", "wk": "week"}
        short |= {"mo": "month", "mon": "month", "y": "year", "yr": "year"}
        names = short | {unit: unit for unit in SECONDS_IN}
        plurals = {f"{name}s": unit for name, unit in names.items() if len(name) > 1}
        return {name: SECONDS_IN[unit] for name, unit in (plurals | names).items()}
    from babel.units import format_unit

    return {
        word: seconds
        for unit, seconds in reversed(SECONDS_IN.items())
        for length in ("short", "long")
        for count in (1, 2, 5)
        for word in words_in(format_unit(count, f"duration-{unit}", length, locale=language))
    }


def is_currency(word: str) -> bool:
    """For a word that stands before an amount: a code such as CHF, or one of a few short names."""
    if not (len(word) == 3 and word.isupper()):
        return word in ("kr", "Fr", "Rs", "Rp", "RM", "R", "TL", "S/", "Ksh")
    from babel import numbers

    return numbers.is_currency(word)


def currency_symbol(currency: str) -> str:
    """`$` for `USD` and `US$`. Any other symbol is returned as it is."""
    from babel.numbers import get_currency_symbol

    return get_currency_symbol("USD" if currency == "US$" else currency, "en")


def _all_words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in words_in(text)}
