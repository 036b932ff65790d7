"""Runs trees on rows. `tiles` and `layout` describe the arrays that it reads.

A walk is one row's way down one tree. A tile of rows meets a group of trees at a time, and each of
those walks has a slot, in which its position is kept:

                       tree 0 of the group       tree 1 of the group
    slot              0     1     2   ...  63   64    65    66   ... 127  ...
    positions       [ ~4    17    ~0  ...  ~4 | 52    ~9    ~7   ...  60 | ... ]
    active_slots    [ 1, 64, 127, ... ]       the walks that are still at a split

`_start_walks` takes the walks through the blocks at the top of each tree. `_finish_walks` then
moves every active walk down one level, again and again, which lets their cache misses overlap.
`_add_leaves` adds up the leaves at which they ended.

Which way a row goes is as good as random, so the processor would often mispredict an `if` on it.
The inner loops therefore use comparisons as numbers, where the comments say so.
"""

from typing import Any

import numpy as np

from milliner_models.engines.native.trees.blocks import descend_block
from milliner_models.engines.native.trees.layout import (
    BIT_IN_WORD,
    DENSE_LEAVES,
    SCALAR_LEAVES,
    WORD_SHIFT,
    lay_out,
)
from milliner_models.engines.native.trees.row_kernels import bind_row_kernel
from milliner_models.engines.native.trees.tiles import TILE_ROWS, fill_tile
from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import LINE, Pinned, aligned, allocate, free, pointer
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import StepFunction
from milliner_models.spec.tree_arrays import TreeArrays

# How many walks advance together.
_SLOTS = 256
# With fewer rows in a tile than this, it is quicker to walk from the roots than to use blocks.
_LEAST_BLOCK_ROWS = 16
# Trees with more splits than this do not fit the cache. Each group of them then meets a chunk of
# several tiles, with about this many keys, before the next group is read.
_CACHED_SPLITS = 1 << 15
_CHUNK_KEYS = 1 << 18
# Waking another thread pays only if it gets this many walks.
_LEAST_THREAD_WALKS = 50_000
# The int32 values that may be skipped to reach the start of a cache line.
_ALIGNMENT_ROOM = LINE // 4


def compile_trees(trees: TreeArrays, threads: int) -> StepFunction:
    return bind_row_kernel(
        _predict,
        Pinned(lay_out(trees)),
        reads=(int(trees.feature.max()) + 1, np.float32),
        writes=(len(trees.base), np.float64),
        threads=threads,
        rows_per_thread=_LEAST_THREAD_WALKS // len(trees.roots),
    )


