"""Grows trees by impurity on one binned table, for the single tree, the forest and AdaBoost."""

import math
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Meta

from milliner_models.errors import InvalidInput
from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import Pinned, pointer
from milliner_models.spec.arrays import Array
from milliner_models.steps.trees import Leaves, Trees
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Learner
from milliner_training.learners.trees import settings
from milliner_training.learners.trees.binning import Binned
from milliner_training.learners.trees.freezing import Grown, freeze
from milliner_training.learners.trees.grower import Growth, Work, admit, grow, make_growth, spans_of
from milliner_training.learners.trees.histogram import ENTROPY, GINI, VARIANCE
from milliner_training.learners.trees.impurities import Impurity, evaluate, make_impurity, perform
from milliner_training.learners.trees.thread_team import serve, set_hooks, with_helpers

Criterion: TypeAlias = Literal["gini", "entropy", "squared_error"] | None
MaxFeatures: TypeAlias = (
    Literal["sqrt", "log2"] | Annotated[int, Meta(ge=1)] | settings.Share | None
)


class Limits(NamedTuple):
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: MaxFeatures = None

    @staticmethod
    def of(learner: Learner, leaf_size: int, max_features: MaxFeatures) -> "Limits":
        """A learner's settings of these names, but for the two that it may have chosen."""
        given = Limits._make(getattr(learner, name) for name in Limits._fields)
        return given._replace(min_samples_leaf=leaf_size, max_features=max_features)


class Planted(NamedTuple):
    """`leaf_of` has a row of `trees.leaves` for every row of the table, weighted or not.

    It and `counts`, each node's rows, last only until the next tree is planted.
    """

    trees: Trees
    leaf_of: Array
    gains: Array
    counts: Array


class _Harvest(NamedTuple):
    starts: Array
    outputs: Array
    values: Array
    leaf_of: Array


class Planter:
    """Holds the room for one tree at a time."""

    def __init__(
        self,
        binned: Binned,
        examples: Examples,
        criterion: Criterion,
        limits: Limits,
        threads: int = 1,
        shuffles: bool = False,
    ) -> None:
        """If it `shuffles`, ties between columns are broken at random."""
        bins, classes = binned.bins, int(examples.outputs)
        features = _count_features(limits.max_features, bins.columns)
        threads = min(
            threads, bins.columns, bins.rows * bins.columns // settings.CELLS_FOR_A_THREAD
        )
        draws = shuffles or features < bins.columns
        shares = 1 if draws else max(1, threads)
        growth = make_growth(bins, limits.max_depth, limits.max_leaf_nodes, shares)
        impurity = make_impurity(
            bins,
            growth,
            examples.y,
            classes,
            _criterion_for(criterion, examples),
            max_features=features,
            draws=draws,
            least_leaf=float(limits.min_samples_leaf * (limits.min_samples_leaf > 1)),
            least_fraction=float(limits.min_weight_fraction_leaf),
            least_split=float(limits.min_samples_split * (limits.min_samples_split > 2)),
        )
        self._binned, self._work = binned, Pinned(Work(bins, growth, impurity))
        set_hooks(self._work, perform, evaluate)
        harvest = _Harvest(
            starts=np.zeros(bins.rows + 1, np.int32),
            outputs=np.empty(bins.rows + 1, np.int32),
            values=np.empty(bins.rows + classes),
            leaf_of=np.empty(bins.rows, np.int32),
        )
        self._harvest = Pinned(harvest)

    def plant(self, weights: Array, seed: int) -> Planted:
        """A leaf holds its rows' mean, or their classes' shares. Some row must have weight."""
        (_, growth, impurity), harvest = self._work.fields, self._harvest.fields
        weights = np.asarray(weights, np.float32)
        growth.random[0] = seed
        play = partial(_plant, self._work, weights, self._harvest)
        with_helpers(growth.board, lambda: play(0), play)
        nodes = growth.nodes[: growth.used[0]]
        starts = harvest.starts[: len(nodes) // 2 + 2].copy()
        precision = np.float64 if impurity.criterion == VARIANCE else np.float32
        leaves = Leaves(
            starts,
            harvest.outputs[: starts[-1]].copy(),
            harvest.values[: starts[-1]].astype(precision),
        )
        grown = Grown(nodes, growth.members[: growth.used[1]], np.zeros(1))
        trees, gains = freeze(grown, self._binned, leaves, np.zeros(impurity.classes))
        return Planted(trees, harvest.leaf_of, gains, nodes["rows"])


def _criterion_for(criterion: Criterion, examples: Examples) -> int:
    if criterion and (criterion == "squared_error") != (examples.task == "regression"):
        raise InvalidInput(f"The criterion {criterion!r} is not one for {examples.task}.")
    if examples.task == "regression":
        return VARIANCE
    return ENTROPY if criterion == "entropy" else GINI


def _count_features(wanted: MaxFeatures, columns: int) -> int:
    if wanted is None:
        return columns
    if isinstance(wanted, str):
        return max(1, int(math.sqrt(columns) if wanted == "sqrt" else math.log2(columns)))
    return min(columns, max(1, int(wanted * columns if isinstance(wanted, float) else wanted)))


@lean_kernel
def _plant(work: Any, weights: Array, harvest: Any, share: int) -> None:
    if share:
        serve(work, share)
        return
    bins, growth, impurity = work.bins, work.growth, work.measure
    for column in range(bins.columns):
        growth.columns[column] = column
    growth.used[0] = growth.used[1] = 0
    for row in range(bins.rows):
        impurity.pairs[2 * row + 1] = pointer(weights)[row]
    admit(growth, 0, 0, bins.rows, pointer(weights))
    grow(work, False)
    _fill_leaves(growth, impurity, harvest)


@routine()
def _fill_leaves(growth: Growth, impurity: Impurity, harvest: _Harvest) -> None:
    pairs, leaf, filled = impurity.pairs, 0, 0
    for index in range(growth.used[0]):
        if growth.nodes[index].left:
            continue
        spans, sums, weight = spans_of(growth, index, 0), harvest.values + filled, 0.0
        for label in range(impurity.classes):
            sums[label] = 0
        # A mean is taken about one of its values, so that equal values give that value exactly.
        centre = pairs[2 * growth.order[spans[0]]] if impurity.criterion == VARIANCE else 0.0
        for i in range(spans[0], spans[1]):
            row = growth.order[i]
            y, own_weight = pairs[2 * row], pairs[2 * row + 1]
            harvest.leaf_of[row] = leaf
            weight += own_weight
            if impurity.criterion == VARIANCE:
                sums[0] += (y - centre) * own_weight
            else:
                sums[int(y)] += own_weight
        for i in range(spans[2], spans[3]):
            harvest.leaf_of[growth.order[i]] = leaf
        for label in range(impurity.classes):
            if sums[label] or impurity.criterion == VARIANCE:
                harvest.values[filled] = centre + sums[label] / weight
                harvest.outputs[filled] = label
                filled += 1
        leaf += 1
        harvest.starts[leaf] = filled
