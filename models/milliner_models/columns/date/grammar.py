"""What a cell means as a date: days since 1970-01-01 on its column's clock."""

from datetime import UTC, datetime, timedelta

from milliner_models.columns.cells import UnreadableCell
from milliner_models.columns.date.layout import FRACTION_DIGITS, Layout, layout_of
from milliner_models.columns.date.zones import LOCAL, named_offset, shift
from milliner_models.columns.shapes import split
from milliner_models.spec.schema import Spelling

SECONDS_A_DAY = 86_400

# The unit of a column that also takes a spreadsheet's count of days since 1899-12-30.
SPREADSHEET_DAYS = "spreadsheet days"
SPREADSHEET_1970, SPREADSHEET_2100 = 25_569, 73_051
# The units of columns that also take Unix time, with how many of each make a second.
EPOCH_UNITS: dict[str, int] = {
    f"epoch {prefix}seconds": 1000**power
    for power, prefix in enumerate(("", "milli", "micro", "nano"))
}
# 1900, 1995 and 2200, in Unix time.
EPOCH_EARLIEST, EPOCH_RECENT, EPOCH_LATEST = -2_208_988_800, 788_918_400, 7_258_118_400

_EPOCH, _DAY, _SECOND = datetime(1970, 1, 1), timedelta(days=1), timedelta(seconds=1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=UTC)
ADVICE = "Write dates as year-month-day: 2024-02-01"
_ORDERS = {"dmy": "the day first", "mdy": "the month first", "ymd": "the year first"}


def parse_date(text: str, spelling: Spelling) -> float | None:
    """None if the text is no date. Raises if it is one, but not as the column spells them."""
    if moment := _iso(text.strip().upper()):
        if (east := moment.utcoffset()) is None:
            return (moment - _EPOCH) / _DAY
        if spelling.timezone is None:
            return (moment - _EPOCH_IN_UTC) / _DAY
        return _days(moment - _EPOCH_IN_UTC + east, int(east.total_seconds()), spelling.timezone)
    shape, digits = split(text)
    if not (layout := layout_of(shape, spelling.language)):
        return None
    parts = [int(digits[part] or 0) for part in layout.parts]
    if not (wall := _wall_time(layout, parts, spelling)) or parts[7] > 23 or parts[8] > 59:
        return None
    offset = layout.sign * (parts[7] * 3600 + parts[8] * 60) if layout.sign else None
    if layout.zone and spelling.timezone != LOCAL:
        offset = named_offset(layout.zone, wall, spelling.timezone)
        if offset is None and not (spelling.timezone or "").startswith(LOCAL):
            raise UnreadableCell(
                f"is in {layout.zone}, whose offset is not certain. Give the offset"
            )
    return _days(wall - _EPOCH, offset, spelling.timezone)


def orders_for(layout: Layout, spelling: Spelling) -> tuple[str, ...]:
    """The orders in which a column may read that layout. Several leave the cell to settle it."""
    order = spelling.date_order
    # Only those who put the day first write dates with points, whatever training did with slashes.
    if order and order[::2] in layout.orders and (layout.mark != "." or order[1] == "."):
        return (order[::2],)
    return layout.orders[:1] if "mdy" not in layout.orders else layout.orders[:2]


def from_epoch(count: float, unit: str, clock: str | None) -> float:
    seconds = count / EPOCH_UNITS[unit]
    return (seconds + shift(clock, int(seconds // 1), 0)) / SECONDS_A_DAY


def to_iso(days: float) -> str:
    """To the second, and with no time if that is midnight."""
    days = min(max(days, -719_162), 2_932_896)  # the years 1 to 9999
    moment = _EPOCH + timedelta(seconds=round(days * SECONDS_A_DAY))
    return moment.isoformat().removesuffix("T00:00:00")


def _wall_time(layout: Layout, parts: list[int], spelling: Spelling) -> datetime | None:
    orders = orders_for(layout, spelling)
    first, *others = (_in_order(order, layout, parts, spelling.first_year) for order in orders)
    if first and others and others[0] not in (None, first) and layout.mark != ".":
        raise UnreadableCell(
            f"could have the day or the month first, and the model does not know which. {ADVICE}"
        )
    if wall := first or next(iter(others), None):
        return wall
    if any(_in_order(order, layout, parts, spelling.first_year) for order in layout.orders[:2]):
        raise UnreadableCell(f"does not have {_ORDERS[orders[0]]}, as the column does. {ADVICE}")
    return None


def _in_order(order: str, layout: Layout, parts: list[int], first_year: int) -> datetime | None:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    hour, minute, second, fraction = parts[3:7]
    if width(layout.parts[order.index("y")]) == 2:
        year = first_year + (year - first_year) % 100
    if layout.half is not None:
        hour = hour % 12 + layout.half if hour <= 12 + layout.half else 24
    fraction *= 10 ** (FRACTION_DIGITS - width(layout.parts[6]))
    try:
        return datetime(year, layout.month or month, day, hour, minute, second, fraction)
    except ValueError:
        return None


def width(part: slice) -> int:
    return int(part.stop - part.start)


def _iso(text: str) -> datetime | None:
    # Python would find a date and a time in 1701011212345, which counts milliseconds.
    if text[:8].isdigit() and text[8:9] not in ("", "T", " "):
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def _days(since: timedelta, offset: int | None, clock: str | None) -> float:
    """`since` is from 1970 to the time on the cell's own clock."""
    if offset is not None and clock != LOCAL:
        since += shift(clock, since // _SECOND - offset, offset) * _SECOND
    return since / _DAY