@lean_kernel
def _predict(x: Array, layout: Any, sums: Array) -> bool:
    """Fills `sums`, which starts as zeros. Returns False if there was no memory to work in."""
    row_count, stride, output_count = len(x), x.shape[1], layout.output_count
    column_count = layout.number_column_count + layout.category_column_count
    # This stays a power of two, so that the low bits of a slot are its row.
    slots_per_tree = TILE_ROWS
    if row_count >= _LEAST_BLOCK_ROWS:
        column_count += layout.direction_column_count
    else:
        while slots_per_tree > 1 and slots_per_tree >= 2 * row_count:
            slots_per_tree //= 2
    trees_per_group = _SLOTS // slots_per_tree
    tile_size, tiles_per_chunk = max(column_count, 1) * TILE_ROWS, 1
    if layout.split_count > _CACHED_SPLITS:
        tiles_per_chunk = min(max(_CHUNK_KEYS // tile_size, 1), row_count // TILE_ROWS + 1)

    memory, had_memory = allocate(_ALIGNMENT_ROOM + 2 * _SLOTS + tiles_per_chunk * tile_size)
    if not had_memory:
        return False
    positions = aligned(memory)
    active_slots = positions + _SLOTS
    tiles = active_slots + _SLOTS

    for start in range(0, row_count, tiles_per_chunk * TILE_ROWS):
        end = min(start + tiles_per_chunk * TILE_ROWS, row_count)
        for row in range(start, end, TILE_ROWS):
            tile, rows = tiles + (row - start) // TILE_ROWS * tile_size, min(TILE_ROWS, end - row)
            uses_blocks = rows >= _LEAST_BLOCK_ROWS
            fill_tile(layout, tile, pointer(x) + row * stride, stride, rows, uses_blocks)

        for first_tree in range(0, layout.tree_count, trees_per_group):
            trees = layout.trees + first_tree
            tree_count = min(trees_per_group, layout.tree_count - first_tree)
            for row in range(start, end, TILE_ROWS):
                tile = tiles + (row - start) // TILE_ROWS * tile_size
                rows, tile_sums = min(TILE_ROWS, end - row), pointer(sums) + row * output_count
                active_count = _start_walks(
                    layout, trees, tree_count, tile, rows, slots_per_tree, positions, active_slots
                )
                _finish_walks(layout, tile, slots_per_tree, positions, active_slots, active_count)
                walks = trees, tree_count, rows, slots_per_tree, positions
                if layout.adds_in_float32:
                    _add_leaves(layout, *walks, tile_sums, np.float32)
                else:
                    _add_leaves(layout, *walks, tile_sums, np.float64)

        for output in range(output_count):
            column, base = pointer(sums) + output, layout.base[output]
            for row in range(start, end):
                column[row * output_count] = base + column[row * output_count] / layout.divisor
    free(memory)
    return True


@routine()
def _start_walks(
    layout: Any,
    trees: Array,
    tree_count: int,
    tile: Array,
    rows: int,
    slots_per_tree: int,
    positions: Array,
    active_slots: Array,
) -> int:
    """Sets each walk's position, lists the slots that are at a split, and returns their number.

    To list them without a branch, every slot is written, and only an active one is counted.
    """
    active_count = 0
    if rows < _LEAST_BLOCK_ROWS:
        for row in range(rows):
            for index in range(tree_count):
                slot, root = index * slots_per_tree + row, trees[index].root
                positions[slot], active_slots[active_count] = root, slot
                active_count += root >= 0
        return active_count

    for index in range(tree_count):
        tree, first_slot = trees[index], index * TILE_ROWS
        tree_positions, root = positions + first_slot, tree.root
        for row in range(TILE_ROWS):
            tree_positions[row] = root
        for block in range(tree.first_block, tree.end_block):
            if layout.category_column_count:
                descend_block(tree_positions, tile, layout.blocks + block, True)
            else:
                descend_block(tree_positions, tile, layout.blocks + block, False)
        if tree.has_lower_splits:
            for slot in range(first_slot, first_slot + rows):
                active_slots[active_count] = slot
                active_count += positions[slot] >= 0
    return active_count


@routine()
def _finish_walks(
    layout: Any,
    tile: Array,
    slots_per_tree: int,
    positions: Array,
    active_slots: Array,
    active_count: int,
) -> None:
    """Moves the active walks down, a level at a time, until each is at a leaf."""
    splits, set_bits, has_sets = layout.splits, layout.set_bits, layout.category_column_count > 0
    last_number_offset = layout.number_column_count * TILE_ROWS - 1
    while active_count:
        for index in range(active_count):
            slot = active_slots[index]
            split, row = splits[positions[slot]], slot & (slots_per_tree - 1)
            key = tile[split.column + row]
            goes_right = int64(key > split.threshold)
            if has_sets:
                # Sets and numbers take the same steps, as `layout` explains, to save a branch.
                # The shift spreads the sign: the mask is all ones for a set, and 0 for a number.
                set_mask = (last_number_offset - split.column) >> 63
                word = (~split.threshold + (key >> WORD_SHIFT)) & set_mask
                goes_right &= set_bits[word] >> (key & BIT_IN_WORD)
            positions[slot] = split.children[goes_right]

        # Walks that have reached a leaf are dropped from the list, again without a branch.
        still_active = 0
        for index in range(active_count):
            slot = active_slots[still_active] = active_slots[index]
            still_active += positions[slot] >= 0
        active_count = still_active


@routine()
def _add_leaves(
    layout: Any,
    trees: Array,
    tree_count: int,
    rows: int,
    slots_per_tree: int,
    positions: Array,
    sums: Array,
    rounded: Any,
) -> None:
    """Adds in the order of the trees, so a row's sums do not depend on the size of its batch."""
    leaves, output_count = layout.leaves, layout.output_count
    is_full = rows == TILE_ROWS and rows * tree_count == _SLOTS
    if is_full and leaves.form == DENSE_LEAVES and output_count == 1:
        # The commonest case of a large batch. With constant bounds the inner loop is unrolled.
        values = leaves.values
        for row in range(TILE_ROWS):
            total = rounded(sums[row])
            for slot in range(0, _SLOTS, TILE_ROWS):
                total += rounded(values[~positions[slot + row]])
            sums[row] = total
        return
    for row in range(rows):
        row_sums = sums + row * output_count
        if leaves.form == SCALAR_LEAVES:
            for index in range(tree_count):
                leaf = ~positions[index * slots_per_tree + row]
                output = trees[index].output
                row_sums[output] = rounded(row_sums[output] + leaves.values[leaf])
        elif leaves.form == DENSE_LEAVES:
            for output in range(output_count):
                total = rounded(row_sums[output])
                for index in range(tree_count):
                    leaf = ~positions[index * slots_per_tree + row]
                    total += rounded(leaves.values[leaf * output_count + output])
                row_sums[output] = total
        else:
            for index in range(tree_count):
                leaf = ~positions[index * slots_per_tree + row]
                for entry in range(leaves.starts[leaf], leaves.starts[leaf + 1]):
                    output = leaves.outputs[entry]
                    row_sums[output] = rounded(row_sums[output] + leaves.values[entry])
