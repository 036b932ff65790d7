"""The native predictor: `layout` says what its arrays hold.

Each tile of rows meets a few trees at a time. Blocks take it through their top levels; below
those, every (tree, row) pair that has not reached a leaf advances a level in turn. Nothing
branches on the data, and the pairs' cache misses overlap.
"""

import sys
from typing import Any

import numpy as np
from numba import types

from milliner_models.engines.native.trees.blocks import descend
from milliner_models.engines.native.trees.layout import lay_out
from milliner_models.engines.native.trees.tops import BLOCK_SIZE, LANES
from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import in_threads, lean_kernel, row_shares
from milliner_models.jit.pointers import LINE, Pinned, aligned, allocate, free, pointer
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Kernel
from milliner_models.steps.trees import Trees

# How many (tree, row) pairs advance together.
_PAIRS = 256
# With fewer rows in a tile than this, walking is cheaper than blocks.
_BLOCK_ROWS = 16
# Trees that outgrow the cache meet this many keys, rather than one tile, each time they are read.
_CACHED_SPLITS = 1 << 15
_CHUNK_KEYS = 1 << 18
# The pairs that make another thread worth waking.
_THREAD_PAIRS = 50_000

_ROWS = types.Array(types.float32, 2, "C", readonly=True)
_SUMS = types.Array(types.float64, 2, "C")


