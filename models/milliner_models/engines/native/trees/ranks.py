"""Runs trees whose thresholds are float64 on the float32 predictor, with nothing lost.

A split asks only on which side of its threshold a value lies. So each value is replaced by its
rank, the number of its feature's thresholds that are below it, and each threshold by its own rank:

    thresholds      0.1     0.10000000000000003     7.5
    value      -2   0.1     0.10000000000000002     3     8
    rank        0   0       1                       2     3
"""

import numpy as np
from msgspec import structs

from milliner_models.engines.native.trees.predictor import compile_trees
from milliner_models.engines.native.trees.tiles import TILE_ROWS
from milliner_models.jit.compiling import int64
from milliner_models.jit.kernel import in_threads, lean_kernel, row_shares
from milliner_models.jit.pointers import pointer
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import StepFunction
from milliner_models.spec.tree_arrays import LEAF, TreeArrays

# Waking another thread pays only if it gets this many values.
_LEAST_THREAD_VALUES = 50_000


def compile_by_ranks(trees: TreeArrays, threads: int) -> StepFunction:
    ranked, sources, cuts, starts = _ranked(trees)
    predict, features = compile_trees(ranked, threads), int(trees.feature.max()) + 1
    rows_per_thread = max(TILE_ROWS, _LEAST_THREAD_VALUES // (len(sources) + 1))

    def run(x: Array) -> Array:
        rows, columns = x.shape
        if columns < features:
            raise ValueError(f"These trees read {features} features, and the rows have {columns}.")
        x, ranks = np.ascontiguousarray(x, np.float64), np.empty((rows, len(sources)), np.float32)
        if threads == 1 or rows < 2 * rows_per_thread:
            _rank(x, sources, cuts, starts, ranks)
        else:
            parts = row_shares(rows, threads, rows_per_thread, TILE_ROWS)
            in_threads(lambda part: _rank(x[part], sources, cuts, starts, ranks[part]), parts)
        return predict(ranks)

    return run


def _ranked(trees: TreeArrays) -> tuple[TreeArrays, Array, Array, Array]:
    """Trees that read ranks, and for each column of those its feature and its thresholds.

    Column c has `cuts[starts[c]:starts[c + 1]]`. Sets read columns of their own, which have none.
    """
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
    return ranked, readings // 2, values[pairs % stride], starts


@lean_kernel
def _rank(x: Array, sources: Array, cuts: Array, starts: Array, ranks: Array) -> None:
    """A gap stays a gap, and a category's code is rounded down."""
    for first in range(0, len(x), TILE_ROWS):
        for column in range(len(sources)):
            own, count = pointer(cuts) + starts[column], starts[column + 1] - starts[column]
            feature = sources[column]
            for row in range(first, min(first + TILE_ROWS, len(x))):
                value, low, left = x[row, feature], 0, count
                if count == 0:
                    ranks[row, column] = np.floor(value)
                    continue
                # A binary search with no branch on the value, so several rows' searches overlap.
                while left > 1:
                    half = left >> 1
                    low += half * int64(own[low + half - 1] < value)
                    left -= half
                ranks[row, column] = low + int64(own[low] < value) if value == value else np.nan
