"""Recognising dates, and weighing how a column spells them."""

import re
from collections import Counter
from datetime import date

import numpy as np
import polars as pl
from msgspec.structs import replace

from milliner_models.columns.cells import UnreadableCell
from milliner_models.columns.continuous.column import ContinuousColumn
from milliner_models.columns.continuous.inference import Style, typed_or_category, words_as_gaps
from milliner_models.columns.date import grammar, zones
from milliner_models.columns.date.layout import could_be_date, layouts_by_language
from milliner_models.columns.date.series import Moments, TypedMoments, WrittenMoments, moments_in
from milliner_models.columns.inference import Sample, TypedColumn
from milliner_models.columns.matching import name_words
from milliner_models.columns.number.series import plain_numbers
from milliner_models.columns.number.spelling import parse_numbers
from milliner_models.columns.number.versions import may_be_versions
from milliner_models.columns.shapes import split
from milliner_models.columns.table import Table
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column, Spelling

Kind = type[ContinuousColumn]

_BIRTH_NAME = re.compile(r"\b(dob|born)\b|birth|geburt|naissance|nacimiento|nascimento|nascita")
_DATE_NAME = re.compile(
    r"(?<!to )\b(date|dob|born|datum|fecha)\b|(birthda(te|y)|ed (at|on))$"
    r"|^(signed up|signup|joined|registered|created|updated)$"
)
_INSTANT_NAME = re.compile(
    r"time|epoch|unix|\b(at|dt|ts|utc|when|last|since|until|expiry|expires|start|end|seen|login)\b"
    r"|creat|updat|modif|delet|regist|publish|\b(sent|received|posted|joined|started|ended|added)\b"
)
_SPAN_NAME = re.compile(r"elapsed|duration|latency|total|lifetime|uptime|cpu|spent|response")
# 1905, 1990 and 2064. A count of days since 1960 or 1970 has yet to reach the second.
_EARLIEST, _RECENT, _LATEST = 2000, 32_874, 60_000
_SAMPLED_TEXTS, _SAMPLED_TIMES = 50, 200
# The share of a column's offsets that one zone must explain.
_NEARLY_ALL = 0.95


def infer(kind: Kind, sample: Sample, table: Table, advice: str) -> TypedColumn | None:
    if not _looks_like_dates(sample):
        return None
    moments = moments_in(sample.cells)
    reader = kind(Column(sample.cells.name, "date", spelling=_spelling(moments, table)))
    parsed = moments.parsed(reader.spelling)
    return typed_or_category(reader, sample.cells, parsed, table, advice)


def reinterpret(kind: Kind, typed: TypedColumn, table: Table) -> TypedColumn | None:
    """Finds numbers that are plausible as dates, under a name that says that they are."""
    if typed.type != "number" or typed.values is None or typed.unit:
        return None
    name = name_words(typed.cells.name)
    is_date = bool(_DATE_NAME.search(name))
    if not (is_date or _INSTANT_NAME.search(name)) or _SPAN_NAME.search(name):
        return None
    counts = typed.values[~np.isnan(typed.values) & (typed.values != 0)]
    if not len(counts):
        return None
    unit = _epoch_unit(counts, bool(_BIRTH_NAME.search(name)))
    if is_date and counts.min() > _EARLIEST and _RECENT < counts.max() < _LATEST:
        unit = grammar.SPREADSHEET_DAYS
    elif not unit and not (is_date and counts.min() > 1900_00_00 and counts.max() < 2100_00_00):
        return None
    reader = _counting(kind, typed.cells.name, unit)
    values, unread = reader.parse_series(typed.cells, table)
    return None if unread.any() else reader.typed(typed.cells, values)


def coerce(kind: Kind, cells: pl.Series, table: Table) -> TypedColumn:
    counts = parse_numbers(cells.drop_nulls().slice(0, 1000), table).values
    counts = counts[~np.isnan(counts) & (counts != 0)]
    unit = _epoch_unit(counts, is_birth=True) if len(counts) else None
    if len(counts) and 0 < np.median(counts) < grammar.SPREADSHEET_2100:
        unit = grammar.SPREADSHEET_DAYS
    if unit:
        reader = _counting(kind, cells.name, unit)
    else:
        reader = kind(Column(cells.name, "date", spelling=_spelling(moments_in(cells), table)))
    return words_as_gaps(reader, cells, reader.parse_series(cells, table), table)


