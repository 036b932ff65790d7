"""Weighing several models' out-of-fold scores into one logit for each output."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.learners.linear.lbfgs import Iterate, minimise
from milliner_training.nn.objective import Objective
from milliner_training.nn.training_data import as_floats

# Priors, as standard deviations. They keep the weights finite where the scores make no mistake,
# and sensible where there are hardly any rows. A model's weight is expected to be near its share.
_MODEL_SPREAD, _CONSTANT_SPREAD, _BIAS_SPREAD = 1.0, 3.0, 0.3
_MOST_STEPS = 50
_NEGLIGIBLE_NATS = 0.02
_LEAST_VARIANCE = 1e-9


class Calibration(NamedTuple):
    """The logits are `bias`, plus each model's scores times its weight."""

    weights: Array
    bias: Array
    # The negative log likelihood of all the rows, in which chance gains a model about 1.
    nats: float

    def logits(self, scores: Sequence[Array]) -> Array:
        return np.asarray(sum(map(np.multiply, self.weights, scores), self.bias))


class Calibrator:
    """For scores of the `held` rows."""

    def __init__(self, objective: Objective, examples: Examples, held: Examples) -> None:
        self._loss, self._samples = objective.loss, objective.samples(held.y, held)
        self._is_regression, width = held.task == "regression", objective.width
        # A loss is a mean over the labels, and squared errors are twice a Gaussian's nats.
        self._scale = {"regression": 0.5, "multilabel": width}.get(held.task, 1.0)
        self._constants = np.stack([np.ones(width), _logits_of_a_guess(examples)[-width:]])
        self.outcomes = len(held) * (width if held.task == "multilabel" else 1)

    def fit(self, scores: Sequence[Array]) -> Calibration:
        """A point holds the models' weights, those of the two constants, and each output's bias."""
        models, (_, width), rows = len(scores), self._constants.shape, len(self._samples)
        sizes = [models, len(self._constants), width]
        centre = np.repeat([1 / max(models, 1), 0.0, 0.0], sizes)
        precision = np.repeat([_MODEL_SPREAD, _CONSTANT_SPREAD, _BIAS_SPREAD], sizes) ** -2
        stacked = as_floats(np.reshape(scores, (models, rows * width)))

        def bias_at(point: Array) -> Array:
            return np.asarray(point[models:-width] @ self._constants + point[-width:])

        def prior_at(point: Array) -> float:
            return float(precision @ (point - centre) ** 2 / 2)

        def at(point: Array) -> Iterate:
            Z = (as_floats(point[:models]) @ stacked).reshape(rows, width)
            Z += as_floats(bias_at(point))
            y, weights = self._samples.y, self._samples.weights
            loss, dZ = self._loss.value_and_gradient(Z, y, weights, self._scale)
            db = dZ.sum(axis=0, dtype=float)
            gradient = np.concatenate([stacked @ dZ.ravel(), self._constants @ db, db])
            gradient += precision * (point - centre)
            return Iterate(point, (self._scale * loss + prior_at(point)) / rows, gradient / rows)

        curvatures = precision / rows + np.repeat([0.3, 0.2, 0.2 / width], sizes)
        iterates = minimise(at, at(centre), lambda gradient: gradient / curvatures)
        for best, decrease in itertools.islice(iterates, _MOST_STEPS):
            if decrease * rows < _NEGLIGIBLE_NATS * (best.value if self._is_regression else 1):
                break
        nats = best.value * rows - prior_at(best.point)
        if self._is_regression:  # of a Gaussian with the errors' own variance
            nats = rows / 2 * math.log(max(2 * nats / rows, _LEAST_VARIANCE))
        return Calibration(best.point[:models], bias_at(best.point), nats)


def _logits_of_a_guess(examples: Examples) -> Array:
    if examples.task == "regression":
        return np.zeros(1)
    if examples.task == "classification":
        counts = np.bincount(examples.y, minlength=examples.outputs) + 0.5
        return np.asarray(np.log(counts / (counts[0] if len(counts) == 2 else counts.mean())))
    counts = examples.y.sum(axis=0) + 0.5
    return np.asarray(np.log(counts / (len(examples) + 1 - counts)))
