"""How good predictions are. `scores` is always a predictor's `[rows, outputs]`."""

import math

import numpy as np
from msgspec import Struct

from milliner_models.engines.engine import decide
from milliner_models.engines.window_pooling import recording_scores
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification, Regression, Target
from milliner_models.spec.step import Step, StepFunction
from milliner_training.core.examples import Examples
from milliner_training.core.options import MetricName
from milliner_training.core.ranking import auc_terms, average_precision_terms, f1_terms
from milliner_training.core.splits import periods_of

_SMALLEST_PROBABILITY = float(np.finfo(np.float64).eps)
_Z_95 = 1.959964
# Student's t for 1 to 4 degrees of freedom, which are too few for its series.
_T_95 = (12.7062, 4.3027, 3.1824, 2.7764)
# Dated rows are cut into this many periods, to see how much a score moves from one to the next.
_PERIODS, _FEWEST_PERIODS = 6, 3
_VALUES_AT_ONCE = 1 << 22
INITIALS = {"rmse", "mae", "auc", "f1"}
PERCENTAGES = {"accuracy", "label_accuracy", "precision", "recall"}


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
    return predict_in_chunks(predictor.compile(threads), X, threads)


def predict_examples(predictor: Step, examples: Examples, threads: int = 1) -> Array:
    """As a server would answer them, which hears a long recording throughout."""
    run = predictor.compile(threads)
    scores = predict_in_chunks(run, examples.X, threads)
    for row, recording in enumerate(() if examples.recordings is None else examples.recordings):
        if recording:
            heard = recording.samples, recording.layout, examples.X.shape[1]
            scores[row] = recording_scores(run, *heard, examples.task == "multilabel")
    return scores


