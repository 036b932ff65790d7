"""`Trees` rearranged for the native predictor.

The predictor first copies each tile of `LANES` rows into columns of int32 keys, so that every
comparison, gaps included, is `key > threshold`. A feature gets a column for each way it is read:

    gaps go left    the number's key, and the least int32 for a gap
    gaps go right   the number's key, and the greatest int32 for a gap
    by a set        the place of the category's bit: 0 for a gap, 1 for a stranger, 2 + its code

A reference is a split's offset in `splits`, or `~row` for a leaf.
"""

from typing import NamedTuple

import numpy as np

from milliner_models.engines.native.trees.tops import LANES, tops_of
from milliner_models.spec.arrays import Array
from milliner_models.steps.trees import LEAF, Trees

_GAPS_LEFT, _GAPS_RIGHT, _BY_SET = range(3)
# Leaves with more outputs than this stay sparse.
_WIDEST_DENSE = 4


class Layout(NamedTuple):
    """The arrays are int32, but for `values` and `base`, which are float64."""

    # (feature, a gap's key) for each column of numbers.
    numbers: Array
    # (feature, how many codes its sets know) for each column of categories.
    categories: Array
    # (threshold or ~offset in `bits`, the column's offset in a tile, left, right) for each split.
    splits: Array
    # A word of ones, then for each set a bit for each key of its column, set if it goes right.
    bits: Array
    # As in `Tops`.
    blocks: Array
    groups: Array
    answers: Array
    # (root, the three of `Tops.spans`, first output) for each tree.
    trees: Array
    # As in `Leaves`, or empty if `values` is a dense table.
    starts: Array
    outputs: Array
    values: Array
    # How many values a row of the dense table has, or 0.
    span: int
    base: Array
    divisor: float
    width: int
    tree_count: int
    split_count: int
    # A tile has these columns, in this order.
    number_columns: int
    category_columns: int
    answer_columns: int


def lay_out(trees: Trees) -> Layout:
    is_split = trees.feature != LEAF
    nodes = np.flatnonzero(is_split)
    references = ~trees.left
    references[nodes] = np.arange(0, 4 * len(nodes), 4, dtype=np.int32)
    by_set = references[trees.sets.nodes] // 4

    features = int(trees.feature.max()) + 1
    reading = np.where(trees.gaps_left[nodes], _GAPS_LEFT, _GAPS_RIGHT)
    reading[by_set] = _BY_SET
    wanted = reading * features + trees.feature[nodes]
    used = np.bincount(wanted, minlength=3 * features) > 0
    ways, sources = np.nonzero(used.reshape(3, features))
    gap_keys = np.where(ways == _GAPS_LEFT, -(2**31), 2**31 - 1)
    known = trees.known_codes()
    set_sizes = known[trees.feature[trees.sets.nodes]] + 2

    splits = np.empty((len(nodes), 4), np.int32)
    splits[:, 0] = _keys(trees.threshold[nodes])
    splits[by_set, 0], bits = _bits(trees, set_sizes)
    splits[:, 1] = ((np.cumsum(used) - 1) * LANES)[wanted]
    left = trees.left[nodes]
    splits[:, 2], splits[:, 3] = references[left], references[left + 1]

    roots = references[trees.roots]
    tops = tops_of(trees, splits, roots, by_set, set_sizes, len(sources))
    first_outputs, starts, outputs, values, span = _leaves(trees)
    layout = Layout(
        numbers=np.column_stack([sources, gap_keys])[ways != _BY_SET].astype(np.int32),
        categories=np.column_stack([sources, known[sources]])[ways == _BY_SET].astype(np.int32),
        splits=splits,
        bits=bits,
        blocks=tops.blocks,
        groups=tops.groups,
        answers=tops.answers,
        trees=np.column_stack([roots, tops.spans, first_outputs]).astype(np.int32),
        starts=starts,
        outputs=outputs,
        values=values.astype(np.float64, copy=False),
        span=span,
        base=trees.base,
        divisor=float(trees.divisor),
        width=len(trees.base),
        tree_count=len(roots),
        split_count=len(splits),
        number_columns=int((ways != _BY_SET).sum()),
        category_columns=int((ways == _BY_SET).sum()),
        answer_columns=len(tops.groups),
    )
    return Layout._make(
        np.ascontiguousarray(part) if isinstance(part, np.ndarray) else part for part in layout
    )


def _keys(thresholds: Array) -> Array:
    """Integers in the order of the floats. Adding zero turns -0.0 into its equal, 0.0."""
    bits = (thresholds + np.float32(0)).view(np.int32)
    keys: Array = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return keys


def _bits(trees: Trees, sizes: Array) -> tuple[Array, Array]:
    """Each set's ~offset, which every key exceeds, and the words that hold them all."""
    sets = trees.sets
    words = (sizes + 31) // 32
    offsets = (1 + np.cumsum(words) - words).astype(np.int32)
    bits = np.zeros(1 + words.sum(), np.int32)
    bits[offsets] = trees.gaps_left[sets.nodes]
    keys = sets.codes + 2
    # Codes are distinct within a set, and adding is much faster than `bitwise_or.at`.
    np.add.at(bits, np.repeat(offsets, np.diff(sets.starts)) + (keys >> 5), 1 << (keys & 31))
    return ~offsets, ~bits


def _leaves(trees: Trees) -> tuple[Array, Array, Array, Array, int]:
    leaves, width = trees.leaves, len(trees.base)
    nothing, from_zero = np.zeros(0, np.int32), np.zeros(len(trees.roots), np.int32)
    if leaves.are_scalars():
        places = np.flatnonzero(trees.feature == LEAF)
        outputs, firsts = leaves.outputs[trees.left[places]], np.searchsorted(places, trees.roots)
        least = np.minimum.reduceat(outputs, firsts)
        if (least == np.maximum.reduceat(outputs, firsts)).all():
            return least, nothing, nothing, leaves.values, 1
    if width > _WIDEST_DENSE:
        return from_zero, leaves.starts, leaves.outputs, leaves.values, 0
    return from_zero, nothing, nothing, leaves.dense(width), width
