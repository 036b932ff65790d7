"""Random forest."""

import itertools
import math
import threading
from typing import Literal

import msgspec
import numpy as np

from milliner_models.engines.native.trees.joining import join_trees
from milliner_models.jit.kernel import in_threads
from milliner_models.spec.arrays import Array
from milliner_models.steps.trees import Trees
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.learners.trees import settings
from milliner_training.learners.trees.binning import LAST_BIN, bin_table
from milliner_training.learners.trees.bootstrap import Bootstrap
from milliner_training.learners.trees.cart import Criterion, Limits, MaxFeatures, Planter
from milliner_training.learners.trees.freezing import shares_of
from milliner_training.learners.trees.out_of_bag import OutOfBag

# A chosen leaf size keeps the mean tree within this, so that a hundred load quickly.
_MOST_NODES_A_TREE = 19_000
_LEAF_STEP = 3
# Smaller leaves make a larger model, so they must save this share of the error, beyond doubt.
_WORTH_SMALLER_LEAVES = 0.005
_TRIAL_ROWS, _FEWEST_TRIAL_TREES = 100_000, 4


class RandomForest(Learner, frozen=True, kw_only=True):
    """docs/trees.md says what each setting means."""

    n_estimators: settings.TreeCount = 100
    criterion: Criterion = None
    max_depth: settings.Count | None = None
    max_leaf_nodes: settings.Several | None = None
    min_samples_split: settings.Several = 2
    min_samples_leaf: settings.Count | None = None
    min_weight_fraction_leaf: settings.UpToHalf = 0.0
    max_features: Literal["auto"] | MaxFeatures = "auto"
    bootstrap: bool = True
    max_samples: settings.Share | None = None
    max_bins: settings.BinCount = LAST_BIN
    class_weight: settings.ClassWeight = None

    def fit(self, examples: Examples, context: Context) -> Fitted:
        ground = _Ground(self, examples, context)
        stand = (
            _Stand(ground, self.min_samples_leaf) if self.min_samples_leaf else _best_stand(ground)
        )
        stand.grow_to(self.n_estimators, report=True)
        trees, gains = zip(*(stand.grown[i] for i in range(len(stand.grown))), strict=True)
        forest = join_trees(trees, np.zeros(examples.outputs), float(len(trees)))
        chosen = {"n_estimators": len(trees), "min_samples_leaf": stand.leaf_size}
        return Fitted(
            forest,
            importances=shares_of(np.sum(gains, axis=0)),
            settled=msgspec.structs.replace(self, **chosen),
            details={
                "trees": len(trees),
                "nodes": len(forest.feature),
                "min_samples_leaf": stand.leaf_size,
                "oob_error": stand.out_of_bag.error(),
            },
        )


class _Ground:
    """What the forests of every leaf size share."""

    def __init__(self, learner: RandomForest, examples: Examples, context: Context) -> None:
        self.learner, self.examples, self.context = learner, examples, context
        X = settings.table_of(examples)
        self.weights = settings.row_weights(examples, learner.class_weight)
        self.binned = bin_table(
            [X], examples.levels, self.weights, learner.max_bins, context.threads
        )
        self.bootstrap = Bootstrap(examples, self.weights) if learner.bootstrap else None

    def planter(self, leaf_size: int) -> Planter:
        learner = self.learner
        usual: MaxFeatures = 0.7 if self.examples.task == "regression" else "sqrt"
        features = usual if learner.max_features == "auto" else learner.max_features
        limits = Limits.of(learner, leaf_size, features)
        return Planter(self.binned, self.examples, learner.criterion, limits, shuffles=True)


class _Stand:
    """The trees grown so far with one leaf size."""

    def __init__(self, ground: _Ground, leaf_size: int) -> None:
        self.ground, self.leaf_size = ground, leaf_size
        self.grown: dict[int, tuple[Trees, Array]] = {}
        self.out_of_bag = OutOfBag(ground.examples, ground.weights)

    def grow_to(self, count: int, report: bool = False) -> "_Stand":
        ground, context = self.ground, self.ground.context
        numbers, stopped = itertools.count(len(self.grown)), threading.Event()

        def work(thread: int) -> None:
            planter = ground.planter(self.leaf_size)
            try:
                while not (stopped.is_set() or (self.grown and settings.is_late(context))):
                    if (number := next(numbers)) >= count:
                        break
                    self._plant(planter, number)
                    if report and thread == 0:
                        context.progress(min(len(self.grown), count - 1), count)
            finally:
                stopped.set()

        in_threads(work, range(min(context.threads, count - len(self.grown))))
        if report:
            context.progress(len(self.grown), count)
        return self

    def _plant(self, planter: Planter, number: int) -> None:
        ground = self.ground
        random, drawn = np.random.default_rng([ground.context.seed, number]), ground.weights
        if ground.bootstrap:
            drawn = ground.bootstrap.draw(random, ground.learner.max_samples or 1.0)
        planted = planter.plant(drawn, int(random.integers(2**63)))
        self.out_of_bag.add(planted, drawn)
        self.grown[number] = planted.trees, planted.gains

    def smaller_size(self) -> int:
        """The next to try. Nodes grow no faster than leaves shrink, so it is likely to fit."""
        fitting = math.ceil(self.leaf_size * self.mean_nodes() / _MOST_NODES_A_TREE)
        return min(self.leaf_size, max(self.leaf_size // _LEAF_STEP, fitting))

    def mean_nodes(self) -> float:
        return float(np.mean([len(trees.feature) for trees, _ in self.grown.values()]))


def _best_stand(ground: _Ground) -> _Stand:
    """Try a few trees with smaller leaves, or else larger, while the error out of bag falls."""
    learner, weight = ground.learner, float(ground.weights.sum())
    if (
        weight < settings.ROWS_TO_CHOOSE
        or not learner.bootstrap
        or learner.n_estimators < _FEWEST_TRIAL_TREES
    ):
        return _Stand(ground, math.ceil(2 * weight / _MOST_NODES_A_TREE))
    trial = max(_FEWEST_TRIAL_TREES, min(round(_TRIAL_ROWS / weight), learner.n_estimators // 4))
    # A tree has at most two nodes for each leaf's worth of rows, so the first size always fits.
    size = _LEAF_STEP ** max(2, math.ceil(math.log(8 * weight / _MOST_NODES_A_TREE, _LEAF_STEP)))
    best = _Stand(ground, size).grow_to(trial)
    for shrinking in (True, False):
        while not settings.is_late(ground.context):
            next_size = best.smaller_size() if shrinking else best.leaf_size * _LEAF_STEP
            if next_size == best.leaf_size or next_size >= weight:
                break
            rival = _Stand(ground, next_size).grow_to(trial)
            saved, doubt = rival.out_of_bag.compare(best.out_of_bag, learner.n_estimators)
            needed = max(_WORTH_SMALLER_LEAVES, doubt) if shrinking else 0
            if saved <= needed or rival.mean_nodes() > _MOST_NODES_A_TREE:
                break
            best = rival
        if best.leaf_size != size:
            break
    return best
