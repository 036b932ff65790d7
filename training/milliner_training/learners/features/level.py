"""The target's level through time, as a feature: as it was on past dates, and forecast beyond.

A learner cannot tell what a date that it never saw will be like, but it has seen other dates of
the same level. So it is given the level in place of the date.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Chain, Concat
from milliner_models.steps.dense import Dense
from milliner_models.steps.features import Select
from milliner_models.steps.lookup import Lookup
from milliner_training.core.examples import Examples
from milliner_training.core.sampling import sample
from milliner_training.learners.features.blocks import FeatureBlock
from milliner_training.learners.features.crosses import Axis, as_axes
from milliner_training.learners.features.forecast import YEAR, forecast, history_of

_MOST_VALUES, _LEAST_SAMPLED_ROWS = 2_000_000, 5000
# The forecast reaches this many times the history's length ahead, and then stays.
_REACH = 3
_CELLS = 3000
_DAYS_IN_A_MONTH = 31


def level(examples: Examples, columns: Sequence[int], hidden: Collection[int]) -> FeatureBlock:
    """`columns` give `examples.times`, in days: a date does, or a year, a month and a day."""
    examples = sample(examples, max(_MOST_VALUES // examples.X.shape[1], _LEAST_SAMPLED_ROWS))
    assert examples.times is not None
    parts = examples.X[:, columns].astype(np.float64)
    known = ~np.isnan(parts).any(axis=1)
    if not known.any():
        parts, known = np.zeros_like(parts), ~known
    parts, times = parts[known], examples.times[known]
    centre = parts.mean(axis=0)
    days_a_unit = np.linalg.lstsq(parts - centre, times - times.mean())[0]

    ahead = _REACH * (float(np.ptp(times)) or 1)
    axes = [_axis(*each, ahead) for each in zip(columns, parts.T, days_a_unit, strict=True)]
    _, lows, scales, sizes = np.array(axes).T
    cells = np.indices([axis.size for axis in axes]).reshape(len(axes), -1).T
    moments = (lows + (cells + 0.5) / scales - centre) @ days_a_unit + times.mean()
    # A cell's middle may lie this far from the moments that it holds.
    slack = float(np.abs(days_a_unit / scales).min()) / 2
    history = history_of(examples, hidden)
    periods = np.searchsorted(history.starts[1:] - slack, moments, "right")
    is_past = moments[:, None] <= times.max() + slack
    table = np.where(is_past, history.levels[periods], forecast(history, moments))

    strides = np.cumprod([1.0, *sizes[:0:-1] + 1])[::-1, None].copy()
    keys = (cells @ strides)[:, 0].astype(np.int64)
    step = Lookup(as_axes(axes), strides, np.zeros(1), keys, table.astype(np.float32))
    return FeatureBlock(step, [tuple(columns)] * table.shape[1])


def _axis(column: int, values: Array, days_a_unit: float, ahead: float) -> Axis:
    low, high = float(values.min()), float(values.max())
    if days_a_unit > YEAR / 2:
        return Axis(column, low - 0.5, 1, int(high - low + ahead / YEAR) + 2)
    if low >= 1 and high <= _DAYS_IN_A_MONTH and not (values % 1).any():  # a month or a day
        return Axis(column, 0.5, 1, _DAYS_IN_A_MONTH)
    if low == high:
        return Axis(column, low, 1, 1)
    return Axis(column, low, _CELLS / (high - low + ahead), _CELLS)


class LevelOffset(NamedTuple):
    """An amount is learned as its distance from the level, which is a table's last column.

    A fit that stops early then falls back on the level, and not on the mean of all time.
    """

    column: int
    scale: np.float32

    @staticmethod
    def of(examples: Examples) -> "LevelOffset":
        return LevelOffset(examples.X.shape[1] - 1, np.float32(examples.y.std()))

    def subtracted(self, examples: Examples) -> Examples:
        return replace(examples, y=examples.y - examples.X[:, self.column] * np.float64(self.scale))

    def added_to(self, predictor: Step) -> Step:
        both = Concat([predictor, Select(np.array([self.column], np.int32))])
        weights = np.array([[1], [self.scale]], np.float32)
        return Chain([both, Dense(weights, np.zeros(1, np.float32))])
