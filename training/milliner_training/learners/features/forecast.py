"""The mean target of each period of a history, and what it will be next."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.core.splits import periods_of
from milliner_training.learners.preprocessing.target_encoding import standardised_targets

YEAR = 365.25

_MOST_TARGETS = 4
_MOST_PERIODS, _FEWEST_ROWS_A_PERIOD = 52, 30
_MOST_SLOPES = 256
# A slope is drawn towards zero as if by this many rows.
_RIDGE = 10
# A history of less than a year is of seasons, unless it ends this much of its range away from
# where it began. Then it has risen or fallen, and stays where it got to.
_TREND = 0.75
# In periods. The first is no smoothing, and the last nearly the plain mean.
_MEMORIES = (0.1, 1, 2, 4, 8, 100)


class History(NamedTuple):
    """Times are in days."""

    starts: Array
    middles: Array
    # `[periods, targets]`, in standard deviations from the mean.
    levels: Array


def history_of(examples: Examples, hidden: Collection[int]) -> History:
    """What the table's numbers explain, but for those `hidden`, is no part of a level.

    A request brings its own temperature, or last week's price, so those need no forecast.
    """
    times = examples.times
    assert times is not None
    count = min(max(len(times) // _FEWEST_ROWS_A_PERIOD, 1), _MOST_PERIODS)
    starts, period = periods_of(times, count)
    rows = np.bincount(period)

    def means(columns: Array) -> Array:
        sums = np.array([np.bincount(period, column) for column in columns])
        return np.asarray(sums.reshape(-1, len(rows)) / rows)

    numbers = sorted(set(np.flatnonzero(np.equal(examples.column_levels, 0)).tolist()) - {*hidden})
    x = _standardised(examples.X.T[numbers[:_MOST_SLOPES]])
    y, x_means = standardised_targets(examples, _MOST_TARGETS), means(x)
    # Slopes are measured within periods, where the level cannot be taken for one.
    x -= x_means[:, period]
    slopes = np.linalg.solve(x @ x.T + _RIDGE * np.eye(len(x)), x @ y.T)
    return History(starts, means(times[None])[0], means(y).T - x_means.T @ slopes)


def forecast(history: History, moments: Array) -> Array:
    """`[moments, targets]`, for moments after the history."""
    middles, levels = history.middles, _smoothed(history.levels)

    def at(times: Array, period: float | None = None) -> Array:
        return np.array([np.interp(times, middles, each, period=period) for each in levels.T]).T

    repeated = middles >= middles[0] + YEAR
    if not repeated.any():
        widest = np.linalg.norm(levels[:, None] - levels, axis=2).max()
        is_trend = np.linalg.norm(levels[-1] - levels[0]) >= _TREND * widest
        return at(moments, None if is_trend else YEAR)
    # As a year before, plus what a year has lately added.
    gains = levels[repeated] - at(middles[repeated] - YEAR)
    gain, years = gains[len(gains) // 2 :].mean(axis=0), np.ceil((moments - middles[-1]) / YEAR)
    return np.asarray(at(moments - years * YEAR) + years[:, None] * gain)


def _standardised(columns: Array) -> Array:
    """A gap counts as the mean, and a wild value as a large one."""
    known = ~np.isnan(columns)
    counts = np.maximum(known.sum(axis=1, keepdims=True), 1)
    values = np.where(known, columns, 0).astype(np.float64)
    values = known * (values - values.sum(axis=1, keepdims=True) / counts)
    spreads = values.std(axis=1, keepdims=True)
    return np.asarray((values / np.where(spreads > 0, spreads, 1)).clip(-4, 4))


def _smoothed(levels: Array) -> Array:
    """With the memory that would best have forecast each period from those before it."""
    behind = np.subtract.outer(np.arange(len(levels)), np.arange(len(levels)))

    def means(memory: float, usable: Array) -> Array:
        weights = usable * np.exp(-np.abs(behind) / memory)
        return np.asarray(weights @ levels / np.maximum(weights.sum(axis=1)[:, None], 1e-300))

    best = min(_MEMORIES, key=lambda memory: ((means(memory, behind > 0) - levels) ** 2).sum())
    return means(best, np.ones_like(behind))
