"""What a search lowers: the cost J, or the loss that stands for `--metric`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import structs

from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification, Target
from milliner_training.core.examples import Examples
from milliner_training.core.f1_threshold import best_threshold
from milliner_training.core.metrics import likelihoods, metric_losses, positive_class
from milliner_training.core.options import MetricName
from milliner_training.core.sampling import sample_rows

_SMALLEST_PROBABILITY = 1e-15
# AUC and F1 take a sort or a pass over every class, so they are measured on this many scores.
_MOST_JUDGED_SCORES = 60_000
_FEWEST_JUDGED_ROWS = 2000
# Among so few answers, this many are taken to be wrong beyond those that are.
_FEW_ANSWERS, _UNSEEN_MISTAKES = 1000, 0.5
# The more rows there are, the less luck there is for resamples to even out.
_MOST_RESAMPLES, _MOST_RESAMPLED_VALUES = 12, 150_000


@dataclass(frozen=True)
class Criterion:
    """On the validation rows `held`. Two classes with no threshold get the best one for F1."""

    held: Examples
    metric: MetricName | None = None
    output: Target | None = None

    @property
    def is_smooth(self) -> bool:
        """AUC and F1 move in jumps, which many a blend gains from by chance."""
        return self.metric not in ("auc", "f1")

    def terms(self, scores: Array) -> Array:
        """All that a smooth loss depends on, in a form that averages as predictions do.

        That is each error, or the probability of each right answer.
        """
        if self.held.task == "regression":
            return np.asarray(scores[:, 0] - self.held.y)
        return likelihoods(scores, self.held).ravel()

    def cost(self, terms: Array) -> float:
        if self.held.task == "regression":
            return self._mean(terms * terms) / 2
        return -self._mean(np.log(np.maximum(terms, _SMALLEST_PROBABILITY)))

    def smooth_loss(self, terms: Array) -> float:
        if self.held.task == "regression" or terms.size > _FEW_ANSWERS:
            return self._mean(np.abs(terms)) if self.metric == "mae" else self.cost(terms)
        # A few rows may hold no mistake, and the surest candidate would then always win.
        return self.cost(terms) + _UNSEEN_MISTAKES / terms.size * self.cost(1 - terms)

    def resamples(self) -> list["Criterion"]:
        """Bootstrap samples of the rows, as weights."""
        held, random = self.held, np.random.default_rng(0)
        count = min(_MOST_RESAMPLES, _MOST_RESAMPLED_VALUES // held.y.size)
        weights = 1.0 if held.weights is None else held.weights
        drawn = random.poisson(size=(count, len(held))) * weights
        return [replace(self, held=replace(held, weights=each)) for each in drawn if each.any()]

    def _mean(self, values: Array) -> float:
        if (weights := self.held.weights) is None:
            return float(values.mean())
        return float((weights @ values.reshape(len(weights), -1)).mean() / weights.sum())

    @cached_property
    def judged_rows(self) -> Array:
        most = max(_MOST_JUDGED_SCORES // self.held.outputs, _FEWEST_JUDGED_ROWS)
        return sample_rows(np.arange(len(self.held)), 0 if self.is_smooth else most)

    @cached_property
    def judged(self) -> Examples:
        return self.held.take(self.judged_rows)

    def row_losses(self, scores: Array) -> Array:
        """For AUC or F1, from the scores of the `judged` rows."""
        output, y = self.output, self.judged.y
        assert output is not None
        if self.metric == "f1" and isinstance(output, Classification) and output.width == 2:
            positive = positive_class(output, y)
            judged = scores[:, positive], y == positive, self.judged.weights
            threshold = output.threshold or best_threshold(*judged)[0]
            output = structs.replace(output, positive=positive, threshold=threshold)
        return metric_losses(scores, self.judged, output, self.metric)

    def shown(self, loss: float) -> dict[str, float]:
        """The metric's own value, unless the cost says it all."""
        if self.metric == "mae":
            return {"mae": loss}
        return {} if self.is_smooth else {str(self.metric): 1 - loss}
