"""The measurements that several checks share."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples

# How often one check may object by chance, over all the classes or columns that it tries.
_FALSE_ALARMS = 0.005
# Dated rows are judged in this many stretches of time.
PERIODS = 8


class Correlation(NamedTuple):
    """With its standard error, and the number of rows that bear on it."""

    value: Array
    error: Array
    rows: Array


def critical_z(tests: int = 1, false_alarms: float = _FALSE_ALARMS) -> float:
    """The standard errors past which one of this many differences is no accident."""
    return NormalDist().inv_cdf(1 - false_alarms / max(tests, 1))


def falls_measurably(old: float, old_rows: float, new: float, new_rows: float, z: float) -> bool:
    """Of two fractions, each from its own rows."""
    pooled = (old * old_rows + new * new_rows) / (old_rows + new_rows)
    return old - new > z * math.sqrt(max(pooled * (1 - pooled), 0) * (1 / old_rows + 1 / new_rows))


def correlations(scores: Array, examples: Examples) -> Correlation:
    """For each output, how the answers follow the labels.

    Unlike a loss, it does not mind a model that is too sure, or a level that has drifted.
    """
    actual = examples.y_as_outputs
    x, y = _standardised(scores), _standardised(actual)
    products = x * y
    value = products.mean(axis=0)
    influence = products - value * (x**2 + y**2) / 2
    # The first misses the chance of a rare class's rows all going one way.
    spread = np.maximum(influence.std(axis=0), 1 - value**2)
    rows = np.count_nonzero(actual, axis=0)
    if examples.task != "regression":
        rows = np.minimum(rows, len(examples) - rows)
    return Correlation(value, spread / math.sqrt(len(examples)), rows)


def overall_correlation(scores: Array, examples: Examples) -> tuple[float, float]:
    """Over all the outputs together, and its standard error where there is none."""
    actual = examples.y_as_outputs
    x, y = scores - scores.mean(axis=0, dtype=np.float64), actual - actual.mean(axis=0)
    size = math.sqrt(float(np.square(x).sum()) * float(np.square(y).sum()))
    if not size:
        return 0.0, 1 / math.sqrt(len(examples))
    # The spread over all the ways to shuffle the labels.
    variance = float(((x.T @ x) * (y.T @ y)).sum()) / max(len(examples) - 1, 1)
    return float((x * y).sum()) / size, math.sqrt(max(variance, 0)) / size


def _standardised(values: Array) -> Array:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return np.asarray(centred / np.maximum(centred.std(axis=0), 1e-30))
