"""Builds trees by impurity on one binned table, for the single tree, the forest and AdaBoost."""

import math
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
from milliner_training.learners.trees.binning import BinnedTable
from milliner_training.learners.trees.cart.criterion import (
    ENTROPY,
    GINI,
    VARIANCE,
    Criterion,
    make_criterion,
)
from milliner_training.learners.trees.cart.splitter import make_splitter
from milliner_training.learners.trees.freezing import GrownTrees, freeze
from milliner_training.learners.trees.growing.grower import grow
from milliner_training.learners.trees.growing.hooks import address_of
from milliner_training.learners.trees.growing.monotone import order_leaves
from milliner_training.learners.trees.growing.partition import init_root_rows
from milliner_training.learners.trees.growing.thread_team import with_helpers
from milliner_training.learners.trees.growing.workspace import (
    UNWEIGHTED,
    WEIGHTED,
    Workspace,
    make_workspace,
    spans_of,
)

CriterionName: TypeAlias = Literal["gini", "entropy", "squared_error"] | None
MaxFeatures: TypeAlias = (
    Literal["sqrt", "log2"] | Annotated[int, Meta(ge=1)] | settings.Fraction | None
)


class GrowthLimits(NamedTuple):
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: MaxFeatures = None

    @staticmethod
    def of(learner: Learner, leaf_size: int, max_features: MaxFeatures) -> "GrowthLimits":
        """A learner's settings of these names, but for the two that it may have chosen."""
        given = GrowthLimits._make(getattr(learner, name) for name in GrowthLimits._fields)
        return given._replace(min_samples_leaf=leaf_size, max_features=max_features)


class BuiltTree(NamedTuple):
    """`leaf_of_row` and `node_rows` last only until the builder's next tree."""

    trees: Trees
    leaf_of_row: Array  # for every row, weighted or not, its row of `trees.leaves`
    gains: Array  # for each feature
    node_rows: Array  # for each node, how many weighted rows it has


class _LeafBuffers(NamedTuple):
    """Room for the arrays of `Leaves`, and for each row's leaf."""

    starts: Array
    outputs: Array
    values: Array
    leaf_of_row: Array


class TreeBuilder:
    """Holds the memory for one tree at a time."""

    def __init__(
        self,
        binned: BinnedTable,
        examples: Examples,
        criterion_name: CriterionName,
        limits: GrowthLimits,
        threads: int = 1,
        shuffles: bool = False,
    ) -> None:
        """If it `shuffles`, ties between columns are broken at random."""
        matrix, classes = binned.matrix, int(examples.outputs)
        max_features = _count_features(limits.max_features, matrix.columns)
        shuffles = shuffles or max_features < matrix.columns
        worthwhile = matrix.rows * matrix.columns // settings.CELLS_FOR_A_THREAD
        threads = 1 if shuffles else max(1, min(threads, matrix.columns, worthwhile))
        workspace = make_workspace(
            binned, examples.column_signs, limits.max_depth, limits.max_leaf_nodes, threads
        )
        # The limits count weight, so the defaults are left out: they would hold back light rows.
        criterion = make_criterion(
            _criterion_kind(criterion_name, examples),
            examples.y,
            classes,
            min_leaf_weight=limits.min_samples_leaf if limits.min_samples_leaf > 1 else 0,
            min_leaf_fraction=limits.min_weight_fraction_leaf,
            min_split_weight=limits.min_samples_split if limits.min_samples_split > 2 else 0,
        )
        self._binned = binned
        self._splitter = make_splitter(workspace, criterion, max_features, shuffles)
        self._buffers = Pinned(
            _LeafBuffers(
                starts=np.zeros(matrix.rows + 1, np.int32),
                outputs=np.empty(matrix.rows + 1, np.int32),
                values=np.empty(matrix.rows + classes),
                leaf_of_row=np.empty(matrix.rows, np.int32),
            )
        )

    def build(self, weights: Array, seed: int) -> BuiltTree:
        """A leaf holds its rows' mean, or their classes' proportions. Some row must have weight."""
        splitter, buffers = self._splitter.fields, self._buffers.fields
        workspace, criterion = splitter.workspace, splitter.criterion
        weights = np.asarray(weights, np.float32)
        workspace.random_state[0] = seed
        with_helpers(workspace.mailboxes, lambda: _build(self._splitter, weights, self._buffers))

        grown = GrownTrees.of(workspace, roots=np.zeros(1))
        leaf_count = len(grown.nodes) // 2 + 1
        starts = buffers.starts[: leaf_count + 1].copy()
        precision = np.float64 if criterion.kind == VARIANCE else np.float32
        leaves = Leaves(
            starts,
            buffers.outputs[: starts[-1]].copy(),
            buffers.values[: starts[-1]].astype(precision),
        )
        if workspace.leaf_order.is_constrained:
            leaves = self._in_order(leaves, grown.nodes, weights)
        trees, gains = freeze(grown, self._binned, leaves, np.zeros(criterion.classes))
        return BuiltTree(trees, buffers.leaf_of_row, gains, grown.nodes["rows"])

    def _in_order(self, leaves: Leaves, nodes: Array, weights: Array) -> Leaves:
        """What keeps the constraints is a leaf's last output: its mean, or the second class."""
        splitter, is_leaf = self._splitter.fields, nodes["left_child"] == 0
        classes, order = splitter.criterion.classes, splitter.workspace.leaf_order
        nodes["value"][is_leaf] = leaves.dense(classes)[:, -1]
        leaf_weights = np.bincount(self._buffers.fields.leaf_of_row, weights, len(leaves))
        order.node_weights[: len(nodes)][is_leaf] = leaf_weights
        _order_leaves(self._splitter)
        last = nodes["value"][is_leaf].astype(leaves.values.dtype)
        if classes == 1:
            return Leaves.scalars(last)
        starts, outputs = np.arange(0, 2 * len(last) + 1, 2), np.tile([0, 1], len(last))
        values = np.column_stack([1 - last, last]).ravel()
        return Leaves(starts.astype(np.int32), outputs.astype(np.int32), values)


