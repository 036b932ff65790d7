"""A column's cells -> days, by the rules of `grammar`, for the cells that need no second look."""

from functools import cache, cached_property

import numpy as np
import polars as pl

from milliner_models.columns.continuous.series import Parsed, Shaped
from milliner_models.columns.date import zones
from milliner_models.columns.date.grammar import SECONDS_A_DAY, orders_for, width
from milliner_models.columns.date.layout import FRACTION_DIGITS, Layout, layout_of
from milliner_models.columns.table import is_text
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Spelling

_NO_LAYOUT = Layout((slice(0, 0),) * 9, (), "", 0)
_MICROSECONDS = 10**6


class Moments:
    """A column's times as they are written. An offset is in seconds, and NaN if none is given."""

    def __init__(self, cells: pl.Series) -> None:
        self.cells = cells

    def wall_times(self, spelling: Spelling) -> Array:
        """Microseconds since 1970 on each cell's own clock, with NaN where there is no date."""
        return np.full(len(self.cells), np.nan)

    def offsets(self, spelling: Spelling) -> Array:
        return np.full(len(self.cells), np.nan)

    def parsed(self, spelling: Spelling) -> Parsed:
        wall = self.wall_times(spelling)
        days = on_clock(wall, self.offsets(spelling), spelling.timezone) / (SECONDS_A_DAY * 1e6)
        return Parsed.of(days, self.cells)


class TypedMoments(Moments):
    def __init__(self, cells: pl.Series) -> None:
        super().__init__(cells)
        self.zone: str | None = getattr(cells.dtype, "time_zone", None)
        self._instants = _microseconds(cells)
        is_utc = self.zone in (None, "UTC")
        self._wall = self._instants if is_utc else _microseconds(cells.dt.replace_time_zone(None))

    def wall_times(self, spelling: Spelling) -> Array:
        return self._wall

    def offsets(self, spelling: Spelling) -> Array:
        if self.zone is None:
            return super().offsets(spelling)
        return np.asarray((self._wall - self._instants) / _MICROSECONDS)


