"""One decision tree."""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_models.steps.trees import Trees
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner, Pace
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.splits import folds
from milliner_training.learners.trees import settings
from milliner_training.learners.trees.binning import LAST_BIN, BinnedTable, bin_table
from milliner_training.learners.trees.cart.builder import (
    BuiltTree,
    CriterionName,
    GrowthLimits,
    MaxFeatures,
    TreeBuilder,
)
from milliner_training.learners.trees.freezing import importances_of

_FOLDS = 5
# Folds are used until they have held out this many rows.
_ROWS_TO_JUDGE = 5000
_FEWEST_LEAVES = 8
# Once the cost is this many times the best, smaller leaves would only fit more noise.
_CLEARLY_WORSE = 1.05
# Another size and then the tree itself take this many times as long as the last size did.
_BUILDS_LEFT = 3
_SMALL_LEAF = 16


class DecisionTree(Learner, frozen=True, kw_only=True):
    """docs/trees.md says what each setting means."""

    criterion: CriterionName = None
    max_depth: settings.Count | None = None
    max_leaf_nodes: settings.AtLeastTwo | None = None
    min_samples_split: settings.AtLeastTwo = 2
    min_samples_leaf: settings.Count | None = None
    min_weight_fraction_leaf: settings.UpToHalf = 0.0
    max_features: MaxFeatures = None
    smoothing: settings.Penalty = 1.0
    max_bins: settings.BinCount = LAST_BIN
    class_weight: settings.ClassWeight = None

    def fit(self, examples: Examples, context: Context) -> Fitted:
        X, weights = settings.table_of(examples), settings.row_weights(examples, self.class_weight)
        binned = bin_table([X], examples.levels, weights, self.max_bins, context.threads)
        leaf_size, is_cut_short = self.leaf_size(), False
        if leaf_size is None:
            leaf_size, is_cut_short = self._best_leaf_size(binned, examples, weights, context)
        built = self._build(binned, examples, weights, leaf_size, context)
        context.progress(1, 1)
        return Fitted(
            structs.replace(built.trees, counts=built.node_rows.copy()),
            importances=importances_of(built.gains),
            refit_learner=structs.replace(self, min_samples_leaf=leaf_size),
            details={
                "nodes": len(built.node_rows),
                "leaves": len(built.trees.leaves),
                "min_samples_leaf": leaf_size,
            },
            is_cut_short=is_cut_short,
        )

    def leaf_size(self) -> int | None:
        """None if it is to be chosen, as it is when nothing else limits the tree's size."""
        is_limited = GrowthLimits.of(self, 1, None) != GrowthLimits()
        return self.min_samples_leaf or (1 if is_limited else None)

    def _build(
        self,
        binned: BinnedTable,
        examples: Examples,
        weights: Array,
        leaf_size: int,
        context: Context,
    ) -> BuiltTree:
        limits = GrowthLimits.of(self, leaf_size, self.max_features)
        builder = TreeBuilder(binned, examples, self.criterion, limits, context.threads)
        built = builder.build(weights, int(np.random.default_rng(context.seed).integers(2**63)))
        if examples.task == "regression" or not self.smoothing:
            return built
        totals = np.bincount(examples.y, weights, examples.outputs)
        return built._replace(trees=_smoothed(built.trees, totals, self.smoothing))

    def _best_leaf_size(
        self, binned: BinnedTable, examples: Examples, weights: Array, context: Context
    ) -> tuple[int, bool]:
        """The power of two that costs least on rows held out, and whether time ran out first."""
        if not settings.can_hold_out(examples):
            return 1, False
        weighted = np.flatnonzero(weights)
        splits = folds(examples.take(weighted), _FOLDS, context.seed)
        del splits[: -math.ceil(_ROWS_TO_JUDGE * _FOLDS / len(weighted))]

        def held_cost(leaf_size: int) -> float:
            total = 0.0
            for learn, held in ((weighted[side] for side in split) for split in splits):
                learned = np.zeros_like(weights)
                learned[learn] = weights[learn]
                tree = self._build(binned, examples, learned, leaf_size, context).trees
                judged = replace(examples.take(held), weights=weights[held])
                total += cost(predict_scores(tree, judged.X), judged)
            return total

        costs: dict[int, float] = {}
        best = size = 1 << int(math.log2(weights.sum() / _FEWEST_LEAVES))
        pace = Pace(context)
        while size and pace.has_time(_BUILDS_LEFT):
            started = clock.now()
            costs[size] = held_cost(size)
            # With time for only a few sizes, they are spread out.
            sizes_left = context.seconds_left() / (2 * (clock.now() - started) + 1e-9)
            halvings = min(max(math.log2(size / _SMALL_LEAF) / max(sizes_left, 1), 1), 4)
            best = min(costs, key=costs.__getitem__)
            size = 0 if costs[size] > costs[best] * _CLEARLY_WORSE else size >> round(halvings)
        return best, size > 0 and best == min(costs, default=best)


def _smoothed(tree: Trees, totals: Array, rows: float) -> Trees:
    """As if the mean leaf had this many more rows, shared among the classes as `totals` are.

    Every leaf is mixed alike, so that the added part is the tree's base and leaves stay sparse.
    """
    added = rows * len(tree.leaves)
    fraction = added / (added + totals.sum())
    leaves = structs.replace(tree.leaves, values=tree.leaves.values * np.float32(1 - fraction))
    # A class with no rows, as in a fold, is not ruled out either.
    return structs.replace(tree, leaves=leaves, base=fraction * (totals + 1) / (totals + 1).sum())