def _criterion_kind(name: CriterionName, examples: Examples) -> int:
    if name and (name == "squared_error") != (examples.task == "regression"):
        raise InvalidInput(f"The criterion {name!r} is not one for {examples.task}.")
    if examples.task == "regression":
        return VARIANCE
    if name == "entropy" and examples.monotone:
        raise InvalidInput("Monotone constraints need the criterion 'gini', not 'entropy'.")
    return ENTROPY if name == "entropy" else GINI


def _count_features(wanted: MaxFeatures, columns: int) -> int:
    if wanted is None:
        return columns
    if isinstance(wanted, str):
        return max(1, int(math.sqrt(columns) if wanted == "sqrt" else math.log2(columns)))
    return min(columns, max(1, int(wanted * columns if isinstance(wanted, float) else wanted)))


@lean_kernel
def _build(splitter: Any, weights: Array, buffers: Any) -> None:
    workspace, criterion = splitter.workspace, splitter.criterion
    # Nothing is left of the last tree, so that this one depends only on its weights and its seed.
    workspace.used[0].nodes = workspace.used[0].left_bins = 0
    for column in range(workspace.matrix.columns):
        workspace.column_order[column] = column
    for row in range(workspace.matrix.rows):
        criterion.samples[row].weight = pointer(weights)[row]
    init_root_rows(workspace, 0, pointer(weights))
    grow(workspace, splitter.hooks[0].find_splits, address_of(splitter), False)
    _fill_leaves(workspace, criterion, buffers)


@lean_kernel
def _order_leaves(splitter: Any) -> None:
    workspace = splitter.workspace
    order_leaves(workspace.leaf_order, workspace.nodes, 0, workspace.used[0].nodes)


@routine()
def _fill_leaves(workspace: Workspace, criterion: Criterion, buffers: _LeafBuffers) -> None:
    """Write each leaf's values, leaving out the classes that it lacks, and each row's leaf."""
    samples, indices = criterion.samples, workspace.sample_indices
    is_regression, leaf, filled = criterion.kind == VARIANCE, 0, 0
    for index in range(workspace.used[0].nodes):
        if workspace.nodes[index].left_child:
            continue
        spans = spans_of(workspace, index, 0)
        weighted, unweighted = spans[WEIGHTED], spans[UNWEIGHTED]
        # The sums are made in the free part of `values`, and are then divided where they lie.
        sums, weight = buffers.values + filled, 0.0
        for output in range(criterion.classes):
            sums[output] = 0
        # A mean is taken about one of its values, so that equal values give that value exactly.
        centre = samples[indices[weighted.start]].y if is_regression else 0.0
        for i in range(weighted.start, weighted.stop):
            row = indices[i]
            y, row_weight = samples[row].y, samples[row].weight
            buffers.leaf_of_row[row] = leaf
            weight += row_weight
            if is_regression:
                sums[0] += (y - centre) * row_weight
            else:
                sums[int(y)] += row_weight
        for i in range(unweighted.start, unweighted.stop):
            buffers.leaf_of_row[indices[i]] = leaf
        for output in range(criterion.classes):
            if sums[output] or is_regression:
                buffers.values[filled] = centre + sums[output] / weight
                buffers.outputs[filled] = output
                filled += 1
        leaf += 1
        buffers.starts[leaf] = filled