def compile_trees(trees: Trees, threads: int) -> Kernel:
    model, width = Pinned(lay_out(trees)), len(trees.base)
    features = int(trees.feature.max()) + 1
    # Called directly, which saves numba's look at the arguments' types.
    predict = _predict.compile((_ROWS, model.numba_type, _SUMS))  # type: ignore[attr-defined]
    least = max(LANES, _THREAD_PAIRS // len(trees.roots))
    shared_from = 2 * least if threads > 1 else sys.maxsize

    def run(x: Array) -> Array:
        rows, columns = x.shape
        if columns < features:
            raise ValueError(f"These trees read {features} features, and the rows have {columns}.")
        x, sums = np.ascontiguousarray(x, np.float32), np.zeros((rows, width))
        if rows < shared_from:
            had_room = predict(x, model, sums)
        else:
            parts = row_shares(rows, threads, least, LANES)
            had_room = all(in_threads(lambda part: predict(x[part], model, sums[part]), parts))
        if not had_room:
            raise MemoryError
        return sums

    return run


@lean_kernel
def _predict(x: Array, model: Any, all_sums: Array) -> bool:
    """False if there was no memory to work in."""
    rows, stride, width = len(x), x.shape[1], model.width
    columns = model.number_columns + model.category_columns
    tile_size = max(columns + model.answer_columns * (rows >= _BLOCK_ROWS), 1) * LANES
    tiles = max(_CHUNK_KEYS // tile_size, 1) if model.split_count > _CACHED_SPLITS else 1
    tiles = min(tiles, rows // LANES + 1)
    room, had_room = allocate(2 * _PAIRS + tiles * tile_size + LINE // 4)
    if not had_room:
        return False
    at = aligned(room)
    waiting, keys = at + _PAIRS, at + 2 * _PAIRS
    # A tree's share of the slots in `at`: a power of two, so that a slot's low bits are its lane.
    lanes = LANES
    while rows < _BLOCK_ROWS and lanes > 1 and lanes >= 2 * rows:
        lanes //= 2

    for chunk in range(0, rows, tiles * LANES):
        end = min(chunk + tiles * LANES, rows)
        for row in range(chunk, end, LANES):
            tile = keys + (row - chunk) // LANES * tile_size
            _fill(model, tile, pointer(x) + row * stride, stride, min(LANES, end - row))
        for first in range(0, model.tree_count, _PAIRS // lanes):
            trees, group = model.trees + 5 * first, min(_PAIRS // lanes, model.tree_count - first)
            for row in range(chunk, end, LANES):
                tile, filled = keys + (row - chunk) // LANES * tile_size, min(LANES, end - row)
                left = _start(model, tile, filled, lanes, trees, group, at, waiting)
                _walk(model, tile, lanes, at, waiting, left)
                _add(model, pointer(all_sums) + row * width, filled, lanes, trees, group, at)
        for output in range(width):
            sums, base = pointer(all_sums) + output, model.base[output]
            for row in range(chunk, end):
                sums[row * width] = base + sums[row * width] / model.divisor
    free(room)
    return True


@routine()
def _fill(model: Any, tile: Array, x: Array, stride: int, filled: int) -> None:
    keys = tile
    for index in range(model.number_columns):
        values, gap = x + model.numbers[2 * index], model.numbers[2 * index + 1]
        for lane in range(filled):
            value = values[lane * stride]
            bits = np.float32(value).view(np.int32)
            keys[lane] = gap if value != value else bits ^ ((bits >> 31) & 0x7FFFFFFF)
        keys = keys + LANES
    for index in range(model.category_columns):
        values, known = x + model.categories[2 * index], model.categories[2 * index + 1]
        for lane in range(filled):
            value = values[lane * stride]
            code = np.int32(value if (value >= 0) & (value < known) else np.float32(-1))
            keys[lane] = code + 1 + (value == value)
        keys = keys + LANES
    for index in range(model.answer_columns if filled >= _BLOCK_ROWS else 0):
        codes, answers = tile + model.groups[2 * index], model.answers + model.groups[2 * index + 1]
        for lane in range(filled):
            keys[lane] = answers[codes[lane]]
        keys = keys + LANES


@routine()
def _start(
    model: Any,
    tile: Array,
    filled: int,
    lanes: int,
    trees: Array,
    group: int,
    at: Array,
    waiting: Array,
) -> int:
    """Set where each pair is, list those that are at a split, and return how many they are."""
    left = 0
    if filled < _BLOCK_ROWS:
        for lane in range(filled):
            for member in range(group):
                slot, root = member * lanes + lane, trees[5 * member]
                at[slot], waiting[left] = root, slot
                left += root >= 0
        return left
    for member in range(group):
        tree, slots = trees + 5 * member, member * LANES
        root = tree[0]
        for lane in range(LANES):
            at[slots + lane] = root
        for block in range(tree[1], tree[2], BLOCK_SIZE):
            if model.category_columns:
                descend(at + slots, tile, model.blocks + block, True)
            else:
                descend(at + slots, tile, model.blocks + block, False)
        if tree[3]:
            for slot in range(slots, slots + filled):
                waiting[left] = slot
                left += at[slot] >= 0
    return left


@routine()
def _walk(model: Any, tile: Array, lanes: int, at: Array, waiting: Array, left: int) -> None:
    splits, bits = model.splits, model.bits
    last_number, has_sets = model.number_columns * LANES - 1, model.category_columns > 0
    while left:
        kept = 0
        for index in range(left):
            slot = waiting[index]
            split = splits + at[slot]
            threshold, column = split[0], split[1]
            key = tile[column + (slot & (lanes - 1))]
            right = int64(key > threshold)
            if has_sets:
                # A number reads the word of ones.
                place = ((key >> 5) + ~threshold) & ((last_number - column) >> 63)
                right &= bits[place] >> (key & 31)
            at[slot] = split[2 + right]
        for index in range(left):
            slot = waiting[kept] = waiting[index]
            kept += at[slot] >= 0
        left = kept


@routine()
def _add(
    model: Any, sums: Array, filled: int, lanes: int, trees: Array, group: int, at: Array
) -> None:
    values, width, span = model.values, model.width, model.span
    for lane in range(filled):
        own = sums + lane * width
        if span == 1 and width > 1:
            for member in range(group):
                own[trees[5 * member + 4]] += values[~at[member * lanes + lane]]
        elif span:
            for output in range(width):
                total = own[output]
                for member in range(group):
                    total += values[~at[member * lanes + lane] * span + output]
                own[output] = total
        else:
            for member in range(group):
                leaf = ~at[member * lanes + lane]
                for index in range(model.starts[leaf], model.starts[leaf + 1]):
                    own[model.outputs[index]] += values[index]