def inherit(live: ContinuousColumn, cells: pl.Series, table: Table) -> TypedColumn:
    """The cells are read as they are written, and callers' go on being read as they were."""
    kept = live.column.spelling
    own = _spelling(moments_in(cells), table, kept)
    if kept is None:
        # A live model that has no spelling brings offsets to UTC, and so must its successor.
        kept = own = replace(own, timezone=own.timezone if own.timezone == zones.LOCAL else None)
    own = replace(own, timezone=kept.timezone, gaps=kept.gaps, other_gaps=kept.other_gaps)
    counts = plain_numbers(cells) if live.column.unit in grammar.EPOCH_UNITS else np.zeros(0)
    unit = _epoch_unit(counts[counts > 0], is_birth=False) if (counts > 0).any() else None
    reader = type(live)(replace(live.column, spelling=own, unit=unit or live.column.unit))
    order, remark = kept.date_order or own.date_order, None
    if order and own.date_order and order[::2] != own.date_order[::2]:
        remark = f"has its dates as {own.date_order} here, and requests are still read as {order}"
    kept = replace(kept, date_order=order, language=kept.language or own.language)
    typed = reader.typed(cells, reader.parse_column(cells, table))
    return typed._replace(spelling=kept, unit=live.column.unit, remark=remark)


def order_in(cells: pl.Series, table: Table) -> str | None:
    """The order of day and month that these cells show, or that earlier ones of the table did."""
    orders, moments = table.habits.date_orders, moments_in(cells)
    is_open = cells.name not in orders
    if is_open and isinstance(moments, WrittenMoments) and (order := _order(moments, Spelling())):
        orders[cells.name] = order
    return orders.get(cells.name)


def style(typed: TypedColumn) -> Style:
    spelling = typed.spelling or Spelling()

    def written(days: float, is_timed: bool = False) -> str:
        text = grammar.to_iso(days)
        if is_timed and "T" not in text:
            text += "T00:00:00"
        return f"{text}Z" if "T" in text and spelling.timezone is None else text

    clock = spelling.timezone
    is_plain = spelling.first_year == Spelling().first_year and clock in (None, zones.LOCAL)
    suffix = f" ({clock.removeprefix(zones.LOCAL)})" if clock and clock != zones.LOCAL else ""
    return Style(
        None if is_plain and not typed.unit else lambda days: written(days) + suffix,
        # A form asks for a time if the example has one, and the median may fall at midnight.
        lambda median, days: written(median, bool((days % 1).any())),
        is_centred=True,
    )


def _counting(kind: Kind, name: str, unit: str | None) -> ContinuousColumn:
    clock = None if unit in grammar.EPOCH_UNITS else zones.LOCAL
    return kind(Column(name, "date", unit=unit, spelling=Spelling(timezone=clock)))


def _epoch_unit(counts: Array, is_birth: bool) -> str | None:
    """The unit in which nearly all are recent; or, for births, within living memory."""
    low, high = np.quantile(counts, [0.02, 0.98])
    for unit, scale in grammar.EPOCH_UNITS.items():
        earliest = grammar.EPOCH_EARLIEST if is_birth else grammar.EPOCH_RECENT / 2
        is_large = max(-low, high) > grammar.EPOCH_RECENT / 4 * scale
        if is_large and earliest * scale < low and high < grammar.EPOCH_LATEST / 2 * scale:
            return unit
    return None


