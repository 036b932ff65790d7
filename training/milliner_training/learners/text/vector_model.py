"""A linear model or a small network on a sentence encoder's vectors of one column."""

import math
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Chain
from milliner_models.steps.dense import Reshape, Scale, Widen
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted
from milliner_training.core.metrics import predict_scores
from milliner_training.learners.linear.linear import Linear
from milliner_training.learners.networks.mlp import MLP
from milliner_training.nn.objective import Objective

Head: TypeAlias = Linear | MLP

# On vectors whose values have a variance of 1.
ALPHAS = (30.0, 300.0, 3000.0, 30_000.0)
_LINEAR_STEPS = 30
_LARGEST_BATCH, _FEWEST_BATCHES = 128, 6
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 16, 200, 2000


def linear_head(alpha: float) -> Linear:
    return Linear(alpha, _LINEAR_STEPS)


def network_head(rows: int) -> MLP:
    batch = min(math.ceil(rows / _FEWEST_BATCHES), _LARGEST_BATCH)
    steps = math.ceil(rows / batch)
    return MLP(
        hidden_layer_sizes=1024,
        dropout=0.7,
        weight_decay=0.3,
        learning_rate_init=2e-3,
        batch_size=batch,
        max_iter=math.ceil(min(max(_EPOCHS, _FEWEST_STEPS / steps), _MOST_STEPS / steps)),
    )


class VectorModel:
    """`vectors` are those of the examples' `rows`, which may be only a sample.

    Those of the classes' `names`, if any, are one more example of each, which helps when there
    are few.
    """

    def __init__(self, examples: Examples, rows: Array, vectors: Array, names: Array) -> None:
        objective, self._rows, self._names = Objective.of(examples), rows, np.arange(len(names))
        self._centre, y = vectors.mean(axis=0), examples.y[rows]
        if examples.task == "regression":
            y = (y - objective.centre) / objective.spread
        if len(names):
            vectors, y = np.vstack([vectors, names]), np.append(y, self._names.astype(y.dtype))
        weights = examples.weights
        if weights is not None:
            weights = np.append(weights[rows], np.full(len(names), weights.mean()))
        # As `[1, width]`, since a learner would scale a table's columns one by one.
        X = (vectors - self._centre)[:, None]
        self._examples = Examples(X, y, examples.task, examples.outputs, weights=weights)

    def fit(self, head: Head, learn: Array, context: Context) -> Fitted:
        """Its predictor gives logits, from centred vectors."""
        own = Context(context.seed, context.threads, deadline=context.deadline)
        rows = np.append(np.flatnonzero(np.isin(self._rows, learn)), len(self._rows) + self._names)
        fitted = head.fit(self._examples.take(rows), own)
        assert isinstance(fitted.predictor, Chain)
        if self._examples.task == "regression":
            return fitted
        return replace(fitted, predictor=Chain(fitted.predictor.steps[:-1]))

    def scores(self, fitted: Fitted, held: Array) -> Array:
        return predict_scores(fitted.predictor, self._examples.X[self._rows.searchsorted(held)])

    def stored(self, fitted: Fitted) -> Step:
        """In float64, so that trees after it see the same float32 in both engines."""
        centring = Scale(np.ones(1), -self._centre)
        return Chain([Widen(), centring, Reshape((1, len(self._centre))), fitted.predictor])
