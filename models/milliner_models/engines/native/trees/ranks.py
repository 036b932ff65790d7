"""Runs trees whose thresholds are float64 on the float32 predictor, with nothing lost.

A split asks only on which side of its threshold a value lies. So each value is replaced by its
rank, the number of its feature's thresholds that are below it, and each threshold by its own rank:

    thresholds      0.1     0.10000000000000003     7.5
    value      -2   0.1     0.10000000000000002     3     8
    rank        0   0       1                       2     3
"""

from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from milliner_models.engines.native.trees.predictor import compile_trees
from milliner_models.engines.native.trees.row_kernels import bind_row_kernel
from milliner_models.engines.native.trees.tiles import TILE_ROWS
from milliner_models.jit.compiling import int64
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import Pinned, allocate, free, pointer
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import StepFunction
from milliner_models.spec.tree_arrays import LEAF, TreeArrays

# Waking another thread pays only if it gets this many values.
_LEAST_THREAD_VALUES = 100_000


class _Cuts(NamedTuple):
    """Column c of the ranks reads `features[c]`, and has `values[starts[c]:starts[c + 1]]`.

    Sets read columns of their own, which have no values.
    """

    column_count: int
    features: Array
    starts: Array
    values: Array


def compile_by_ranks(trees: TreeArrays, threads: int) -> StepFunction:
    ranked, cuts = _ranked(trees)
    rank = bind_row_kernel(
        _rank,
        Pinned(cuts),
        reads=(int(trees.feature.max()) + 1, np.float64),
        writes=(cuts.column_count, np.float32),
        threads=threads,
        rows_per_thread=_LEAST_THREAD_VALUES // (cuts.column_count + 1),
    )
    predict = compile_trees(ranked, threads)
    return lambda x: predict(rank(x))


def _ranked(trees: TreeArrays) -> tuple[TreeArrays, _Cuts]:
    """Trees that read ranks, and how to find those."""
    is_split, compares = trees.feature != LEAF, trees.compares()
    feature, threshold = trees.feature.copy(), np.zeros(len(trees.feature), np.float32)
    readings, feature[is_split] = np.unique((2 * feature + compares)[is_split], return_inverse=True)
    values, places = np.unique(trees.threshold[compares], return_inverse=True)
    # One number for each pair of column and threshold, which sorts by column first.
    stride = np.int64(max(len(values), 1))
    pairs, places = np.unique(feature[compares] * stride + places, return_inverse=True)
    starts = np.searchsorted(pairs // stride, np.arange(len(readings) + 1))
    threshold[compares] = places - starts[feature[compares]]
    ranked = structs.replace(trees, feature=feature, threshold=threshold)
    return ranked, _Cuts(len(readings), readings // 2, starts, values[pairs % stride])


@lean_kernel
def _rank(x: Array, cuts: Any, ranks: Array) -> bool:
    """A gap stays a gap, and a code is rounded down. False if there was no memory to work in."""
    lows, had_memory = allocate(TILE_ROWS)
    if not had_memory:
        return False
    stride, width = x.shape[1], cuts.column_count
    for first in range(0, len(x), TILE_ROWS):
        rows = min(TILE_ROWS, len(x) - first)
        for column in range(width):
            values = pointer(x) + first * stride + cuts.features[column]
            found = pointer(ranks) + first * width + column
            start, count = cuts.starts[column], cuts.starts[column + 1] - cuts.starts[column]
            if count == 0:
                for row in range(rows):
                    found[row * width] = np.floor(values[row * stride])
                continue
            # A row's rank is from `lows[row]` to `count` more. All the rows' binary searches take
            # each step together and with no branch, which compiles to vector instructions.
            for row in range(rows):
                lows[row] = 0
            while count:
                half = (count + 1) >> 1
                middles = cuts.values + (start + half - 1)
                for row in range(rows):
                    lows[row] += half * int64(middles[lows[row]] < values[row * stride])
                count >>= 1
            for row in range(rows):
                found[row * width] = np.nan if np.isnan(values[row * stride]) else lows[row]
    free(lows)
    return True
