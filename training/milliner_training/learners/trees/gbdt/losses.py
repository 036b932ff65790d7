"""The losses that boosting lowers, on raw scores of shape `[outputs, rows]`."""

from dataclasses import dataclass

import numpy as np

from milliner_models.engines.native.links import softmax
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.activations import Logistic, Softmax, sigmoid
from milliner_models.steps.combine import Chain
from milliner_training.core.examples import Examples
from milliner_training.core.regression_losses import (
    LossName,
    count_link,
    pinball,
    poisson_deviance,
    weighted_quantile,
)
from milliner_training.learners.trees.gbdt.gradients import (
    LOGISTIC,
    POISSON,
    QUANTILE,
    SOFTMAX,
    SQUARED,
)

# The rows that a class with none is taken to have, which keeps its logit finite.
_LEAST_ROWS = 1e-3
_LARGEST_TARGET = 1e15
_LONGEST_STEP = 1000.0
_SEARCH_STEPS = 40
# Newton's step overshoots where a count is far above its mean, so the hessian is taken as double.
_POISSON_DAMPING = 2.0
_LARGEST_EXPONENT = 40


@dataclass(frozen=True)
class Loss:
    """Regression works on `(y - shift) / scale`, which float32 holds well."""

    kind: int
    baseline: Array  # the best constant scores
    shift: float = 0.0
    scale: float = 1.0
    # Absolute error is the quantile loss of the median.
    quantile: float = 0.0
    # From the trees' sum to the answer, where those differ.
    link: Step | None = None

    @staticmethod
    def of(examples: Examples, weights: Array, name: LossName, level: float | None) -> "Loss":
        if examples.task == "regression" and name == "poisson":
            link = count_link(examples, weights)
            return Loss(POISSON, np.zeros(1), scale=link.scale, link=link)
        if examples.task == "regression":
            centre = float(np.average(examples.y, weights=weights))
            if level:
                centre = weighted_quantile(examples.y, level, weights)
            scale = float(np.average(np.abs(examples.y - centre), weights=weights))
            return Loss(
                QUANTILE if level else SQUARED, np.zeros(1), centre, scale or 1.0, level or 0.0
            )
        logits = np.log(np.maximum(np.bincount(examples.y, weights, examples.outputs), _LEAST_ROWS))
        if examples.outputs == 2:
            return Loss(LOGISTIC, logits[1:] - logits[0], link=Logistic())
        return Loss(SOFTMAX, logits - logits.max(), link=Softmax())

    def targets(self, y: Array) -> Array:
        if self.kind not in (LOGISTIC, SOFTMAX):
            y = np.clip((y - self.shift) / self.scale, -_LARGEST_TARGET, _LARGEST_TARGET)
        return y.astype(np.float32)

    @property
    def score_unit(self) -> float:
        """What a score of 1 is worth in the stored trees."""
        return 1.0 if self.link else self.scale

    @property
    def hessian_unit(self) -> float:
        """What a hessian of 1 would be if the target were not scaled."""
        return self.scale if self.kind == POISSON else 1.0

    @property
    def gain_unit(self) -> float:
        """The same for a gain."""
        return max(self.scale * self.scale, 1e-300) if self.kind == SQUARED else self.hessian_unit

    def hessian_factor(self) -> float:
        """Every class steps at once, so with few of them each must step less far."""
        if self.kind == POISSON:
            return _POISSON_DAMPING
        classes = len(self.baseline)
        return classes / (classes - 1) if classes > 1 else 1.0

    def predictor(self, trees: Step) -> Step:
        return Chain([trees, self.link]) if self.link else trees

    def total(self, scores: Array, y: Array, weights: Array) -> float:
        if self.kind == QUANTILE:
            losses = pinball(scores[0] - y, self.quantile)
        elif self.kind == POISSON:
            losses = poisson_deviance(_means(scores), y)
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
        if self.kind == POISSON:
            return (_means(scores) - y) * steps[0], _means(scores) * steps[0] ** 2
        if self.kind == LOGISTIC:
            p = sigmoid(scores[0])
            return (p - y) * steps[0], p * (1 - p) * steps[0] ** 2
        p = softmax(np.ascontiguousarray(scores.T)).T
        mean = (p * steps).sum(axis=0)
        return mean - _at_class(steps, y), (p * (steps - mean) ** 2).sum(axis=0)


def _means(scores: Array) -> Array:
    return np.asarray(np.exp(scores[0].clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT), dtype=float))


def _at_class(scores: Array, y: Array) -> Array:
    return np.asarray(scores[y.astype(np.intp), np.arange(len(y))])
