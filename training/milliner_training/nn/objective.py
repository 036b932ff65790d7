"""The loss and the output step that suit a task, for linear models and networks alike."""

import math
from dataclasses import dataclass

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.activations import Logistic, Sigmoid, Softmax
from milliner_models.steps.combine import Chain
from milliner_models.steps.dense import Scale
from milliner_training.core.examples import Examples
from milliner_training.core.regression_losses import LossName, count_link, level_of
from milliner_training.nn.losses import (
    BinaryCrossentropy,
    Loss,
    MeanSquaredError,
    Poisson,
    Quantile,
    SparseCategoricalCrossentropy,
)
from milliner_training.nn.training_data import Augmenter, TrainingData, normalised_weights


@dataclass(frozen=True)
class Objective:
    """`link` turns `width` logits into the answer. Regression learns `(y - centre) / spread`."""

    loss: Loss
    width: int
    link: Step
    centre: float = 0.0
    spread: float = 1.0

    @staticmethod
    def of(
        examples: Examples, name: LossName = "squared_error", quantile: float | None = None
    ) -> "Objective":
        if examples.task == "regression" and name == "poisson":
            counts = count_link(examples, examples.weights)
            return Objective(Poisson(), 1, counts, 0.0, counts.scale)
        if examples.task == "regression":
            centre = float(np.average(examples.y, weights=examples.weights))
            spread = math.sqrt(np.average((examples.y - centre) ** 2, weights=examples.weights))
            link = Scale(np.array([spread]), np.array([centre]))
            level = level_of(name, quantile)
            loss = MeanSquaredError() if level is None else Quantile(level)
            return Objective(loss, 1, link, centre, spread or 1.0)
        if examples.task == "multilabel":
            return Objective(BinaryCrossentropy(), examples.outputs, Sigmoid())
        if examples.outputs == 2:
            return Objective(BinaryCrossentropy(), 1, Logistic())
        return Objective(SparseCategoricalCrossentropy(), examples.outputs, Softmax())

    def samples(self, X: Array, examples: Examples, draw: Augmenter | None = None) -> TrainingData:
        y = self.loss.targets((examples.y - self.centre) / self.spread, self.width)
        return TrainingData(X, y, normalised_weights(examples.weights, len(y)), draw)

    def l2(self, alpha: float, examples: Examples) -> float:
        """The c in `c sum(w^2)` that stands to this loss as `λ sum(w^2) / 2m` stands to J."""
        m = len(examples) if examples.weights is None else float(examples.weights.sum())
        # J halves the squared error, and each label has a cost of its own.
        scale = {"regression": 2, "multilabel": 1 / self.width}.get(examples.task, 1)
        return scale * alpha / (2 * m)

    def predictor(self, steps: list[Step]) -> Step:
        return Chain([*steps, self.link])