class WrittenMoments(Moments):
    """Arrays here have an entry for each of `shaped.texts`, but for those of `Moments`' methods."""

    def __init__(self, cells: pl.Series, language: str | None) -> None:
        super().__init__(cells)
        self.shaped, self.language = Shaped(cells.cast(pl.String)), language
        self._wall_times: dict[tuple[str | None, int], Array] = {}

    @cached_property
    def layouts(self) -> list[Layout]:
        return [layout_of(shape, self.language) or _NO_LAYOUT for shape in self.shaped.shapes]

    @cached_property
    def parts(self) -> list[Array]:
        by_part = zip(*(layout.parts for layout in self.layouts), strict=True)
        return [self.shaped.numbers_at(slices) for slices in by_part]

    def wall_times(self, spelling: Spelling) -> Array:
        if (key := (spelling.date_order, spelling.first_year)) not in self._wall_times:
            self._wall_times[key] = self._in_usual_orders(spelling)
        wall = self._wall_times[key]
        doubted = [not _has_plain_zone(layout, spelling) for layout in self.layouts]
        if any(doubted):
            wall = np.where(self.shaped.spread(doubted), np.nan, wall)
        return self.shaped.by_row(wall)

    def _in_usual_orders(self, spelling: Spelling) -> Array:
        orders = [orders_for(layout, spelling) for layout in self.layouts]
        wall = self.in_orders([choice[0] if choice else None for choice in orders], spelling)
        if all(len(choice) < 2 for choice in orders):
            return wall
        other = self.in_orders([choice[-1] if choice else None for choice in orders], spelling)
        is_dotted = self.shaped.spread([layout.mark == "." for layout in self.layouts])
        is_torn = ((wall < other) | (wall > other)) & ~is_dotted
        return np.where(is_torn, np.nan, np.where(np.isnan(wall), other, wall))

    def offsets(self, spelling: Spelling) -> Array:
        signs = self.shaped.spread([layout.sign for layout in self.layouts])
        named = [zones.abbreviations().get(at.zone) if at.zone else None for at in self.layouts]
        written = signs * (self.parts[7] * 3600 + self.parts[8] * 60)
        offsets = np.where(signs != 0, written, self.shaped.spread(np.array(named, float)))
        return self.shaped.by_row(offsets)

    def in_orders(self, orders: list[str | None], spelling: Spelling) -> Array:
        """The wall times if each layout is read in that order, or NaN."""
        spread, (a, b, c) = self.shaped.spread, self.parts[:3]
        year_first, month_first = (spread([at == key for at in orders]) for key in ("ymd", "mdy"))
        year = np.where(year_first, a, c)
        day = np.where(year_first, c, np.where(month_first, b, a))
        month = np.where(month_first, a, b) + spread([layout.month for layout in self.layouts])
        pairs = zip(self.layouts, orders, strict=True)
        is_short = spread([width(at.parts[0 if key == "ymd" else 2]) == 2 for at, key in pairs])
        if is_short.any():
            first = spelling.first_year
            year = np.where(is_short, first + (year - first) % 100, year)
        starts = _month_starts()
        months = np.minimum(year, 9999) * 12 + np.clip(month, 1, 12) - 1
        days = starts[months] + day - 1
        is_valid = (
            (year > 0) & (month > 0) & (month <= 12) & (day > 0) & (days < starts[months + 1])
        )
        is_valid &= spread([key in at.orders for at, key in zip(self.layouts, orders, strict=True)])
        return np.where(is_valid, days * (SECONDS_A_DAY * 1e6) + self._since_midnight, np.nan)

    @cached_property
    def _since_midnight(self) -> Array:
        hour, minute, second, fraction, offset_hours, offset_minutes = self.parts[3:]
        spread = self.shaped.spread
        half = spread([-1 if layout.half is None else layout.half for layout in self.layouts])
        is_valid = (hour < np.where(half == 0, 13, 24)) & (minute < 60) & (second < 60)
        is_valid &= (offset_hours < 24) & (offset_minutes < 60)
        hour = np.where(half < 0, hour, hour % 12 + half)
        scale = spread([10 ** (FRACTION_DIGITS - width(at.parts[6])) for at in self.layouts])
        seconds = (hour * 60 + minute) * 60 + second
        return np.where(is_valid, seconds * 1e6 + fraction * scale, np.nan)


def moments_in(cells: pl.Series, language: str | None = None) -> Moments:
    if cells.dtype in (pl.Date, pl.Datetime):
        return TypedMoments(cells)
    if len(cells) and (is_text(cells) or cells.dtype.is_integer()):  # 20240131
        return WrittenMoments(cells, language)
    return Moments(cells)


def on_clock(wall: Array, offsets: Array, clock: str | None) -> Array:
    """`zones.shift` for microseconds, asked once for each offset and quarter of an hour."""
    if clock == zones.LOCAL or not len(rows := np.flatnonzero(~np.isnan(offsets + wall))):
        return wall
    if clock is None:
        return np.asarray(wall - np.nan_to_num(offsets) * _MICROSECONDS)
    instants = wall[rows] // _MICROSECONDS - offsets[rows]
    quarters = instants // zones.QUARTER_HOUR * zones.has_seasons(clock)
    keys = quarters * 2 * SECONDS_A_DAY + offsets[rows]
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    asked = zip(instants[firsts].tolist(), offsets[rows[firsts]].tolist(), strict=True)
    shifts = np.array([zones.shift(clock, int(instant), int(offset)) for instant, offset in asked])
    shifted = wall.copy()
    shifted[rows] += shifts[places] * _MICROSECONDS
    return shifted


def _has_plain_zone(layout: Layout, spelling: Spelling) -> bool:
    """Whether the offset is of no concern, or needs no date to work it out."""
    if layout.zone is None or spelling.timezone == zones.LOCAL:
        return True
    return not zones.has_seasons(spelling.timezone) and bool(zones.abbreviations().get(layout.zone))


def _microseconds(typed: pl.Series) -> Array:
    return typed.dt.epoch("us").cast(pl.Float64).to_numpy()


@cache
def _month_starts() -> Array:
    """In days since 1970, for every month from the year 0 to 10000."""
    return np.arange("0000-01", "10000-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)
