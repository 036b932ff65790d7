"""From the grower's nodes to the stored form."""

from typing import NamedTuple

import numpy as np

from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array
from milliner_models.steps.trees import LEAF, CategorySets, Leaves, Trees
from milliner_training.learners.trees.binning import Binned


class Grown(NamedTuple):
    """Trees laid end to end, as in `Growth`."""

    nodes: Array
    members: Array
    roots: Array


def freeze(grown: Grown, binned: Binned, leaves: Leaves, base: Array) -> tuple[Trees, Array]:
    """The trees, and each feature's gain. `leaves` has a row for each leaf, in the nodes' order."""
    count = len(grown.nodes)
    feature, left, set_nodes = (np.empty(count, np.int32) for _ in range(3))
    threshold, gaps_left = np.zeros(count, np.float32), np.zeros(count, np.bool_)
    starts, codes = np.zeros(count + 1, np.int32), np.empty(len(grown.members), np.int32)
    gains, seen = np.zeros(len(binned.features)), np.zeros(binned.bins.sizes.max(), np.bool_)
    fields = (feature, threshold, gaps_left, left, set_nodes, starts, codes, gains)
    sets = _freeze(grown.nodes, grown.members, binned.features, binned.edges, seen, fields)
    trees = Trees(
        roots=grown.roots.astype(np.int32),
        feature=feature,
        threshold=threshold,
        gaps_left=gaps_left,
        left=left,
        leaves=leaves,
        base=base,
        sets=CategorySets(
            set_nodes[:sets].copy(), starts[: sets + 1].copy(), codes[: starts[sets]].copy()
        ),
    )
    return trees, gains


@lean_kernel
def _freeze(
    nodes: Array,
    members: Array,
    features: Array,
    edges: Array,
    seen: Array,
    fields: tuple[Array, ...],
) -> int:
    feature, threshold, gaps_left, left, set_nodes, starts, codes, gains = fields
    leaves = sets = filled = 0
    for index in range(len(nodes)):
        node = nodes[index]
        if not node.left:
            feature[index], left[index] = LEAF, leaves
            leaves += 1
            continue
        feature[index], left[index] = features[node.column], node.left
        gaps_left[index] = node.gaps_left
        gains[feature[index]] += node.gain
        if not node.members:
            threshold[index] = edges[node.column, node.cut]
            continue
        # Codes must rise, so they are marked and then read off in order.
        value = len(seen)
        for i in range(node.first_member, node.first_member + node.members):
            seen[members[i]] = True
            value = min(value, members[i])
        while filled < starts[sets] + node.members:
            codes[filled] = value - 1
            filled += seen[value]
            seen[value] = False
            value += 1
        set_nodes[sets], starts[sets + 1] = index, filled
        sets += 1
    return sets


def shares_of(gains: Array) -> Array:
    total = gains.sum()
    return gains / total if 0 < total < np.inf else np.zeros_like(gains)
