"""From the grower's node records, which speak of columns and bins, to the stored `Trees`."""

from typing import NamedTuple

import numpy as np

from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array
from milliner_models.steps.trees import LEAF, CategorySets, Leaves, Trees
from milliner_training.learners.trees.binning import BinnedTable
from milliner_training.learners.trees.growing.workspace import Workspace


class GrownTrees(NamedTuple):
    """Trees laid end to end, as in a `Workspace`."""

    nodes: Array
    left_bins: Array
    roots: Array

    @staticmethod
    def of(workspace: Workspace, roots: Array) -> "GrownTrees":
        """What the workspace holds, without a copy."""
        used = workspace.used[0]
        nodes, left_bins = workspace.nodes, workspace.left_bins
        return GrownTrees(nodes[: used["nodes"]], left_bins[: used["left_bins"]], roots)


class _Frozen(NamedTuple):
    """The arrays of `Trees` and of its `CategorySets`, and each feature's gain."""

    feature: Array
    threshold: Array
    gaps_left: Array
    left: Array
    set_nodes: Array
    set_starts: Array
    set_codes: Array
    gains: Array


def freeze(
    grown: GrownTrees, binned: BinnedTable, leaves: Leaves, base: Array
) -> tuple[Trees, Array]:
    """The trees, and each feature's gain. `leaves` has a row for each leaf, in the nodes' order."""
    count = len(grown.nodes)
    frozen = _Frozen(
        feature=np.empty(count, np.int32),
        threshold=np.zeros(count, np.float32),
        gaps_left=np.zeros(count, np.bool_),
        left=np.empty(count, np.int32),
        set_nodes=np.empty(count, np.int32),
        set_starts=np.zeros(count + 1, np.int32),
        set_codes=np.empty(len(grown.left_bins), np.int32),
        gains=np.zeros(len(binned.features)),
    )
    marks = np.zeros(binned.matrix.bin_counts.max(), np.bool_)
    sets = _freeze(grown.nodes, grown.left_bins, binned.features, binned.edges, marks, frozen)
    trees = Trees(
        roots=grown.roots.astype(np.int32),
        feature=frozen.feature,
        threshold=frozen.threshold,
        gaps_left=frozen.gaps_left,
        left=frozen.left,
        leaves=leaves,
        base=base,
        sets=CategorySets(
            frozen.set_nodes[:sets].copy(),
            frozen.set_starts[: sets + 1].copy(),
            frozen.set_codes[: frozen.set_starts[sets]].copy(),
        ),
    )
    return trees, frozen.gains


@lean_kernel
def _freeze(
    nodes: Array, left_bins: Array, features: Array, edges: Array, marks: Array, frozen: _Frozen
) -> int:
    """Fill `frozen`, and return the number of category sets."""
    leaves = sets = codes = 0
    for index in range(len(nodes)):
        node = nodes[index]
        if not node.left_child:
            frozen.feature[index], frozen.left[index] = LEAF, leaves
            leaves += 1
            continue
        feature = features[node.column]
        frozen.feature[index], frozen.left[index] = feature, node.left_child
        frozen.gaps_left[index] = node.gaps_left
        frozen.gains[feature] += node.gain
        if not node.category_count:
            frozen.threshold[index] = edges[node.column, node.threshold_bin]
            continue
        # A set's codes must rise, so its bins are marked and then read off in order.
        bin = len(marks)
        for i in range(node.first_category, node.first_category + node.category_count):
            marks[left_bins[i]] = True
            bin = min(bin, left_bins[i])
        stop = codes + node.category_count
        while codes < stop:
            # The code of a bin that is not marked is overwritten by the next.
            frozen.set_codes[codes] = bin - 1
            if marks[bin]:
                codes += 1
            marks[bin] = False
            bin += 1
        frozen.set_nodes[sets], frozen.set_starts[sets + 1] = index, codes
        sets += 1
    return sets


def importances_of(gains: Array) -> Array:
    """The gains as fractions of their total."""
    total = gains.sum()
    return gains / total if 0 < total < np.inf else np.zeros_like(gains)
