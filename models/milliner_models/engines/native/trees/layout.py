r"""Trees rearranged for the native predictor, which reads its rows from `tiles`.

A node is known by its position: a split's is its index in `splits`, and a leaf's is `~row`, for its
row of leaf values. So a position is negative once a walk has ended.

         age <= 30              splits   threshold  column      children
         /       \                0      key(30)    age's       ~0,  1
     row 0    job in {1, 3}       1      ~1         job's       ~1, ~2
               /       \
           row 1      row 2     set_bits   word 0: 1111...111111
                                           word 1: 1111...010111    keys 3 and 5 go left

Each set has a bit for each key of its column, which is 1 if that key goes right. In place of a
threshold, its split holds `~w`, where `w` is the set's first word. That is below every key of a
category, so one rule serves both kinds of split: a row goes right if its key is over the threshold
and its bit is 1. Splits on numbers take their bit from word 0, which is all ones.
"""

from typing import NamedTuple

import numpy as np

from milliner_models.engines.native.records import records
from milliner_models.engines.native.trees.tiles import (
    CATEGORY_COLUMN,
    FIRST_CODE_KEY,
    GAP_KEY,
    NUMBER_COLUMN,
    TILE_ROWS,
    number_key,
)
from milliner_models.engines.native.trees.top_levels import SetSplits, cut_top_levels
from milliner_models.spec.arrays import Array
from milliner_models.spec.tree_arrays import LEAF, TreeArrays

SPLIT = np.dtype(
    [
        ("threshold", np.int32),
        # The offset in a tile of the column that it reads.
        ("column", np.int32),
        # The positions of the left child and of the right one.
        ("children", np.int32, 2),
    ],
    align=True,
)
TREE = np.dtype(
    [
        ("root", np.int32),
        # Its top levels are `blocks[first_block:end_block]`.
        ("first_block", np.int32),
        ("end_block", np.int32),
        # The output that it adds to, if the leaves are `SCALAR_LEAVES`.
        ("output", np.int32),
        ("has_lower_splits", np.bool_),
    ],
    align=True,
)

# The forms that the table of leaf values takes.
DENSE_LEAVES = 0  # A table of `[rows, outputs]`.
SCALAR_LEAVES = 1  # One value for each row, as each tree adds to only one of several outputs.
SPARSE_LEAVES = 2  # The values of `Leaves`, with its starts and outputs.
_MOST_DENSE_OUTPUTS = 4

# The bit of a key is `key & BIT_IN_WORD`, in the word `key >> WORD_SHIFT` of its set.
WORD_SHIFT, BIT_IN_WORD = 5, 31

# The ways to read a feature, in the order of a tile's columns.
_READINGS = _GAPS_LEFT, _GAPS_RIGHT, _BY_SET = range(3)
_LEAST_KEY, _GREATEST_KEY = -(2**31), 2**31 - 1


class _LeafTable(NamedTuple):
    form: int
    values: Array  # float64
    # These two are int32, and are empty unless the form is `SPARSE_LEAVES`.
    starts: Array
    outputs: Array


class Layout(NamedTuple):
    """A kernel sees each array as a bare pointer, so the lengths that it needs are fields too."""

    number_columns: Array  # NUMBER_COLUMN
    number_column_count: int
    category_columns: Array  # CATEGORY_COLUMN
    category_column_count: int
    direction_columns: Array  # DIRECTION_COLUMN
    direction_column_count: int
    direction_tables: Array  # int32

    trees: Array  # TREE
    tree_count: int
    blocks: Array  # BLOCK
    splits: Array  # SPLIT
    split_count: int
    set_bits: Array  # int32

    leaves: _LeafTable
    base: Array  # float64 [outputs]
    output_count: int
    divisor: float
    adds_in_float32: bool


