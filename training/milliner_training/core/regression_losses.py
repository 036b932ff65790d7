"""What a regression can learn beside the mean by least squares, and each one's loss at a row."""

from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.steps.rescaling import Exponential
from milliner_training.core.examples import Examples

LossName: TypeAlias = Literal["squared_error", "absolute_error", "quantile", "poisson"]
QuantileLevel: TypeAlias = Annotated[float, Meta(gt=0, lt=1)]

MEDIAN = 0.5

# A model of counts never predicts more than this many times the greatest that it saw.
_HEADROOM = 10


def level_of(loss: LossName, quantile: float | None) -> float | None:
    """The quantile that a learner with these settings learns, or None if it learns the mean."""
    if loss == "quantile":
        return MEDIAN if quantile is None else quantile
    if quantile is not None:
        raise InvalidInput(f"The setting 'quantile' needs loss=quantile, not loss={loss}.")
    return MEDIAN if loss == "absolute_error" else None


def pinball(errors: Array, level: float) -> Array:
    """The quantile loss, where an error is the prediction less the target."""
    return np.asarray(np.maximum((1 - level) * errors, -level * errors))


def poisson_deviance(means: Array, y: Array) -> Array:
    """The means must be above 0."""
    return np.asarray(2 * (means - y + y * np.log(np.where(y > 0, y / means, 1))))


def weighted_quantile(values: Array, level: float, weights: Array | None) -> float:
    if weights is None or weights.min() == weights.max():
        return float(np.quantile(values, level, method="inverted_cdf"))
    order = np.argsort(values)
    reached = np.cumsum(weights[order], dtype=np.float64)
    return float(values[order[np.searchsorted(reached, level * reached[-1])]])


def count_link(examples: Examples, weights: Array | None) -> Exponential:
    """The way back from what Poisson loss learns, which is the logarithm of `y / scale`."""
    if (lowest := examples.y.min()) < 0:
        raise InvalidInput(f"Poisson loss needs a target of 0 or more, and one is {lowest:g}.")
    # A fold may hold nothing but zeros.
    mean = float(np.average(examples.y, weights=weights)) or 1 / (1 + len(examples))
    return Exponential(mean, 0.0, float(np.log(_HEADROOM * max(examples.y.max() / mean, 1))))
