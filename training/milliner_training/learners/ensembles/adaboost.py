"""AdaBoost: SAMME for classes, which for two of them is the original, and AdaBoost.R2."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.activations import Softmax
from milliner_models.steps.combine import Chain
from milliner_models.steps.median import WeightedMedian
from milliner_models.steps.trees import Leaves, Trees
from milliner_models.steps.trees.joining import join_trees
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner, Pace
from milliner_training.learners.trees import settings
from milliner_training.learners.trees.binning import LAST_BIN, bin_table
from milliner_training.learners.trees.bootstrap import content_order
from milliner_training.learners.trees.cart.builder import BuiltTree, GrowthLimits, TreeBuilder
from milliner_training.learners.trees.freezing import importances_of

# A tree with less error than this is perfect: it gets a finite weight, and is the last.
_LEAST_ERROR = 1e-10
# A first tree that is no better than chance is kept with this weight, so that there is a model.
_LEAST_ALPHA = 1e-6
# The weighted median takes whole weights, of which the largest is this.
_MEDIAN_GRAIN = 1 << 24


class Stage(NamedTuple):
    trees: Trees
    # For each leaf, the class that it votes for, or its value.
    answers: Array
    gains: Array
    error: float
    # How much the tree counts in the vote or the median: α, or scikit-learn's estimator weight.
    alpha: float


class AdaBoost(Learner, frozen=True, kw_only=True):
    """docs/trees.md says what each setting means."""

    n_estimators: settings.TreeCount = 50
    learning_rate: settings.Rate = 1.0
    max_depth: settings.Count | None = None
    resample: bool = False
    loss: Literal["linear", "square", "exponential"] = "linear"
    max_bins: settings.BinCount = LAST_BIN
    class_weight: settings.ClassWeight = None

    def fit(self, examples: Examples, context: Context) -> Fitted:
        stages, nodes, pace = [], 0, Pace(context)
        for stage, _ in self.stages(examples, context):
            stages.append(stage)
            context.progress(len(stages), self.n_estimators)
            nodes += len(stage.trees.feature)
            if is_cut_short := len(stages) < self.n_estimators and not pace.has_time(nodes=nodes):
                break
        combine = _median if examples.task == "regression" else _vote
        gains = np.sum([stage.alpha * importances_of(stage.gains) for stage in stages], 0)
        return Fitted(
            combine(stages, examples.outputs),
            importances=importances_of(gains),
            refit_learner=msgspec.structs.replace(self, n_estimators=len(stages)),
            details={"rounds": len(stages)},
            is_cut_short=is_cut_short,
        )

    def stages(self, examples: Examples, context: Context) -> Iterator[tuple[Stage, Array]]:
        """Each tree in turn, with the rows' weights that it leaves, which sum to 1."""
        X, given = settings.table_of(examples), settings.row_weights(examples, self.class_weight)
        is_regression = examples.task == "regression"
        binned = bin_table([X], examples.levels, given, self.max_bins, context.threads)
        limits = GrowthLimits(max_depth=self.max_depth or (3 if is_regression else 1))
        builder = TreeBuilder(binned, examples, None, limits, context.threads)
        classes = 2 if is_regression else max(2, len(np.unique(examples.y[given > 0])))
        random = np.random.default_rng(context.seed)
        order = content_order(examples) if self.resample else None
        rows = round(given.sum(dtype=np.float64))
        # A row's weight is its given weight times its emphasis.
        emphasis = np.ones(len(given))

        for number in range(self.n_estimators):
            weights = given * emphasis
            drawn = weights if order is None else _resample(order, weights, rows, random)
            built = builder.build(drawn, 0)
            answers, losses = self._answers_and_losses(built, examples, given)
            error = float((weights * losses).sum()) / rows
            odds = (1 - error) / max(error, _LEAST_ERROR) * (classes - 1)
            is_useful = odds > 1 + _LEAST_ALPHA
            if not is_useful and number:
                return
            alpha = self.learning_rate * math.log(odds) / 2 if is_useful else _LEAST_ALPHA
            # Against the right rows', the wrong rows' weights grow by exp(α) / exp(-α).
            emphasis *= np.exp(2 * alpha * (losses - losses.max()))
            emphasis *= rows / (given * emphasis).sum()
            stage = Stage(built.trees, answers, built.gains, error, alpha)
            yield stage, given * emphasis / rows
            if not is_useful or error < _LEAST_ERROR:
                return

    def _answers_and_losses(
        self, built: BuiltTree, examples: Examples, given: Array
    ) -> tuple[Array, Array]:
        """The leaves' answers, and each row's loss from 0 to 1."""
        leaves = built.trees.leaves
        if examples.task != "regression":
            votes = leaves.dense(examples.outputs).argmax(axis=1)
            is_wrong = votes.take(built.leaf_of_row) != examples.y
            return votes, (is_wrong & (given > 0)).astype(float)
        misses = np.abs(leaves.values.take(built.leaf_of_row) - examples.y)
        misses[given == 0] = 0
        misses /= misses.max() or 1
        if self.loss == "exponential":
            return leaves.values, -np.expm1(-misses)
        return leaves.values, misses**2 if self.loss == "square" else misses


def _resample(order: Array, weights: Array, draws: int, random: np.random.Generator) -> Array:
    """How often each row is drawn, with replacement and in proportion to its weight."""
    ends = np.cumsum(weights[order])
    passed = np.searchsorted(np.sort(random.random(draws)), ends / ends[-1])
    counts = np.empty(len(order))
    counts[order] = np.diff(passed, prepend=0)
    return counts


def _vote(stages: list[Stage], classes: int) -> Step:
    """Twice a class's summed α is its logit: for two classes, that minimises exponential loss."""
    votes = [
        msgspec.structs.replace(
            stage.trees,
            leaves=Leaves.scalars(
                np.full(len(stage.answers), stage.alpha, np.float32), stage.answers
            ),
        )
        for stage in stages
    ]
    return Chain([join_trees(votes, np.zeros(classes), max(1, classes - 1) / 2), Softmax()])


def _median(stages: list[Stage], _: int) -> Step:
    apart = [
        msgspec.structs.replace(stage.trees, leaves=Leaves.scalars(stage.answers, number))
        for number, stage in enumerate(stages)
    ]
    alphas = np.array([stage.alpha for stage in stages])
    weights = np.ceil(alphas / alphas.max() * _MEDIAN_GRAIN).astype(np.int32)
    return Chain([join_trees(apart, np.zeros(len(stages))), WeightedMedian(weights)])