def lay_out(trees: TreeArrays) -> Layout:
    split_nodes = np.flatnonzero(trees.feature != LEAF)
    positions = ~trees.left
    positions[split_nodes] = np.arange(len(split_nodes), dtype=np.int32)
    known_codes = trees.known_codes()
    set_splits = SetSplits(
        positions=positions[trees.sets.nodes],
        key_counts=FIRST_CODE_KEY + known_codes[trees.feature[trees.sets.nodes]],
    )

    readings = np.where(trees.gaps_left[split_nodes], _GAPS_LEFT, _GAPS_RIGHT)
    readings[set_splits.positions] = _BY_SET
    numbers, categories, columns = _tile_columns(trees.feature[split_nodes], readings, known_codes)

    # Adding zero turns -0.0 into 0.0, so that both zeros are at most a threshold of either.
    thresholds = number_key((trees.threshold[split_nodes] + np.float32(0)).view(np.int32))
    first_words, set_bits = _set_bits(trees, set_splits.key_counts)
    thresholds[set_splits.positions] = ~first_words
    splits = records(SPLIT, len(split_nodes), threshold=thresholds, column=columns)
    left, children = trees.left[split_nodes], splits["children"]
    children[:, 0], children[:, 1] = positions[left], positions[left + 1]

    roots = positions[trees.roots]
    top = cut_top_levels(trees, splits, roots, set_splits, len(numbers) + len(categories))
    end_blocks = np.cumsum(top.block_counts)
    leaves, tree_outputs = _leaf_table(trees)
    return Layout(
        number_columns=numbers,
        number_column_count=len(numbers),
        category_columns=categories,
        category_column_count=len(categories),
        direction_columns=top.direction_columns,
        direction_column_count=len(top.direction_columns),
        direction_tables=top.direction_tables,
        trees=records(
            TREE,
            len(roots),
            root=roots,
            first_block=end_blocks - top.block_counts,
            end_block=end_blocks,
            output=tree_outputs,
            has_lower_splits=top.has_lower_splits,
        ),
        tree_count=len(roots),
        blocks=top.blocks,
        splits=splits,
        split_count=len(splits),
        set_bits=set_bits,
        leaves=leaves,
        base=np.ascontiguousarray(trees.base, np.float64),
        output_count=len(trees.base),
        divisor=float(trees.divisor),
        adds_in_float32=trees.base.dtype == np.float32,
    )


def _tile_columns(features: Array, readings: Array, known_codes: Array) -> tuple[Array, ...]:
    """The number columns and category columns that these splits need, and each split's offset."""
    possible = len(_READINGS), len(known_codes)
    wanted = readings * len(known_codes) + features
    is_used = np.bincount(wanted, minlength=possible[0] * possible[1]) > 0
    reading, feature = np.nonzero(is_used.reshape(possible))
    by_set = reading == _BY_SET
    of_numbers, of_categories = feature[~by_set], feature[by_set]
    gap_keys = np.where(reading[~by_set] == _GAPS_LEFT, _LEAST_KEY, _GREATEST_KEY)
    known = known_codes[of_categories]
    return (
        records(NUMBER_COLUMN, len(of_numbers), feature=of_numbers, gap_key=gap_keys),
        records(CATEGORY_COLUMN, len(of_categories), feature=of_categories, known_codes=known),
        ((np.cumsum(is_used) - 1) * TILE_ROWS)[wanted],
    )


def _set_bits(trees: TreeArrays, key_counts: Array) -> tuple[Array, Array]:
    """Each set's first word, and the words of all sets after the word of ones."""
    sets = trees.sets
    word_counts = (key_counts + BIT_IN_WORD) >> WORD_SHIFT
    first_words = (1 + np.cumsum(word_counts) - word_counts).astype(np.int32)
    # A set lists what goes left, so those bits are marked and then all are inverted.
    goes_left = np.zeros(1 + word_counts.sum(), np.int32)
    goes_left[first_words] = trees.gaps_left[sets.nodes] << GAP_KEY
    keys = FIRST_CODE_KEY + sets.codes
    words = np.repeat(first_words, np.diff(sets.starts)) + (keys >> WORD_SHIFT)
    # Codes are distinct within a set, and adding is much faster than `bitwise_or.at`.
    np.add.at(goes_left, words, 1 << (keys & BIT_IN_WORD))
    return first_words, ~goes_left


def _leaf_table(trees: TreeArrays) -> tuple[_LeafTable, Array | int]:
    """The leaves in the form that is quickest to add up, and each tree's `output`."""
    leaves, output_count, unused = trees.leaves, len(trees.base), np.zeros(0, np.int32)
    values = np.ascontiguousarray(leaves.values, np.float64)
    if leaves.are_scalars():
        if output_count == 1:
            return _LeafTable(DENSE_LEAVES, values, unused, unused), 0
        leaf_nodes = np.flatnonzero(trees.feature == LEAF)
        outputs = leaves.outputs[trees.left[leaf_nodes]]
        first_leaves = np.searchsorted(leaf_nodes, trees.roots)
        least = np.minimum.reduceat(outputs, first_leaves)
        if (least == np.maximum.reduceat(outputs, first_leaves)).all():
            return _LeafTable(SCALAR_LEAVES, values, unused, unused), least
    if output_count <= _MOST_DENSE_OUTPUTS:
        return _LeafTable(DENSE_LEAVES, leaves.dense(output_count), unused, unused), 0
    starts, outputs = np.ascontiguousarray(leaves.starts), np.ascontiguousarray(leaves.outputs)
    return _LeafTable(SPARSE_LEAVES, values, starts, outputs), 0
