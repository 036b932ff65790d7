"""Finding when each row happened: a column of dates, or columns for a year, month and day."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from milliner_models.columns.inference import TypedColumn
from milliner_models.columns.registry import infer_type, reinterpreted
from milliner_models.columns.table import Table, distinct, shown
from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_training.core.examples import EventTime
from milliner_training.data.tables.roles import Roles
from milliner_training.data.tables.vocabulary import (
    DAYS,
    MONTHS,
    ORIGINS,
    OTHER_DATES,
    YEARS,
    words_of,
)

_LEAST_PRESENT = 0.9
# Dates that span more years than this are taken for births, unless the rows follow their order.
_LONGEST_UNORDERED_DAYS = 25 * 365
_IN_ORDER = 0.9
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR_RANGE = (1900, 2200)


def event_time(
    roles: Roles,
    typed_columns: Sequence[TypedColumn],
    unlearned: Sequence[pl.Series],
    table: Table,
    known: Array,
) -> EventTime | None:
    """For the `known` rows. A column that the user left out (`unlearned`) can still say when."""
    time = _find(typed_columns, unlearned, table) if roles.finds_time else None
    if roles.time is not None:
        time = _given(roles.time, typed_columns, table, known)
    return time and time._replace(values=time.values[known])


def _given(
    cells: pl.Series, typed_columns: Sequence[TypedColumn], table: Table, known: Array
) -> EventTime:
    """The column that `--time` names. It must have a value in the `known` rows."""
    typed = next((each for each in typed_columns if each.cells.name == cells.name), None)
    if typed is None or typed.values is None:
        typed = reinterpreted(infer_type(cells, table, ""), table)
    if typed.values is None:
        raise InvalidInput(f"--time needs dates or numbers, and {shown(cells.name)} has neither.")
    if (gaps := ~np.isfinite(typed.values) & known).any():
        raise table.bad_value(cells, int(gaps.argmax()), "gives no time, and --time needs one.")
    return EventTime((cells.name,), typed.values, is_date=typed.type == "date", is_given=True)


def _find(
    typed_columns: Sequence[TypedColumn], unlearned: Sequence[pl.Series], table: Table
) -> EventTime | None:
    found = list(_dates(typed_columns))
    found += _from_parts([*(typed.cells for typed in typed_columns), *unlearned])
    usable = list(filter(_may_be_events, found))
    usable = usable or list(filter(_may_be_events, _dates(list(_typed(unlearned, table)))))
    # Of a sign-up and a last visit, or an order and its delivery, the later is nearer the outcome.
    chosen = max(
        usable, key=lambda time: (_is_in_order(time), np.nanmean(time.values)), default=None
    )
    if chosen is None:
        return None
    # A row with no date is always learned from.
    return chosen._replace(values=np.fmax(chosen.values, np.nanmin(chosen.values)))


def _typed(columns: Sequence[pl.Series], table: Table) -> Iterator[TypedColumn]:
    for cells in columns:
        if cells.dtype == pl.String or cells.dtype.is_temporal():
            # It may have been left out because it cannot be read.
            with contextlib.suppress(InvalidInput):
                yield infer_type(cells, table, "")


def _dates(typed_columns: Sequence[TypedColumn]) -> Iterator[EventTime]:
    for typed in typed_columns:
        if typed.type == "date" and typed.values is not None:
            yield EventTime(
                (typed.cells.name,), np.where(np.isinf(typed.values), np.nan, typed.values)
            )


def _from_parts(columns: Sequence[pl.Series]) -> Iterator[EventTime]:
    """Parts of one date are named alike: `Yr Sold` and `Mo Sold`."""
    parts: dict[frozenset[str], dict[frozenset[str], pl.Series]] = {}
    for cells in columns:
        words = set(words_of(cells.name))
        # In this order, since `day of month` is a day.
        if unit := next((unit for unit in (DAYS, MONTHS, YEARS) if unit & words), None):
            stem = frozenset(words - DAYS - MONTHS - YEARS - {"of"})
            parts.setdefault(stem, {}).setdefault(unit, cells)
    for named in parts.values():
        if YEARS not in named or MONTHS not in named:
            continue
        years, months = _whole(named[YEARS], *_YEAR_RANGE), _whole(named[MONTHS], 1, 12)
        since_1970 = (years - 1970) * 12 + months - 1
        days = np.nan_to_num(since_1970).astype("datetime64[M]").astype("datetime64[D]")
        values = np.where(np.isnan(since_1970), np.nan, days.astype(np.int64))
        names: tuple[str, ...] = (named[YEARS].name, named[MONTHS].name)
        if DAYS in named and _is_mostly_present(day := _whole(named[DAYS], 1, 31)):
            values, names = values + day - 1, (*names, named[DAYS].name)
        yield EventTime(names, values)


def _whole(cells: pl.Series, least: int, most: int) -> Array:
    """NaN for a cell that is no whole number in this range, and no month's name."""
    texts, places = distinct(cells)
    numbers = {str(number): number for number in range(least, most + 1)}
    if most == len(_MONTH_NAMES):
        numbers |= {name: number for number, name in enumerate(_MONTH_NAMES, 1)}
    keys = (text.strip().lstrip("0").lower() for text in texts)
    return np.array([numbers.get(k[:3] if k.isalpha() else k, np.nan) for k in keys], float)[places]


def _may_be_events(time: EventTime) -> bool:
    words = {word for name in time.names for word in words_of(name)}
    if words & OTHER_DATES or not _is_mostly_present(time.values):
        return False
    early, late = np.nanquantile(time.values[:: 1 + len(time.values) // 10_000], [0.02, 0.98])
    is_doubtful = words & ORIGINS or late - early >= _LONGEST_UNORDERED_DAYS
    return not is_doubtful or _is_in_order(time)


def _is_mostly_present(values: Array) -> bool:
    return bool(np.isfinite(values).mean() >= _LEAST_PRESENT)


def _is_in_order(time: EventTime) -> bool:
    """Either way, and even if the order starts again for each shop or subject."""
    steps = np.diff(time.values)
    forward, back = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(max(forward, back) > _IN_ORDER * (forward + back))
