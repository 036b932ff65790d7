"""How good predictions are. `scores` is always a predictor's `[rows, outputs]`."""

import math

import numpy as np
from msgspec import Struct

from milliner_models.engines.engine import decide
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification, Regression, Target
from milliner_models.spec.step import Step, StepFunction
from milliner_training.core.examples import Examples

_SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)
_Z_95 = 1.959964
# Student's t for 1 to 4 degrees of freedom, which are too few for its series.
_T_95 = (12.7062, 4.3027, 3.1824, 2.7764)
_VALUES_AT_ONCE = 1 << 22
_PERCENTAGES = {"accuracy", "label_accuracy", "precision", "recall"}


class Estimate(Struct, frozen=True):
    """A measured value with its 95% interval."""

    value: float
    low: float
    high: float


class Scores(Struct, frozen=True):
    """`cost` is J: the log loss, or half the mean squared error."""

    rows: int
    cost: Estimate
    metrics: dict[str, Estimate]

    def __str__(self) -> str:
        return ", ".join(_shown(name, metric, self.rows) for name, metric in self.metrics.items())


def predict_scores(predictor: Step, X: Array, threads: int = 1) -> Array:
    """The predictor's `[rows, outputs]` for `X`, from the native engine."""
    return predict_in_chunks(predictor.compile(threads), X)


def predict_in_chunks(run: StepFunction, X: Array) -> Array:
    """A few rows at a time, since all the pictures as floats might not fit in memory."""
    chunk = max(1, _VALUES_AT_ONCE // math.prod(X.shape[1:]) // (1 if X.ndim == 2 else 32))
    return np.concatenate([run(X[start : start + chunk]) for start in range(0, len(X), chunk)])


def row_losses(scores: Array, examples: Examples) -> Array:
    if examples.task == "regression":
        return np.asarray((scores[:, 0] - examples.y) ** 2 / 2)
    right = likelihoods(scores, examples)
    return np.asarray(-np.log(np.maximum(right, _SMALLEST_PROBABILITY, dtype=np.float64)).mean(1))


def likelihoods(scores: Array, examples: Examples) -> Array:
    """The probability given to the right answer: one column for classes, or one for each label."""
    if examples.task == "classification":
        return np.asarray(scores[np.arange(len(examples)), examples.y, None])
    return np.where(examples.y, scores, 1 - scores)


def cost(scores: Array, examples: Examples) -> float:
    return float(np.average(row_losses(scores, examples), weights=examples.weights))


def score(scores: Array, examples: Examples, output: Target) -> Scores:
    groups = examples.groups
    loss = _at_least_zero(mean_with_interval(row_losses(scores, examples), groups))
    predicted = decide(scores, output).prediction
    if isinstance(output, Regression):
        rmse = Estimate(*(math.sqrt(2 * bound) for bound in (loss.value, loss.low, loss.high)))
        mae = _at_least_zero(mean_with_interval(np.abs(predicted - examples.y), groups))
        metrics = {"rmse": rmse, "mae": mae}
    elif isinstance(output, Classification):
        metrics = {"accuracy": _proportion(predicted == examples.y, groups), "log_loss": loss}
        if output.positive is not None:
            flagged, actual = predicted == output.positive, examples.y == output.positive
            for name, among, hit in (("precision", flagged, actual), ("recall", actual, flagged)):
                if among.any():
                    their_groups = None if groups is None else groups[among]
                    metrics[name] = _proportion(hit[among], their_groups)
    else:
        right = (predicted == examples.y).mean(axis=1)
        metrics = {"label_accuracy": _proportion(right, groups), "log_loss": loss}
    return Scores(len(examples), loss, metrics)


def mean_with_interval(values: Array, groups: Array | None = None) -> Estimate:
    """Rows of one group are not independent, so the interval counts groups where there are any."""
    mean = float(values.mean())
    deviations: Array = values - mean
    if groups is not None and (groups != groups[0]).any():
        deviations = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
    freedom = max(len(deviations) - 1, 1)
    error = math.sqrt(float((deviations**2).sum()) * len(deviations) / freedom) / len(values)
    margin = students_t(freedom) * error
    return Estimate(mean, mean - margin, mean + margin)


def students_t(freedom: int) -> float:
    """The standard errors in half a 95% interval. SciPy has it too, but is slow to import."""
    if freedom <= len(_T_95):
        return _T_95[freedom - 1]
    # The Cornish-Fisher series about the normal distribution.
    return _Z_95 + 2.37227 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3 + 1.59 / freedom**4


def _proportion(hits: Array, groups: Array | None) -> Estimate:
    """Wilson's interval, which keeps a width at 0% and 100%, widened for groups."""
    p, z2_by_n = float(hits.mean()), _Z_95**2 / len(hits)
    centre = (p + z2_by_n / 2) / (1 + z2_by_n)
    margin = math.sqrt(p * (1 - p) * z2_by_n + z2_by_n**2 / 4) / (1 + z2_by_n)
    low, high = centre - margin, centre + margin
    if groups is not None:
        grouped = mean_with_interval(hits.astype(np.float64), groups)
        low, high = min(low, grouped.low), max(high, grouped.high)
    return Estimate(p, max(0.0, min(low, p)), min(1.0, max(high, p)))


def _at_least_zero(estimate: Estimate) -> Estimate:
    return Estimate(estimate.value, max(estimate.low, 0.0), estimate.high)


def _shown(name: str, estimate: Estimate, rows: int) -> str:
    style = ".1%" if name in _PERCENTAGES else ",.0f" if estimate.value >= 1000 else ".4g"
    title = name.upper() if name in ("rmse", "mae") else name.replace("_", " ")
    # One row shows no spread, and a width of nothing would pass for certainty.
    interval = f"{estimate.low:{style}} to {estimate.high:{style}}"
    return f"{title} {estimate.value:{style}} ({interval if rows > 1 else 'no interval'})"
