"""The features that every learner gets of a table: its columns, and what its dates say."""

from typing import NamedTuple

import numpy as np

from milliner_models.spec.schema import TableInput
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.sampling import sample
from milliner_training.learners.features import blocks
from milliner_training.learners.features.blocks import Date, FeatureBlock, Pair
from milliner_training.learners.features.forecast import YEAR
from milliner_training.learners.features.level import level

# With a history this long, learners can tell a trend from the seasons by themselves.
_LONG_HISTORY = 2 * YEAR
# In a shorter history than this, the day of the month is only another name for the date.
_SEVERAL_MONTHS = 120
# A column that is correlated with the time this closely moves with it, as a delivery date does.
_MOVES_WITH_TIME = 0.98
_CORRELATED_ROWS = 5000


class BaseFeatures(NamedTuple):
    hidden: tuple[int, ...] = ()
    # These get every calendar part.
    dates: tuple[Date, ...] = ()
    # These get only the `short_parts`, which recur within the history.
    recent_dates: tuple[Date, ...] = ()
    short_parts: tuple[str, ...] = ()
    # The columns that give the time, for the target's level.
    time_columns: tuple[int, ...] = ()
    # The days from one date to another.
    intervals: tuple[Pair, ...] = ()

    @property
    def is_plain(self) -> bool:
        return not any(self)

    def blocks(self, examples: Examples) -> list[FeatureBlock]:
        found = [*blocks.passthrough(examples, self.hidden), *blocks.paired(self.intervals)]
        if self.dates:
            found.append(blocks.calendar(self.dates))
        if self.recent_dates:
            found.append(blocks.calendar(self.recent_dates, self.short_parts))
        if self.time_columns:
            found.append(level(examples, self.time_columns, self.hidden))
        return found


def base_features(dataset: Dataset) -> BaseFeatures:
    """Where splits look forward, the model will be asked about dates that it has not seen."""
    table, times, time = dataset.input, dataset.examples.times, dataset.time
    assert isinstance(table, TableInput)
    dates = dates_of(table)
    if times is None or time is None or not time.is_date:
        return BaseFeatures(dataset.hidden, dates)

    named = [place for place, column in enumerate(table.columns) if column.name in time.names]
    events = [date.column for date in dates if date.column in named]
    intervals = tuple(
        Pair("difference", event, date.column)
        for event in events
        for date in dates
        if date.column != event
    )
    first, last = np.quantile(times, [0.01, 0.99])
    if last - first >= _LONG_HISTORY:
        return BaseFeatures(dataset.hidden, dates, intervals=intervals)

    # A month that is a category, or stands alone, is left to the learner.
    gives_time = events or (len(named) > 1 and not any(table.levels[place] for place in named))
    time_columns = tuple(named) if gives_time else ()
    if not time_columns:
        return BaseFeatures(dataset.hidden, dates)
    moving = {*time_columns, *_moving_with_time(dataset.examples)}
    return BaseFeatures(
        hidden=tuple(sorted({*dataset.hidden, *moving})),
        dates=tuple(date for date in dates if date.column not in moving),
        recent_dates=tuple(date for date in dates if date.column in moving),
        short_parts=("weekday", "hour", *(["day"] if last - first >= _SEVERAL_MONTHS else [])),
        time_columns=time_columns,
        intervals=intervals,
    )


def dates_of(table: TableInput) -> tuple[Date, ...]:
    dates = ((place, column) for place, column in enumerate(table.columns) if column.type == "date")
    return tuple(Date(place, column.offset) for place, column in dates)


def _moving_with_time(examples: Examples) -> list[int]:
    some = sample(examples, _CORRELATED_ROWS)
    assert some.times is not None
    moving = []
    for column in np.flatnonzero(np.equal(some.column_levels, 0)).tolist():
        known = ~np.isnan(some.X[:, column])
        values, times = some.X[known, column], some.times[known]
        varies = known.any() and np.ptp(values) > 0 and np.ptp(times) > 0
        if varies and abs(np.corrcoef(values, times)[0, 1]) > _MOVES_WITH_TIME:
            moving.append(column)
    return moving
