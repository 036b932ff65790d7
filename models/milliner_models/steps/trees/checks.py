"""Verifies every index and dtype that the tree kernels, which check no bounds, rely on."""

import numpy as np

from milliner_models.errors import require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.tree_arrays import LEAF, MOST_CATEGORIES, CategorySets, Leaves, TreeArrays

# For each category of a feature, the predictor stores a bit in every set that reads the feature,
# and an int32 in a lookup table. This many bits are 1 GiB.
_MOST_SET_BITS = 1 << 33


def check_trees(trees: TreeArrays, shape: Shape) -> None:
    require(len(shape) == 1 and shape[0] > 0, "trees take a vector")
    _check_vector(trees.base, "base", "float64", "float32")
    require(len(trees.base) and np.isfinite(trees.base).all(), "trees need a finite base")
    require(0 < trees.divisor < np.inf, "the trees' divisor must be positive")
    _check_leaves(trees.leaves, len(trees.base))
    _check_nodes(trees, shape[0])
    if trees.base.dtype == np.float32:
        fits = trees.threshold.dtype == trees.leaves.values.dtype == np.float32
        require(fits and trees.leaves.are_scalars(), "a float32 sum needs plain float32 trees")
    _check_children(trees)
    _check_sets(trees.sets, trees.feature)
    known = trees.known_codes()
    bits = known[trees.feature[trees.sets.nodes]].sum() + 32 * known.sum()
    require(bits <= _MOST_SET_BITS, "the trees' sets of categories would fill more than 1 GiB")


def _check_leaves(leaves: Leaves, width: int) -> None:
    _check_vector(leaves.values, "leaves.values", "float32", "float64")
    _check_vector(leaves.outputs, "leaves.outputs", "int32")
    require(len(leaves.outputs) == len(leaves.values), "each leaf value needs an output")
    _check_starts(leaves.starts, "leaves.starts", len(leaves.values))
    require(np.isfinite(leaves.values).all(), "a leaf's value is not finite")
    require(_within(leaves.outputs, 0, width), "a leaf adds to an output that does not exist")
    require(_rise_within(leaves.outputs, leaves.starts), "a leaf's outputs must rise")


def _check_nodes(trees: TreeArrays, features: int) -> None:
    fields = {"feature": ["int32"], "gaps_left": ["bool"], "left": ["int32"]}
    fields["threshold"] = ["float32", "float64"]
    if trees.counts is not None:
        fields["counts"] = ["int32"]
    for name, dtypes in fields.items():
        _check_vector(getattr(trees, name), name, *dtypes)
        require(len(getattr(trees, name)) == len(trees.feature), f"each node needs its {name}")
    require(_within(trees.feature, LEAF, features), "a split reads a feature that does not exist")
    require(not np.isnan(trees.threshold).any(), "a split's threshold is not a number")
    if trees.threshold.dtype == np.float64:
        # The native engine holds a threshold's rank in a float32.
        require(len(trees.feature) <= 1 << 25, "trees with float64 thresholds have too many nodes")


def _check_children(trees: TreeArrays) -> None:
    roots, nodes = trees.roots, len(trees.feature)
    _check_vector(roots, "roots", "int32")
    require(len(roots) and roots[0] == 0, "the first tree must start at the first node")
    require(_within(roots, 0, nodes) and (trees.sizes() > 0).all(), "the trees' roots must rise")
    is_leaf = trees.feature == LEAF
    require(_within(trees.left[is_leaf], 0, len(trees.leaves)), "a leaf has no row of values")

    splits = np.flatnonzero(~is_leaf)
    left = trees.left[splits]
    last = np.append(roots[1:], nodes) - 1
    last = np.repeat(last, np.diff(np.searchsorted(splits, roots), append=len(splits)))
    require(((splits < left) & (left < last)).all(), "a child must follow its parent in its tree")
    reached = np.zeros(nodes, bool)
    reached[roots] = reached[left] = reached[left + 1] = True
    whole = reached.all() and len(roots) + 2 * len(splits) == nodes
    require(whole, "every node but a root must have exactly one parent")


def _check_sets(sets: CategorySets, feature: Array) -> None:
    _check_vector(sets.nodes, "sets.nodes", "int32")
    _check_vector(sets.codes, "sets.codes", "int32")
    _check_starts(sets.starts, "sets.starts", len(sets.codes))
    require(len(sets.starts) == len(sets.nodes) + 1, "each set of categories needs a node")
    require((np.diff(sets.starts) > 0).all(), "a set of categories is empty")
    require(_within(sets.codes, 0, MOST_CATEGORIES), "a category's code is out of range")
    require(_within(sets.nodes, 0, len(feature)), "a set's node does not exist")
    require(_rise_within(sets.codes, sets.starts), "a set's codes must rise")
    require((np.diff(sets.nodes) > 0).all(), "the sets' nodes must rise")
    require((feature[sets.nodes] != LEAF).all(), "a leaf has a set of categories")


def _check_starts(starts: Array, name: str, total: int) -> None:
    _check_vector(starts, name, "int32")
    spans = len(starts) and starts[0] == 0 and starts[-1] == total
    require(spans and (starts[1:] >= starts[:-1]).all(), f"{name} must rise from 0 to {total}")


def _check_vector(array: Array, name: str, *dtypes: str) -> None:
    fits = array.ndim == 1 and array.dtype in dtypes
    require(fits, f"the trees' {name} must be a vector of {' or '.join(dtypes)}")


def _within(numbers: Array, least: int, limit: int) -> bool:
    return len(numbers) == 0 or bool(least <= numbers.min() and numbers.max() < limit)


def _rise_within(numbers: Array, starts: Array) -> bool:
    """Whether the numbers rise from each of `starts` up to the next."""
    rises = np.ones(len(numbers) + 1, bool)
    rises[1:-1] = numbers[1:] > numbers[:-1]
    rises[starts] = True
    return bool(rises.all())
