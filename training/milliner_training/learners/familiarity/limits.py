"""Where a measure's limit goes, so that few of a model's own inputs will pass it."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array

# With fewer values than this expected over a limit, it is placed by their spread.
_ENOUGH_OVER = 4
_CAUTION = 0.6
# Blank examples are taken for accidents unless there are this many, and this share.
_FEWEST_BLANKS, _BLANK_SHARE = 3, 0.01
_BLANK_MARGIN_DECIBELS = 6.0
# Of a model's own inputs, the share that all its tests together should flag.
RATE = 0.02


class Bounds(NamedTuple):
    usual: float
    limit: float

    def at_least(self, limit: float) -> "Bounds":
        return self._replace(limit=max(self.limit, limit))


def bounds_for(values: Array, rate: float) -> Bounds:
    """A new value is over the limit with at most about this chance.

    Too few values have no such quantile. They get Student's prediction bound, which allows for
    how little they say of their spread, at a lower rate in case they are not quite normal.
    """
    limit, count = upper_quantile(values, rate), len(values)
    if (count + 1) * rate < _ENOUGH_OVER and count > 1:
        reach = _student_quantile(1 - _CAUTION * rate, count - 1) * math.sqrt(1 + 1 / count)
        # One odd example must not lift the limit by itself.
        limit = max(
            upper_quantile(values, 2 * rate), float(values.mean() + reach * values.std(ddof=1))
        )
    return Bounds(float(np.median(values)), limit)


def upper_quantile(values: Array, rate: float) -> float:
    """The conformal one, or the greatest value if there are too few for that."""
    return float(np.sort(values)[-max(math.floor((len(values) + 1) * rate), 1)])


def _student_quantile(share: float, freedom: int) -> float:
    """By the Cornish-Fisher expansion, which is within 2% from four degrees of freedom."""
    z = NormalDist().inv_cdf(share)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)


def blankness_bounds(decibels: Array, least: float, blank: float) -> Bounds:
    """Well past nearly every example, and never under `least`. Over `blank`, one holds nothing."""
    is_blank = decibels > blank
    if is_blank.sum() < min(max(_FEWEST_BLANKS, 2 * _BLANK_SHARE * len(decibels)), len(decibels)):
        decibels = decibels[~is_blank]
    furthest = float(np.quantile(decibels, 1 - _BLANK_SHARE, method="higher"))
    return Bounds(float(np.median(decibels)), furthest + _BLANK_MARGIN_DECIBELS).at_least(least)
