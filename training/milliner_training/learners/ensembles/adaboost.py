"""AdaBoost: SAMME for classes, which for two of them is the original, and AdaBoost.R2."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from milliner_models.engines.native.trees.joining import join_trees
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.activations import Softmax
from milliner_models.steps.combine import Chain
from milliner_models.steps.median import WeightedMedian
from milliner_models.steps.trees import Leaves, Trees
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.learners.trees import settings
from milliner_training.learners.trees.binning import LAST_BIN, bin_table
from milliner_training.learners.trees.bootstrap import content_order
from milliner_training.learners.trees.cart import Limits, Planted, Planter
from milliner_training.learners.trees.freezing import shares_of

# A tree with less error than this is perfect: it gets a finite say, and is the last.
_LEAST_ERROR = 1e-10
# The say of a first tree that is no better than chance, which is kept so that there is a model.
_LEAST_SAY = 1e-6
_MEDIAN_GRAIN = 1 << 24


class Stage(NamedTuple):
    trees: Trees
    # For each leaf, the class that it votes for, or its value.
    answers: Array
    gains: Array
    error: float
    say: float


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
        stages = []
        for stage, _ in self.stages(examples, context):
            stages.append(stage)
            context.progress(len(stages), self.n_estimators)
            if settings.is_late(context):
                break
        combine = _median if examples.task == "regression" else _vote
        return Fitted(
            combine(stages, examples.outputs),
            importances=shares_of(np.sum([each.say * shares_of(each.gains) for each in stages], 0)),
            settled=msgspec.structs.replace(self, n_estimators=len(stages)),
            details={"rounds": len(stages)},
        )

    def stages(self, examples: Examples, context: Context) -> Iterator[tuple[Stage, Array]]:
        """Each tree in turn, with the rows' weights that it leaves, which sum to 1."""
        X, given = settings.table_of(examples), settings.row_weights(examples, self.class_weight)
        is_regression = examples.task == "regression"
        binned = bin_table([X], examples.levels, given, self.max_bins, context.threads)
        limits = Limits(max_depth=self.max_depth or (3 if is_regression else 1))
        planter = Planter(binned, examples, None, limits, context.threads)
        classes = 2 if is_regression else max(2, len(np.unique(examples.y[given > 0])))
        random = np.random.default_rng(context.seed)
        wheel = content_order(examples) if self.resample else None
        rows = round(given.sum(dtype=np.float64))
        # A row's weight is its given weight times its emphasis.
        emphasis = np.ones(len(given))

        for number in range(self.n_estimators):
            weights = given * emphasis
            drawn = weights if wheel is None else _spin(wheel, weights, rows, random)
            planted = planter.plant(drawn, 0)
            answers, losses = self._judge(planted, examples, given)
            error = float((weights * losses).sum()) / rows
            odds = (1 - error) / max(error, _LEAST_ERROR) * (classes - 1)
            is_useful = odds > 1 + _LEAST_SAY
            if not is_useful and number:
                return
            say = self.learning_rate * math.log(odds) / 2 if is_useful else _LEAST_SAY
            # Against the right rows', the wrong rows' weights grow by exp(say) / exp(-say).
            emphasis *= np.exp(2 * say * (losses - losses.max()))
            emphasis *= rows / (given * emphasis).sum()
            stage = Stage(planted.trees, answers, planted.gains, error, say)
            yield stage, given * emphasis / rows
            if not is_useful or error < _LEAST_ERROR:
                return

    def _judge(self, planted: Planted, examples: Examples, given: Array) -> tuple[Array, Array]:
        """The leaves' answers, and each row's loss from 0 to 1."""
        leaves = planted.trees.leaves
        if examples.task != "regression":
            votes = leaves.dense(examples.outputs).argmax(axis=1)
            return votes, ((votes.take(planted.leaf_of) != examples.y) & (given > 0)).astype(float)
        misses = np.abs(leaves.values.take(planted.leaf_of) - examples.y) * (given > 0)
        misses /= misses.max() or 1
        if self.loss == "exponential":
            return leaves.values, -np.expm1(-misses)
        return leaves.values, misses**2 if self.loss == "square" else misses


def _spin(wheel: Array, weights: Array, spins: int, random: np.random.Generator) -> Array:
    """How often a roulette wheel, on which each row's slot is as wide as its weight, picks it."""
    ends = np.cumsum(weights[wheel])
    passed = np.searchsorted(np.sort(random.random(spins)), ends / ends[-1])
    counts = np.empty(len(wheel))
    counts[wheel] = np.diff(passed, prepend=0)
    return counts


def _vote(stages: list[Stage], classes: int) -> Step:
    """Twice a class's summed say is its logit: for two classes, that minimises exponential loss."""
    votes = [
        msgspec.structs.replace(
            stage.trees,
            leaves=Leaves.scalars(
                np.full(len(stage.answers), stage.say, np.float32), stage.answers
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
    says = np.array([stage.say for stage in stages])
    weights = np.ceil(says / says.max() * _MEDIAN_GRAIN).astype(np.int32)
    return Chain([join_trees(apart, np.zeros(len(stages))), WeightedMedian(weights)])
