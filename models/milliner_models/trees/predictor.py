"""The native predictor: `layout` says what its arrays hold.

Each tile of rows meets a few trees at a time. Blocks take it through their top levels; below
those, every (tree, row) pair that has not reached a leaf advances a level in turn. Nothing
branches on the data, and the pairs' cache misses overlap.
"""

import sys

import numpy as np
from numba import types
from numpy import uint32 as u32
from numpy import uint64 as u64

from milliner_models.arrays import Array
from milliner_models.jit import in_threads, kernel
from milliner_models.steps.base import Kernel
from milliner_models.steps.trees import Trees
from milliner_models.trees.blocks import descend
from milliner_models.trees.layout import lay_out
from milliner_models.trees.tops import BLOCK_SIZE, LANES

# How many (tree, row) pairs advance together.
_PAIRS = 256
# With fewer rows in a tile than this, walking is cheaper than blocks.
_BLOCK_ROWS = 16
# Trees that outgrow the cache meet this many keys, rather than one tile, each time they are read.
_CACHED_WORDS = 1 << 17
_CHUNK_KEYS = 1 << 18
# The pairs that make another thread worth waking.
_THREAD_PAIRS = 50_000

_ROWS = types.Array(types.float32, 2, "C", readonly=True)
# For kernels that only kernels call: these options shorten the time to compile.
_inner = kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def compile_trees(trees: Trees, threads: int) -> Kernel:
    model, width, count = lay_out(trees).packed(), len(trees.base), len(trees.roots)
    features = int(trees.feature.max()) + 1
    # Called directly, which saves numba's look at the arguments' types.
    predict = _predict.compile((_ROWS, types.int32[::1], types.float64[:, ::1]))  # type: ignore[attr-defined]
    shared_from = 2 * max(LANES, _THREAD_PAIRS // count) if threads > 1 else sys.maxsize

    def run(x: Array) -> Array:
        rows, columns = x.shape
        if columns < features:
            raise ValueError(f"These trees read {features} features, and the rows have {columns}.")
        x, sums = np.ascontiguousarray(x, np.float32), np.zeros((rows, width))
        if rows < shared_from:
            predict(x, model, sums)
        else:
            share = -(-rows // (min(threads, 2 * rows // shared_from) * LANES)) * LANES
            parts = [slice(first, first + share) for first in range(0, rows, share)]
            in_threads(lambda part: predict(x[part], model, sums[part]), parts)
        return sums

    return run


@kernel()
def _predict(x: Array, model: Array, sums: Array) -> None:
    numbers, categories, splits = _part(model, 0), _part(model, 1), _part(model, 2)
    bits, blocks, groups = _part(model, 3), _part(model, 4), _part(model, 5)
    answers, trees = _part(model, 6), _part(model, 7)
    starts, outputs = _part(model, 8), _part(model, 9)
    values, constants = _part(model, 10).view(np.float64), _part(model, 11).view(np.float64)
    (rows, width), count, span = sums.shape, len(trees) // 5, int(constants[-1])

    first_set = len(numbers) // 2 * LANES
    first_group = first_set + len(categories) // 2 * LANES
    tile_size = max(first_group + len(groups) // 2 * LANES * (rows >= _BLOCK_ROWS), LANES)
    tiles = max(_CHUNK_KEYS // tile_size, 1) if len(splits) > _CACHED_WORDS else 1
    tiles = min(tiles, rows // LANES + 1)
    scratch = np.empty(2 * _PAIRS + tiles * tile_size + 16, np.int32)
    scratch = scratch[-np.int64(scratch.ctypes.data) // 4 % 16 :]
    at, waiting, keys = scratch[:_PAIRS], scratch[_PAIRS : 2 * _PAIRS], scratch[2 * _PAIRS :]
    # A tree's share of the slots in `at`: a power of two, so that a slot's low bits are its lane.
    lanes = LANES
    while rows < _BLOCK_ROWS and lanes > 1 and lanes >= 2 * rows:
        lanes //= 2

    for chunk in range(0, rows, tiles * LANES):
        end = min(chunk + tiles * LANES, rows)
        for row in range(chunk, end, LANES):
            tile, filled = (row - chunk) // LANES * tile_size, min(LANES, end - row)
            _fill(keys, tile, x, row, filled, numbers, categories)
            if filled >= _BLOCK_ROWS:
                _answer(keys, tile, first_group, filled, groups, answers)
        for first in range(0, count, _PAIRS // lanes):
            group = min(_PAIRS // lanes, count - first)
            for row in range(chunk, end, LANES):
                tile, filled = (row - chunk) // LANES * tile_size, min(LANES, end - row)
                left = _start(
                    at,
                    waiting,
                    keys,
                    tile,
                    filled,
                    lanes,
                    trees,
                    first,
                    group,
                    blocks,
                    len(bits) > 0,
                )
                _walk(at, waiting, left, keys, tile, lanes, splits, bits, first_set)
                if span:
                    _add_dense(sums, row, filled, at, lanes, trees, first, group, values, span)
                else:
                    _add_sparse(sums, row, filled, at, lanes, group, starts, outputs, values)
        for row in range(chunk, end):
            for output in range(width):
                sums[row, output] = constants[output] + sums[row, output] / constants[width]


@kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _part(model: Array, index: int) -> Array:
    return model[model[2 * index] : model[2 * index + 1]]


@_inner
def _fill(
    keys: Array, tile: int, x: Array, row: int, filled: int, numbers: Array, categories: Array
) -> None:
    for index in range(0, len(numbers), 2):
        feature, gap = u32(numbers[u64(index)]), numbers[u64(index + 1)]
        for lane in range(filled):
            value = x[u64(row + lane), feature]
            bits = np.float32(value).view(np.int32)
            keys[u64(tile + lane)] = gap if value != value else bits ^ ((bits >> 31) & 0x7FFFFFFF)
        tile += LANES
    for index in range(0, len(categories), 2):
        feature, known = u32(categories[u64(index)]), categories[u64(index + 1)]
        for lane in range(filled):
            value = x[u64(row + lane), feature]
            code = np.int32(value if (value >= 0) & (value < known) else np.float32(-1))
            keys[u64(tile + lane)] = code + 1 + (value == value)
        tile += LANES


@_inner
def _answer(keys: Array, tile: int, first: int, filled: int, groups: Array, answers: Array) -> None:
    for index in range(len(groups) // 2):
        source, table = tile + groups[u64(2 * index)], groups[u64(2 * index + 1)]
        column = tile + first + index * LANES
        for lane in range(filled):
            keys[u64(column + lane)] = answers[u64(table + keys[u64(source + lane)])]


@_inner
def _start(
    at: Array,
    waiting: Array,
    keys: Array,
    tile: int,
    filled: int,
    lanes: int,
    trees: Array,
    first: int,
    group: int,
    blocks: Array,
    has_sets: bool,
) -> int:
    """Set where each pair is, list those that are at a split, and return how many they are."""
    left = 0
    if filled < _BLOCK_ROWS:
        for lane in range(filled):
            for member in range(group):
                slot, root = member * lanes + lane, trees[u64(5 * (first + member))]
                at[u64(slot)], waiting[u64(left)] = root, slot
                left += root >= 0
        return left
    for member in range(group):
        tree, slots = 5 * (first + member), member * LANES
        root = trees[u64(tree)]
        for lane in range(LANES):
            at[u64(slots + lane)] = root
        for block in range(trees[u64(tree + 1)], trees[u64(tree + 2)], BLOCK_SIZE):
            if has_sets:
                descend(at, slots, keys, tile, blocks, block, True)
            else:
                descend(at, slots, keys, tile, blocks, block, False)
        if trees[u64(tree + 3)]:
            for slot in range(slots, slots + filled):
                waiting[u64(left)] = slot
                left += at[u64(slot)] >= 0
    return left


@_inner
def _walk(
    at: Array,
    waiting: Array,
    left: int,
    keys: Array,
    tile: int,
    lanes: int,
    splits: Array,
    bits: Array,
    first_set: int,
) -> None:
    while left:
        kept = 0
        for index in range(left):
            slot = u32(waiting[u64(index)])
            split = np.int64(at[slot])
            threshold, column = splits[u64(split)], splits[u64(split + 1)]
            key = keys[u64(tile + column + (slot & (lanes - 1)))]
            right = key > threshold
            if len(bits):
                by_set = -np.int64(column >= first_set)
                word = bits[u64((threshold + (key >> 5)) & by_set)]
                right = ((~word >> (key & 31)) & by_set | right & ~by_set) & 1 != 0
            at[slot] = splits[u64(split + 2 + right)]
        for index in range(left):
            slot = u32(waiting[u64(index)])
            waiting[u64(kept)] = slot
            kept += at[slot] >= 0
        left = kept


@_inner
def _add_dense(
    sums: Array,
    row: int,
    filled: int,
    at: Array,
    lanes: int,
    trees: Array,
    first: int,
    group: int,
    values: Array,
    span: int,
) -> None:
    if sums.shape[1] == 1:
        for lane in range(filled):
            total = sums[u64(row + lane), 0]
            for member in range(group):
                total += values[u32(~at[u64(member * lanes + lane)])]
            sums[u64(row + lane), 0] = total
        return
    for member in range(group):
        for place in range(span):
            output = u64(trees[u64(5 * (first + member) + 4)] + place)
            for lane in range(filled):
                leaf = ~at[u64(member * lanes + lane)]
                sums[u64(row + lane), output] += values[u64(leaf * span + place)]


@_inner
def _add_sparse(
    sums: Array,
    row: int,
    filled: int,
    at: Array,
    lanes: int,
    group: int,
    starts: Array,
    outputs: Array,
    values: Array,
) -> None:
    for member in range(group):
        for lane in range(filled):
            leaf = ~at[u64(member * lanes + lane)]
            for index in range(starts[u64(leaf)], starts[u64(leaf + 1)]):
                sums[u64(row + lane), u32(outputs[u64(index)])] += values[u64(index)]
