"""The clock on which a column tells the time, which is its spelling's `timezone`.

| `timezone`               | A time with an offset is                                            |
| None                     | brought to UTC                                                      |
| Europe/Paris, or +05:30  | brought to that zone                                                |
| local                    | left on its own clock                                               |
| local+02:00              | brought to +02:00, unless it is an hour off, as in another season   |

A time with no offset is always taken to be on the column's clock already.
"""

import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache

LOCAL = "local"
# Every change of offset in our times falls on a quarter of an hour.
QUARTER_HOUR = 900

_OFFSET = re.compile(r"(?:local|UTC|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Two days within the years 1 and 9999.
_EARLIEST, _LATEST = -62_135_424_000, 253_402_128_000


@lru_cache(1024)
def zone_named(name: str) -> tzinfo | None:
    from zoneinfo import ZoneInfo

    try:
        if fixed := _OFFSET.fullmatch(name):
            offset = timedelta(hours=int(fixed[2]), minutes=int(fixed[3] or 0))
            return timezone(-offset if fixed[1] == "-" else offset)
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def is_clock(name: str | None) -> bool:
    return name in (None, LOCAL) or zone_named(name) is not None


def has_seasons(clock: str | None) -> bool:
    """Whether `shift` depends on the instant."""
    return clock is not None and clock != LOCAL and not _OFFSET.fullmatch(clock)


def shift(clock: str | None, instant: int, offset: int) -> int:
    """The seconds to add to a time that was written at that offset. `instant` is in Unix time."""
    if clock is None or clock == LOCAL:
        return 0 if clock else -offset
    difference = offset_at(clock, instant) - offset
    in_other_season = clock.startswith(LOCAL) and offset != 0 and abs(difference) == 3600
    return 0 if in_other_season else difference


def offset_at(zone: str, instant: int) -> int:
    instant = min(max(instant - instant % QUARTER_HOUR, _EARLIEST), _LATEST)
    return seconds_east((_EPOCH + timedelta(seconds=instant)).astimezone(zone_named(zone)))


def seconds_east(moment: datetime) -> int:
    return int((moment.utcoffset() or timedelta()).total_seconds())


def named_offset(name: str, wall: datetime, clock: str | None) -> int | None:
    """The offset that an abbreviation or a zone's name stands for then, if it stands for one."""
    if has_seasons(clock):
        for season in (wall, wall.replace(month=1, day=1), wall.replace(month=7, day=1)):
            if (there := season.replace(tzinfo=zone_named(clock))).tzname() == name:
                return seconds_east(there)
    if "/" in name and (zone := zone_named(name)):
        return seconds_east(wall.replace(tzinfo=zone))
    return abbreviations().get(name)


def is_abbreviation(word: str) -> bool:
    """tzdata has dropped many that end in T for time, such as GST."""
    return word.isascii() and 2 < len(word) < 6 and (word.endswith("T") or word in abbreviations())


@cache
def abbreviations() -> dict[str, int | None]:
    """The offset for each, or None for one such as CST, which is both Chicago's and China's."""
    offsets: dict[str, Counter[int]] = defaultdict(Counter)
    for zone in filter(None, map(zone_named, main_zones())):
        for month in (1, 7):
            moment = datetime(2020, month, 1, tzinfo=zone)
            offsets[moment.tzname() or ""][seconds_east(moment)] += 1
    return {name: min(seen) if len(seen) == 1 else None for name, seen in offsets.items()}


def main_zones() -> list[str]:
    """One for each set of rules that is in wide use."""
    from babel.core import get_global

    return list(get_global("windows_zone_mapping").values())
