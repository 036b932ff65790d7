"""Random forest."""

import itertools
import math
import threading
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from milliner_models.jit.kernel import in_threads
from milliner_models.spec.arrays import Array
from milliner_models.steps.trees import Trees
from milliner_models.steps.trees.joining import join_trees
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner, Pace
from milliner_training.learners.trees import settings
from milliner_training.learners.trees.binning import LAST_BIN, bin_table
from milliner_training.learners.trees.bootstrap import Bootstrap
from milliner_training.learners.trees.cart.builder import (
    CriterionName,
    GrowthLimits,
    MaxFeatures,
    TreeBuilder,
)
from milliner_training.learners.trees.freezing import importances_of
from milliner_training.learners.trees.out_of_bag import OutOfBag

# A chosen leaf size keeps the mean tree within this, so that a hundred load quickly.
_MOST_NODES_A_TREE = 19_000
_LEAF_STEP = 3
# Smaller leaves make a larger model, so they must save this fraction of the error, beyond doubt.
_WORTH_SMALLER_LEAVES = 0.005
_TRIAL_ROWS, _FEWEST_TRIAL_TREES = 100_000, 4
# No other leaf size is tried after this fraction of the time.
_CHOOSING_FRACTION = 0.3


class RandomForest(Learner, frozen=True, kw_only=True):
    """docs/trees.md says what each setting means."""

    n_estimators: settings.TreeCount = 100
    criterion: CriterionName = None
    max_depth: settings.Count | None = None
    max_leaf_nodes: settings.AtLeastTwo | None = None
    min_samples_split: settings.AtLeastTwo = 2
    min_samples_leaf: settings.Count | None = None
    min_weight_fraction_leaf: settings.UpToHalf = 0.0
    max_features: Literal["auto"] | MaxFeatures = "auto"
    bootstrap: bool = True
    max_samples: settings.Fraction | None = None
    smoothing: settings.Penalty = 0.0
    max_bins: settings.BinCount = LAST_BIN
    class_weight: settings.ClassWeight = None

    def fit(self, examples: Examples, context: Context) -> Fitted:
        training = _TrainingSet(self, examples, context)
        if self.min_samples_leaf:
            forest = _GrowingForest(training, self.min_samples_leaf)
        else:
            forest = _best_forest(training)
        forest.grow_to(self.n_estimators, report=True)
        trees, gains = zip(*(forest.trees[i] for i in range(len(forest.trees))), strict=True)
        is_cut_short = len(trees) < self.n_estimators
        # A few trees would rule out classes that the rest were to vote for.
        smoothing = self.smoothing or float(is_cut_short)
        joined = _joined(trees, examples, training.weights, smoothing / forest.leaf_size)
        chosen = {
            "n_estimators": len(trees),
            "min_samples_leaf": forest.leaf_size,
            "smoothing": smoothing,
        }
        return Fitted(
            joined,
            importances=importances_of(np.sum(gains, axis=0)),
            refit_learner=msgspec.structs.replace(self, **chosen),
            details={
                "trees": len(trees),
                "nodes": len(joined.feature),
                "min_samples_leaf": forest.leaf_size,
                "oob_error": forest.out_of_bag.error(),
            },
            is_cut_short=is_cut_short,
        )


def _joined(trees: Sequence[Trees], examples: Examples, weights: Array, guesses: float) -> Trees:
    """The mean of the trees, and of so many guesses of the classes' frequencies."""
    if examples.task == "regression" or not guesses:
        return join_trees(trees, np.zeros(examples.outputs), float(len(trees)))
    totals, votes = np.bincount(examples.y, weights, examples.outputs) + 1, len(trees) + guesses
    return join_trees(trees, guesses / votes * totals / totals.sum(), votes)


class _TrainingSet:
    """The binned rows and the settings, which are the same for every leaf size that is tried."""

    def __init__(self, learner: RandomForest, examples: Examples, context: Context) -> None:
        self.learner, self.examples, self.context = learner, examples, context
        X = settings.table_of(examples)
        self.weights = settings.row_weights(examples, learner.class_weight)
        self.binned = bin_table(
            [X], examples.levels, self.weights, learner.max_bins, context.threads
        )
        self.bootstrap = Bootstrap(examples, self.weights) if learner.bootstrap else None

    def builder(self, leaf_size: int) -> TreeBuilder:
        learner = self.learner
        usual: MaxFeatures = 0.7 if self.examples.task == "regression" else "sqrt"
        features = usual if learner.max_features == "auto" else learner.max_features
        limits = GrowthLimits.of(learner, leaf_size, features)
        return TreeBuilder(self.binned, self.examples, learner.criterion, limits, shuffles=True)