def predict_in_chunks(run: StepFunction, X: Array, threads: int = 1) -> Array:
    """A few rows at a time, since all the pictures as floats might not fit in memory."""
    chunk = max(threads, _VALUES_AT_ONCE // math.prod(X.shape[1:]) // (1 if X.ndim == 2 else 32))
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
        terms = np.abs(scores[:, 0] - examples.y)
    elif metric == "f1":
        terms = 1 - _f1_terms(scores, examples, output)
    elif metric != "auc":
        terms = row_losses(scores, examples)
    elif examples.y.min() == examples.y.max():  # nothing to rank
        terms = np.full(len(examples), 0.5)
    else:
        terms = 1 - auc_terms(scores[:, 1], examples.y == 1, examples.relative_weights)
    return _as_unweighted(terms, examples.weights)


def _as_unweighted(terms: Array, weights: Array | None) -> Array:
    """Terms whose plain mean and spread are those of the weighted mean."""
    if weights is None:
        return terms
    mean = np.average(terms, weights=weights)
    return np.asarray(mean + (terms - mean) * (weights / weights.mean(dtype=float)))


def positive_class(output: Classification, y: Array) -> int:
    """Of two classes: the one that the model names, or else the rarer."""
    return int(2 * np.count_nonzero(y) <= len(y)) if output.positive is None else output.positive


def guess(train: Examples, rows: int) -> Array:
    """The average target, with half an example added to each class so that none is ruled out."""
    weights = np.broadcast_to(train.relative_weights, len(train))
    if train.task == "classification":
        totals = np.bincount(train.y, weights, minlength=train.outputs)
    else:
        totals = weights @ train.y.reshape(len(train), -1)
    answers = {"regression": 0, "multilabel": 2, "classification": train.outputs}[train.task]
    average = (totals + 0.5 * bool(answers)) / (len(train) + answers / 2)
    return np.broadcast_to(average, (rows, len(average)))


def score(
    scores: Array, examples: Examples, output: Target, metric: MetricName | None = None
) -> Scores:
    """F1 is among the metrics only where it is the chosen one."""
    groups, times, weights = examples.groups, examples.times, examples.weights

    def mean_of(terms: Array, among: Array | slice = slice(None)) -> Estimate:
        terms = _as_unweighted(terms[among], None if weights is None else weights[among])
        mean = mean_with_interval(terms, None if groups is None else groups[among])
        return mean if times is None else _for_next_period(mean, terms, times[among])

    def fraction(terms: Array, among: Array | slice = slice(None)) -> Estimate:
        # For zeros and ones that are independent, Wilson's interval is the better one.
        is_even = groups is None and times is None and weights is None
        if is_even and 0 <= terms.min() <= terms.max() <= 1:
            return as_fraction(float(terms[among].mean()), len(terms[among]), None)
        mean = mean_of(terms.astype(np.float64), among)
        return as_fraction(mean.value, len(terms[among]), mean)

    def size(errors: Array) -> Estimate:
        mean = mean_of(errors)
        if times is None or not mean.value:
            return Estimate(mean.value, max(mean.low, 0.0), mean.high)
        # From one period to the next, errors grow and shrink by factors.
        factor = math.exp(mean.high / mean.value - 1)
        return Estimate(mean.value, mean.value / factor, mean.value * factor)

    loss = size(row_losses(scores, examples))
    predicted = decide(scores, output).prediction
    if isinstance(output, Regression):
        rmse = Estimate(*(math.sqrt(2 * bound) for bound in (loss.value, loss.low, loss.high)))
        metrics = {"rmse": rmse, "mae": size(np.abs(predicted - examples.y))}
    elif isinstance(output, Classification):
        metrics = {"accuracy": fraction(predicted == examples.y), "log_loss": loss}
        if output.width == 2 and examples.y.min() < examples.y.max():
            positive = positive_class(output, examples.y)
            for name, terms in (("auc", auc_terms), ("average_precision", average_precision_terms)):
                ranked = scores[:, positive], examples.y == positive, examples.relative_weights
                metrics[name] = fraction(terms(*ranked))
        if output.positive is not None:
            flagged, actual = predicted == output.positive, examples.y == output.positive
            for name, among, hit in (("precision", flagged, actual), ("recall", actual, flagged)):
                if among.any():
                    metrics[name] = fraction(hit, among)
    else:
        right = (predicted == examples.y).mean(axis=1)
        metrics = {"label_accuracy": fraction(right), "log_loss": loss}
    if metric == "f1":
        metrics["f1"] = fraction(_f1_terms(scores, examples, output))
    return Scores(len(examples), loss, metrics)


def mean_over(values: Array, examples: Examples) -> Estimate:
    """Of a value for each example, by their weights and their groups."""
    return mean_with_interval(_as_unweighted(values, examples.weights), examples.groups)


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


def _for_next_period(mean: Estimate, values: Array, times: Array) -> Estimate:
    """The next period will differ from these as much as they do from each other."""
    starts, period = periods_of(times, _PERIODS)
    if len(starts) < _FEWEST_PERIODS:
        return mean
    means = np.bincount(period, values) / np.bincount(period)
    error = float(means.std(ddof=1)) * math.sqrt(1 + 1 / len(starts))
    margin = max(students_t(len(starts) - 1) * error, mean.high - mean.value)
    return Estimate(mean.value, mean.value - margin, mean.value + margin)


def as_fraction(value: float, rows: int, mean: Estimate | None) -> Estimate:
    """Wilson's interval, which keeps a width at 0% and 100%, widened to hold that of `mean`."""
    p, z2_by_n = min(max(value, 0.0), 1.0), _Z_95**2 / rows
    centre = (p + z2_by_n / 2) / (1 + z2_by_n)
    margin = math.sqrt(p * (1 - p) * z2_by_n + z2_by_n**2 / 4) / (1 + z2_by_n)
    low, high = centre - margin, centre + margin
    if mean is not None:
        low, high = min(low, mean.low), max(high, mean.high)
    return Estimate(p, max(0.0, min(low, p)), min(1.0, max(high, p)))


def _f1_terms(scores: Array, examples: Examples, output: Target) -> Array:
    """The positive class's F1 where there are two, or else the mean over classes or labels."""
    predicted = decide(scores, output).prediction
    if not isinstance(output, Classification):
        return f1_terms(predicted.astype(bool), examples.y.astype(bool), examples.relative_weights)
    classes = [positive_class(output, examples.y)] if output.width == 2 else range(output.width)
    flagged, actual = (np.equal.outer(each, classes) for each in (predicted, examples.y))
    return f1_terms(flagged, actual, examples.relative_weights)


def _shown(name: str, estimate: Estimate, rows: int) -> str:
    style = ".1%" if name in PERCENTAGES else ",.0f" if estimate.value >= 1000 else ".4g"
    title = name.upper() if name in INITIALS else name.replace("_", " ")
    # One row shows no spread, and a width of nothing would pass for certainty.
    interval = f"{estimate.low:{style}} to {estimate.high:{style}}"
    return f"{title} {estimate.value:{style}} ({interval if rows > 1 else 'no interval'})"