def _looks_like_dates(sample: Sample) -> bool:
    if sample.cells.dtype != pl.String:
        return sample.cells.dtype in (pl.Date, pl.Datetime)
    if not sample.has_digits:
        return False
    some = sample.texts[:: len(sample.texts) // _SAMPLED_TEXTS + 1]
    if may_be_versions(sample.cells.name, some) and not re.search(r"\d{4}", some[0]):
        return False
    likely = [text for text in some if text[:4].isdigit() or could_be_date(split(text)[0])]
    return 4 * len(likely) >= len(some) and 4 * sum(map(_is_date, likely)) >= len(some)


def _is_date(text: str) -> bool:
    try:
        return grammar.parse_date(text, Spelling()) is not None
    except UnreadableCell:
        return True


def _spelling(moments: Moments, table: Table, live: Spelling | None = None) -> Spelling:
    """`live` settles what the cells do not."""
    spelling = replace(live or Spelling(), timezone=zones.LOCAL)
    if isinstance(moments, WrittenMoments):
        moments.language = _language(moments) or spelling.language
        order = _order(moments, spelling) or spelling.date_order
        spelling = replace(spelling, language=moments.language, date_order=order)
        if order is None:
            _require_order(moments, spelling, table)
    if live is None:
        spelling = replace(spelling, first_year=_first_year(moments, spelling))
    return replace(spelling, timezone=_clock(moments, spelling))


def _language(moments: WrittenMoments) -> str | None:
    """The one that reads most rows, of those that English does not."""
    rows: Counter[str] = Counter()
    for code in np.argsort(-moments.shaped.counts)[: 4 * _SAMPLED_TEXTS].tolist():
        languages = layouts_by_language(moments.shaped.shapes[code])
        rows.update(dict.fromkeys(languages, int(moments.shaped.counts[code])))
    return rows.most_common(1)[0][0] if rows else None


def _order(moments: WrittenMoments, spelling: Spelling) -> str | None:
    """The order in which most rows are dates, if that tells them apart."""
    shaped, layouts = moments.shaped, moments.layouts
    is_open = [len(layout.orders) > 1 for layout in layouts]
    if not any(is_open):
        return None
    rows = {}
    for order in ("dmy", "mdy", "ymd"):
        wall = moments.in_orders([order if open else None for open in is_open], spelling)
        rows[order] = np.count_nonzero(shaped.by_row(~np.isnan(wall)))
    commonest = layouts[int(np.argmax(shaped.counts * is_open))]
    mark = commonest.mark if commonest.mark in "-/." else " "
    best = max(rows["dmy"], rows["mdy"])
    first, last = (moments.parts[place][shaped.spread(is_open)] for place in (0, 2))
    if rows["ymd"] > 1.2 * best or (rows["ymd"] >= best > 0 and _has_year_first(first, last)):
        return mark.join("ymd")
    if "mdy" not in commonest.orders:
        return None
    # A lone date in the other order is a mistake, and shows nothing about those that fit both.
    margin = abs(rows["dmy"] - rows["mdy"])
    if margin > (1 if spelling.date_order and best > 20 else 0):
        return mark.join("dmy" if rows["dmy"] == best else "mdy")
    return "d.m.y" if mark == "." and not spelling.date_order else None


def _has_year_first(first: Array, last: Array) -> bool:
    """In 24/01/31, a few recent years in a run come first, and the days of a month last."""
    years, days = np.unique(first), np.unique(last)
    is_run = years[-1] - years[0] < len(years) + 1 and 10 < years[-1] <= date.today().year % 100 + 1
    return bool(is_run and len(days) >= max(15, 2 * len(years)) and days[-1] <= 31)


def _require_order(moments: WrittenMoments, spelling: Spelling, table: Table) -> None:
    if not any("mdy" in layout.orders for layout in moments.layouts):
        return
    orders = ([order] * len(moments.layouts) for order in ("dmy", "mdy"))
    by_day, by_month = (moments.in_orders([*order], spelling) for order in orders)
    if (torn := moments.shaped.by_row((by_day < by_month) | (by_day > by_month))).any():
        raise table.bad_value(
            moments.cells,
            int(torn.argmax()),
            "could have the day or the month first, and the other dates do not settle it. "
            f"{grammar.ADVICE}.",
        )


def _first_year(moments: Moments, spelling: Spelling) -> int:
    """The hundred years that hold the column's in one run, and no birth in the future."""
    usual, this_year = spelling.first_year, date.today().year
    wall = moments.wall_times(spelling)
    wall = wall[:: len(wall) // 20_000 + 1]
    years = np.unique(wall[~np.isnan(wall)].astype("M8[us]").astype("M8[Y]").astype(int)) + 1970
    if not len(years):
        return usual
    if _BIRTH_NAME.search(name_words(moments.cells.name)):
        # A column of infants goes on to hold later years.
        is_young = years[0] > this_year - 60 and years[-1] <= this_year
        return this_year - (69 if is_young else 99)
    if years[0] < usual:
        return int(np.clip(years[0] - 10, this_year - 99, usual))
    gaps = np.diff(years)
    if len(gaps) and years[-1] > this_year and gaps.max() > 100 - (years[-1] - years[0]):
        after = int(gaps.argmax())
        return int(years[after] + years[after + 1] + 1) // 2 - 100
    return usual


def _clock(moments: Moments, spelling: Spelling) -> str | None:
    """The clock on which the times were written, as far as their offsets show one."""
    if isinstance(moments, TypedMoments):
        return {None: zones.LOCAL, "UTC": None}.get(moments.zone, moments.zone)
    wall, offsets = moments.wall_times(spelling), moments.offsets(spelling)
    rows = np.flatnonzero(~np.isnan(wall + offsets))
    if 2 * len(rows) <= np.count_nonzero(~np.isnan(wall)):
        return zones.LOCAL
    rows = rows[:: len(rows) // _SAMPLED_TIMES + 1]
    seen = [(int(wall[row] // 1e6 - offsets[row]), int(offsets[row])) for row in rows]
    counts = Counter(offset for _, offset in seen).most_common(2)
    offset, enough = counts[0][0], _NEARLY_ALL * len(seen)
    if counts[0][1] < len(seen) and sum(count for _, count in counts) >= enough:
        fits = {
            zone: sum(zones.offset_at(zone, instant) == at for instant, at in seen)
            for zone in zones.main_zones()
            if zones.zone_named(zone) and abs(zones.offset_at(zone, seen[0][0]) - offset) <= 3600
        }
        if max(fits.values(), default=0) > max(enough, counts[0][1]):
            return max(fits, key=fits.__getitem__)
    if counts[0][1] < enough:
        return zones.LOCAL
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"{zones.LOCAL}{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" if offset else None


def in_zone(kind: Kind, typed: TypedColumn, table: Table, zone: str) -> TypedColumn:
    """The same cells, with their instants on the clock that the user names."""
    assert typed.spelling and typed.read_as and typed.read_as.spelling
    kept = replace(typed.spelling, timezone=zone)
    reader = kind(replace(typed.read_as, spelling=replace(typed.read_as.spelling, timezone=zone)))
    return typed._replace(values=reader.parse_column(typed.cells, table), spelling=kept)
