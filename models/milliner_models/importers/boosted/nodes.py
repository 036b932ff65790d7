"""Another library's nodes, in whatever order it keeps them -> a `Trees` step."""

from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.steps.trees import LEAF, CategorySets, Leaves, Trees


class Nodes(NamedTuple):
    """All the trees' nodes, one tree after another, each tree's root first.

    A split goes to `yes` if its feature is at most its threshold, is in its set, or is a gap and
    `gaps_yes`; else to `no`. Both count from the tree's root, and `yes` is -1 at a leaf.
    """

    sizes: Array  # [trees]
    outputs: Array  # [trees]: the output that each adds to
    yes: Array
    no: Array
    feature: Array
    threshold: Array
    gaps_yes: Array
    value: Array
    # The rising codes of each node that tests a set.
    sets: dict[int, Array]


def build_trees(nodes: Nodes, base: Array, divisor: float = 1.0) -> Trees:
    """Raises ValueError if the nodes do not form trees."""
    tree_of = np.repeat(np.arange(len(nodes.sizes)), nodes.sizes)
    order = _breadth_first(nodes, tree_of)
    tree_of, is_leaf = tree_of[order], nodes.yes[order] == -1
    by_set = np.isin(order, list(nodes.sets)) & ~is_leaf
    sets = [nodes.sets[node] for node in order[by_set]]
    feature = nodes.feature[order]
    if not (is_leaf | ((feature >= 0) & (feature < 2**31))).all():
        raise ValueError("a split reads a feature that does not exist")
    # Before a split's children come the roots so far, and two children for each earlier split.
    children = tree_of + 2 * (~is_leaf).cumsum() - 1
    return Trees(
        roots=np.flatnonzero(np.diff(tree_of, prepend=-1)).astype(np.int32),
        feature=np.where(is_leaf, LEAF, feature).astype(np.int32),
        threshold=np.where(is_leaf | by_set, 0, nodes.threshold[order]),
        gaps_left=nodes.gaps_yes[order],
        left=np.where(is_leaf, is_leaf.cumsum() - 1, children).astype(np.int32),
        leaves=Leaves.scalars(nodes.value[order[is_leaf]], nodes.outputs[tree_of[is_leaf]]),
        base=base,
        divisor=divisor,
        sets=CategorySets(
            np.flatnonzero(by_set).astype(np.int32),
            np.cumsum([0, *map(len, sets)]).astype(np.int32),
            np.concatenate([np.zeros(0, np.int32), *sets], dtype=np.int32),
        ),
    )


def _breadth_first(nodes: Nodes, tree_of: Array) -> Array:
    """The nodes that pruning has left, tree by tree, with each split's children side by side."""
    if (nodes.sizes < 1).any():
        raise ValueError("a tree has no nodes")
    roots = np.cumsum(nodes.sizes) - nodes.sizes
    levels, count = [roots], len(roots)
    while len(splits := levels[-1][nodes.yes[levels[-1]] != -1]):
        children = np.stack([nodes.yes[splits], nodes.no[splits]], axis=1)
        trees, count = tree_of[splits, None], count + children.size
        if count > len(tree_of) or ((children < 1) | (children >= nodes.sizes[trees])).any():
            raise ValueError("its nodes do not form trees")
        levels.append((roots[trees] + children).ravel())
    order = np.concatenate(levels)
    return np.asarray(order[np.argsort(tree_of[order], kind="stable")])