class _GrowingForest:
    """The trees grown so far with one leaf size. Tree n is the same whichever thread grows it."""

    def __init__(self, training: _TrainingSet, leaf_size: int) -> None:
        self.training, self.leaf_size = training, leaf_size
        # By its number, each tree and its features' gains.
        self.trees: dict[int, tuple[Trees, Array]] = {}
        self.nodes = 0
        self.out_of_bag = OutOfBag(training.examples, training.weights)

    def grow_to(self, count: int, report: bool = False) -> "_GrowingForest":
        training, context = self.training, self.training.context
        numbers, stopped = itertools.count(len(self.trees)), threading.Event()

        def work(thread: int) -> None:
            builder, pace = training.builder(self.leaf_size), Pace(context)
            try:
                while not stopped.is_set() and (pace.has_time(nodes=self.nodes) or not self.trees):
                    if (number := next(numbers)) >= count:
                        break
                    self._add_tree(builder, number)
                    if report and thread == 0:
                        context.progress(min(len(self.trees), count - 1), count)
            finally:
                stopped.set()

        in_threads(work, range(min(context.threads, count - len(self.trees))))
        if report:
            context.progress(len(self.trees), count)
        return self

    def _add_tree(self, builder: TreeBuilder, number: int) -> None:
        training = self.training
        random, weights = np.random.default_rng([training.context.seed, number]), training.weights
        if training.bootstrap:
            weights = training.bootstrap.draw(random, training.learner.max_samples or 1.0)
        built = builder.build(weights, int(random.integers(2**63)))
        self.out_of_bag.add(built, weights)
        self.trees[number] = built.trees, built.gains
        self.nodes += len(built.trees.feature)

    def smaller_size(self) -> int:
        """The next to try. Nodes grow no faster than leaves shrink, so it is likely to fit."""
        fitting = math.ceil(self.leaf_size * self.mean_nodes() / _MOST_NODES_A_TREE)
        return min(self.leaf_size, max(self.leaf_size // _LEAF_STEP, fitting))

    def mean_nodes(self) -> float:
        return float(np.mean([len(trees.feature) for trees, _ in self.trees.values()]))


def _best_forest(training: _TrainingSet) -> _GrowingForest:
    """Try a few trees with smaller leaves, or else larger, while the error out of bag falls."""
    learner, weight = training.learner, float(training.weights.sum())
    if (
        weight < settings.ROWS_TO_CHOOSE
        or not learner.bootstrap
        or learner.n_estimators < _FEWEST_TRIAL_TREES
    ):
        return _GrowingForest(training, math.ceil(2 * weight / _MOST_NODES_A_TREE))
    trial = max(_FEWEST_TRIAL_TREES, min(round(_TRIAL_ROWS / weight), learner.n_estimators // 4))
    # A tree has at most two nodes for each leaf's worth of rows, so the first size always fits.
    size = _LEAF_STEP ** max(2, math.ceil(math.log(8 * weight / _MOST_NODES_A_TREE, _LEAF_STEP)))
    choosing = training.context.with_fraction(_CHOOSING_FRACTION)
    best = _GrowingForest(training, size).grow_to(trial)
    for shrinking in (True, False):
        while not choosing.is_late():
            next_size = best.smaller_size() if shrinking else best.leaf_size * _LEAF_STEP
            if next_size == best.leaf_size or next_size >= weight:
                break
            rival = _GrowingForest(training, next_size).grow_to(trial)
            saved, standard_error = rival.out_of_bag.compare(best.out_of_bag, learner.n_estimators)
            needed = max(_WORTH_SMALLER_LEAVES, standard_error) if shrinking else 0
            if saved <= needed or rival.mean_nodes() > _MOST_NODES_A_TREE:
                break
            best = rival
        if best.leaf_size != size:
            break
    return best
