"""How good predictions are. `scores` is always a predictor's `[rows, outputs]`."""

import math

import numpy as np
from msgspec import Struct

from milliner_models.engines.engine import decide
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification, Regression, Target
from milliner_models.spec.step import Step, StepFunction
from milliner_training.core.examples import Examples
from milliner_training.core.options import MetricName
from milliner_training.core.ranking import auc_terms, average_precision_terms, f1_terms

_SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)
_Z_95 = 1.959964
# Student's t for 1 to 4 degrees of freedom, which are too few for its series.
_T_95 = (12.7062, 4.3027, 3.1824, 2.7764)
_VALUES_AT_ONCE = 1 << 22
_INITIALS = {"rmse", "mae", "auc", "f1"}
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


def metric_losses(
    scores: Array, examples: Examples, output: Target, metric: MetricName | None
) -> Array:
    """A term for each row, whose mean is lower for a better model: J, MAE, 1 - AUC or 1 - F1."""
    if metric == "mae":
        return np.asarray(np.abs(scores[:, 0] - examples.y))
    if metric == "f1":
        return 1 - _f1_terms(scores, examples, output)
    if metric == "auc":
        if examples.y.min() == examples.y.max():  # nothing to rank
            return np.full(len(examples), 0.5)
        return 1 - auc_terms(scores[:, 1], examples.y == 1)
    return row_losses(scores, examples)


def positive_class(output: Classification, y: Array) -> int:
    """Of two classes: the one that the model names, or else the rarer."""
    return int(2 * np.count_nonzero(y) <= len(y)) if output.positive is None else output.positive


def guess(train: Examples, rows: int) -> Array:
    """The average target, with half an example added to each class so that none is ruled out."""
    if train.task == "classification":
        totals = np.bincount(train.y, minlength=train.outputs)
    else:
        totals = train.y.reshape(len(train), -1).sum(axis=0, dtype=np.float64)
    answers = {"regression": 0, "multilabel": 2, "classification": train.outputs}[train.task]
    average = (totals + 0.5 * bool(answers)) / (len(train) + answers / 2)
    return np.broadcast_to(average, (rows, len(average)))


def score(
    scores: Array, examples: Examples, output: Target, metric: MetricName | None = None
) -> Scores:
    """F1 is among the metrics only where it is the chosen one."""
    groups = examples.groups
    loss = _at_least_zero(mean_with_interval(row_losses(scores, examples), groups))
    predicted = decide(scores, output).prediction
    if isinstance(output, Regression):
        rmse = Estimate(*(math.sqrt(2 * bound) for bound in (loss.value, loss.low, loss.high)))
        mae = _at_least_zero(mean_with_interval(np.abs(predicted - examples.y), groups))
        metrics = {"rmse": rmse, "mae": mae}
    elif isinstance(output, Classification):
        metrics = {"accuracy": _fraction(predicted == examples.y, groups), "log_loss": loss}
        if output.width == 2 and examples.y.min() < examples.y.max():
            positive = positive_class(output, examples.y)
            for name, terms in (("auc", auc_terms), ("average_precision", average_precision_terms)):
                metrics[name] = _fraction(
                    terms(scores[:, positive], examples.y == positive), groups
                )
        if output.positive is not None:
            flagged, actual = predicted == output.positive, examples.y == output.positive
            for name, among, hit in (("precision", flagged, actual), ("recall", actual, flagged)):
                if among.any():
                    their_groups = None if groups is None else groups[among]
                    metrics[name] = _fraction(hit[among], their_groups)
    else:
        right = (predicted == examples.y).mean(axis=1)
        metrics = {"label_accuracy": _fraction(right, groups), "log_loss": loss}
    if metric == "f1":
        metrics["f1"] = _fraction(_f1_terms(scores, examples, output), groups)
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


def _fraction(terms: Array, groups: Array | None) -> Estimate:
    """A mean that lies from 0 to 1. Wilson's interval keeps a width at 0% and 100%.

    Groups widen it, and so do terms that vary more than zeros and ones can, as `ranking`'s may.
    """
    p, z2_by_n = min(max(float(terms.mean()), 0.0), 1.0), _Z_95**2 / len(terms)
    centre = (p + z2_by_n / 2) / (1 + z2_by_n)
    margin = math.sqrt(p * (1 - p) * z2_by_n + z2_by_n**2 / 4) / (1 + z2_by_n)
    low, high = centre - margin, centre + margin
    if groups is not None or terms.min() < 0 or terms.max() > 1:
        spread = mean_with_interval(terms.astype(np.float64), groups)
        low, high = min(low, spread.low), max(high, spread.high)
    return Estimate(p, max(0.0, min(low, p)), min(1.0, max(high, p)))


def _f1_terms(scores: Array, examples: Examples, output: Target) -> Array:
    """The positive class's F1 where there are two, or else the mean over classes or labels."""
    predicted = decide(scores, output).prediction
    if not isinstance(output, Classification):
        return f1_terms(predicted.astype(bool), examples.y.astype(bool))
    classes = [positive_class(output, examples.y)] if output.width == 2 else range(output.width)
    return f1_terms(np.equal.outer(predicted, classes), np.equal.outer(examples.y, classes))


def _at_least_zero(estimate: Estimate) -> Estimate:
    return Estimate(estimate.value, max(estimate.low, 0.0), estimate.high)


def _shown(name: str, estimate: Estimate, rows: int) -> str:
    style = ".1%" if name in _PERCENTAGES else ",.0f" if estimate.value >= 1000 else ".4g"
    title = name.upper() if name in _INITIALS else name.replace("_", " ")
    # One row shows no spread, and a width of nothing would pass for certainty.
    interval = f"{estimate.low:{style}} to {estimate.high:{style}}"
    return f"{title} {estimate.value:{style}} ({interval if rows > 1 else 'no interval'})"
