"""The losses that boosting lowers, on raw scores of shape `[outputs, rows]`."""

from dataclasses import dataclass

import numpy as np

from milliner_models.engines.native.links import softmax
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.activations import Logistic, Softmax, sigmoid
from milliner_models.steps.combine import Chain
from milliner_training.core.examples import Examples
from milliner_training.learners.trees.gbdt.gradients import LOGISTIC, SOFTMAX, SQUARED

# The rows that a class with none is taken to have, which keeps its logit finite.
_LEAST_ROWS = 1e-3
_LARGEST_TARGET = 1e15
_LONGEST_STEP = 1000.0
_SEARCH_STEPS = 40
# Errors below this fraction of the mean count alike, lest rows that are right hold the rest back.
_SMALL_ERROR = 0.5


@dataclass(frozen=True)
class Loss:
    """Regression works on `(y - shift) / scale`, which float32 holds well."""

    kind: int
    baseline: Array  # the best constant scores
    shift: float = 0.0
    scale: float = 1.0
    # Absolute error is lowered as squared error, by `weights_for_median`.
    is_absolute: bool = False

    @staticmethod
    def of(examples: Examples, weights: Array, is_absolute: bool = False) -> "Loss":
        if examples.task == "regression":
            centre = float(np.average(examples.y, weights=weights))
            if is_absolute:
                centre = float(np.median(examples.y[weights > 0]))
            scale = float(np.average(np.abs(examples.y - centre), weights=weights))
            return Loss(SQUARED, np.zeros(1), centre, scale or 1.0, is_absolute)
        logits = np.log(np.maximum(np.bincount(examples.y, weights, examples.outputs), _LEAST_ROWS))
        if examples.outputs == 2:
            return Loss(LOGISTIC, logits[1:] - logits[0])
        return Loss(SOFTMAX, logits - logits.max())

    def targets(self, y: Array) -> Array:
        if self.kind == SQUARED:
            y = np.clip((y - self.shift) / self.scale, -_LARGEST_TARGET, _LARGEST_TARGET)
        return y.astype(np.float32)

    def hessian_factor(self) -> float:
        """Every class steps at once, so with few of them each must step less far."""
        classes = len(self.baseline)
        return classes / (classes - 1) if classes > 1 else 1.0

    def predictor(self, trees: Step) -> Step:
        if self.kind == SQUARED:
            return trees
        return Chain([trees, Logistic() if self.kind == LOGISTIC else Softmax()])

    def total(self, scores: Array, y: Array, weights: Array) -> float:
        if self.is_absolute:
            losses = np.abs(scores[0] - y)
        elif self.kind == SQUARED:
            losses = np.square(scores[0] - y, dtype=np.float64) / 2
        elif self.kind == LOGISTIC:
            losses = np.log1p(np.exp(-np.abs(scores[0]))) + np.maximum(scores[0], 0) - y * scores[0]
        else:
            scores = scores - scores.max(axis=0)
            losses = np.log(np.exp(scores).sum(axis=0)) - _at_class(scores, y)
        return float((losses * weights).sum(dtype=np.float64))

    def line_search(self, scores: Array, steps: Array, y: Array, weights: Array) -> float:
        """The γ that minimises the loss of `scores + γ steps`: Newton's method in a bracket."""
        low, high, gamma = 0.0, _LONGEST_STEP, 1.0
        for _ in range(_SEARCH_STEPS):
            parts = self._derivatives_along(scores + np.float32(gamma) * steps, steps, y)
            slope, curvature = (float((part * weights).sum(dtype=np.float64)) for part in parts)
            if abs(slope) <= 1e-4 * gamma * curvature:
                break
            low, high = (low, gamma) if slope > 0 else (gamma, high)
            gamma = gamma - slope / curvature if curvature > 0 else high
            if not low < gamma < high:
                gamma = (low + high) / 2
        return gamma

    def _derivatives_along(self, scores: Array, steps: Array, y: Array) -> tuple[Array, Array]:
        """Each row's first and second derivative in the direction of `steps`."""
        if self.kind == SQUARED:
            return (scores[0] - y) * steps[0], steps[0] ** 2
        if self.kind == LOGISTIC:
            p = sigmoid(scores[0])
            return (p - y) * steps[0], p * (1 - p) * steps[0] ** 2
        p = softmax(np.ascontiguousarray(scores.T)).T
        mean = (p * steps).sum(axis=0)
        return mean - _at_class(steps, y), (p * (steps - mean) ** 2).sum(axis=0)


def weights_for_median(errors: Array, weights: Array) -> Array:
    """Iteratively reweighted least squares: a row counts in inverse proportion to its error."""
    sizes = np.abs(errors)
    least = _SMALL_ERROR * float(sizes @ weights) / float(weights.sum()) + 1e-12
    reweighted = weights / np.maximum(sizes, np.float32(least))
    return np.asarray(reweighted * (weights.sum() / reweighted.sum()))


def _at_class(scores: Array, y: Array) -> Array:
    return np.asarray(scores[y.astype(np.intp), np.arange(len(y))])
