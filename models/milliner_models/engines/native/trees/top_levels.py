"""Cuts the top levels of each tree into blocks, and tabulates the directions of their sets.

The first tier is one block at the root, and the second is a block at each of its exits that is a
split. `layout` says what positions and splits are.
"""

from typing import NamedTuple

import numpy as np

from milliner_models.engines.native.records import records
from milliner_models.engines.native.trees.blocks import (
    BLOCK,
    BLOCK_DEPTH,
    BLOCK_EXITS,
    BLOCK_SPLITS,
)
from milliner_models.engines.native.trees.tiles import (
    DIRECTION_COLUMN,
    FIRST_CODE_KEY,
    GAP_KEY,
    TILE_ROWS,
)
from milliner_models.spec.arrays import Array
from milliner_models.spec.tree_arrays import TreeArrays

# Any lower, and too few of a tile's rows would reach each block for it to pay.
_TIERS = 2
# A set never gets the sign bit, so that a masked key is greater than 0 if the bit is set.
_SETS_PER_COLUMN = 31
_ALL_ONES = -1


class TopLevels(NamedTuple):
    # Tree by tree, and in each tree the first tier before the second.
    blocks: Array
    # For each tree: how many blocks it has, and whether any split lies below them.
    block_counts: Array
    has_lower_splits: Array
    direction_columns: Array
    direction_tables: Array


class SetSplits(NamedTuple):
    """For each set of categories: its split's position, and how many keys its column has."""

    positions: Array
    key_counts: Array


class _Directions(NamedTuple):
    # For each set that was asked for: the number of its direction column, and its bit there.
    column_numbers: Array
    masks: Array
    columns: Array
    tables: Array


def cut_top_levels(
    trees: TreeArrays, splits: Array, roots: Array, set_splits: SetSplits, column_count: int
) -> TopLevels:
    """A tile has `column_count` columns before its direction columns."""
    nodes, block_counts, has_lower_splits = _nodes_of_blocks(splits, roots)
    inner, exits = nodes[:, :BLOCK_SPLITS], nodes[:, BLOCK_SPLITS:]
    # Both ways from a leaf lead to the same exit, so any test will do. It borrows that of split 0.
    tests = splits.take(np.maximum(inner, 0))
    blocks = records(
        BLOCK,
        len(nodes),
        top=inner[:, 0],
        exits=exits,
        thresholds=tests["threshold"],
        columns=tests["column"],
        masks=_ALL_ONES,
    )

    is_set = np.isin(inner, set_splits.positions)
    sets_in_blocks = np.searchsorted(set_splits.positions, inner[is_set])
    directions = _directions(trees, splits, set_splits, sets_in_blocks)
    blocks["thresholds"][is_set] = 0
    blocks["columns"][is_set] = (column_count + directions.column_numbers) * TILE_ROWS
    blocks["masks"][is_set] = directions.masks
    return TopLevels(blocks, block_counts, has_lower_splits, directions.columns, directions.tables)


def _nodes_of_blocks(splits: Array, roots: Array) -> tuple[Array, Array, Array]:
    """The positions of each block's splits and then its exits, and two fields of `TopLevels`."""
    tiers, trees_of_tiers = [], []
    # The positions just below the tiers so far, and the tree that each is in.
    frontier, tree_of = roots, np.arange(len(roots))
    for _ in range(_TIERS):
        is_split = frontier >= 0
        levels = [frontier[is_split, None]]
        for _ in range(BLOCK_DEPTH):
            levels.append(_level_below(splits, levels[-1]))
        tiers.append(np.concatenate(levels, axis=1))
        trees_of_tiers.append(tree_of[is_split])
        frontier, tree_of = levels[-1].ravel(), tree_of[is_split].repeat(BLOCK_EXITS)
    has_lower_splits = np.bincount(tree_of[frontier >= 0], minlength=len(roots)) > 0

    tree_of_block = np.concatenate(trees_of_tiers)
    nodes = np.concatenate(tiers)[np.argsort(tree_of_block, kind="stable")]
    return nodes, np.bincount(tree_of_block, minlength=len(roots)), has_lower_splits


def _level_below(splits: Array, level: Array) -> Array:
    """Positions as `[blocks, n]` -> `[blocks, 2n]`. A leaf stands for both of its own children."""
    children, is_split = np.stack([level, level], axis=-1), level >= 0
    children[is_split] = splits.take(level[is_split])["children"]
    return children.reshape(len(level), 2 * level.shape[1])


def _directions(
    trees: TreeArrays, splits: Array, set_splits: SetSplits, wanted: Array
) -> _Directions:
    """Gives each `wanted` set a bit in a direction column. Sets on one feature share columns."""
    sets = trees.sets
    features = trees.feature[sets.nodes[wanted]]
    order = np.argsort(features, kind="stable")
    by_feature, features = wanted[order], features[order]
    bit = (np.arange(len(order)) - np.searchsorted(features, features)) % _SETS_PER_COLUMN
    starts_column = bit == 0
    # These two cover every set. One that is not wanted keeps a mask of 0.
    column_numbers, masks = np.zeros((2, len(sets.nodes)), np.int32)
    column_numbers[by_feature], masks[by_feature] = np.cumsum(starts_column) - 1, 1 << bit

    first_sets = by_feature[starts_column]
    table_sizes = set_splits.key_counts[first_sets]
    columns = records(
        DIRECTION_COLUMN,
        len(first_sets),
        category_column=splits["column"][set_splits.positions[first_sets]],
        table=np.cumsum(table_sizes) - table_sizes,
    )

    # A set lists what goes left, so those bits are marked and then all are inverted.
    goes_left, table_starts = np.zeros(table_sizes.sum(), np.int32), columns["table"]
    gap_entries = table_starts[column_numbers[wanted]] + GAP_KEY
    np.add.at(goes_left, gap_entries, (masks * trees.gaps_left[sets.nodes])[wanted])
    set_of_code = np.repeat(np.arange(len(sets.nodes)), np.diff(sets.starts))
    is_wanted = masks[set_of_code] > 0
    set_of_code, keys = set_of_code[is_wanted], FIRST_CODE_KEY + sets.codes[is_wanted]
    np.add.at(goes_left, table_starts[column_numbers[set_of_code]] + keys, masks[set_of_code])
    return _Directions(column_numbers[wanted], masks[wanted], columns, ~goes_left)
