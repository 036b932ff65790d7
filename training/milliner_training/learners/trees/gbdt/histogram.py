"""A node's packed sums of gradients and hessians, for each bin of every column.

Columns are summed in groups: a group is a tile of the binned matrix, or one wide column. One
thread builds a group, in one pass over the node's rows. A histogram is its groups end to end:

    | header | column a | column b | padding | header | column c | ...
      Σ g²     <-stride->

A categorical column has each bin's own sums. A numeric column has cumulative sums, which are what
the search for a threshold needs. Its gaps' bin stands apart:

    bin           0 (gaps)   1     2         3
    categorical   s0         s1    s2        s3
    numeric       s0         s1    s1 + s2   s1 + s2 + s3

Either kind can be subtracted, so only the smaller of two siblings is built from its rows. The
larger takes over the parent's histogram, and takes the smaller's sums away from it:

    before    pool[3] = parent                pool[5] is free
    after     pool[3] = parent - smaller      pool[5] = smaller
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from milliner_models.jit.compiling import I8, I32, I64, call, int64, intrinsic, routine
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import GAP_BIN, LAST_BIN, wide_column
from milliner_training.learners.trees.growing.packed_sums import gradient_of
from milliner_training.learners.trees.growing.workspace import (
    LOOK_AHEAD,
    WEIGHTED,
    Workspace,
    most_leaves,
    spans_of,
)

# The histograms of this many columns fit the fastest cache.
MAX_TILE_WIDTH = 16

_LINE_CELLS = 8  # how many int64 fill a cache line
HEADER_CELLS = _LINE_CELLS
# The header's one cell in use, which has the sum of the rows' squared gradients.
SUM_OF_SQUARES = 0
# This is more than the bins need, so that the columns' first bins do not compete for one cache set.
COLUMN_STRIDE = LAST_BIN + 1 + _LINE_CELLS
# Growing into the smaller child halves the rows each time, so no more than these are held at once.
_MOST_DEPTH_FIRST = 33


class HistogramPool(NamedTuple):
    groups: int
    group_columns: Array  # int32 [groups + 1]: each group's first column
    group_starts: Array  # int64 [groups]: each group's first cell within a histogram
    histogram_cells: int
    capacity: int
    cells: Array  # int64 [capacity, histogram_cells]
    free: Array  # int32 [capacity]: a stack of the histograms that no node holds
    free_count: Array  # int64 [1]


def make_pool(workspace: Workspace) -> HistogramPool:
    matrix, narrow = workspace.matrix, workspace.matrix.narrow_columns
    first_columns = [*range(0, narrow, matrix.tile_width), *range(narrow, matrix.columns + 1)]
    tile_cells = [matrix.tile_width * COLUMN_STRIDE] * len(matrix.tiles)
    wide_cells = (matrix.bin_counts[narrow:] // _LINE_CELLS + 1) * _LINE_CELLS
    sizes = [HEADER_CELLS + cells + _LINE_CELLS for cells in [*tile_cells, *wide_cells]]
    starts = np.cumsum([0, *sizes], dtype=np.int64)
    if workspace.max_leaves:
        capacity = most_leaves(matrix.rows, workspace.max_depth, workspace.max_leaves) + 1
    else:
        capacity = min(workspace.max_depth + 1, _MOST_DEPTH_FIRST)
    return HistogramPool(
        groups=len(sizes),
        group_columns=np.array(first_columns, np.int32),
        group_starts=starts[:-1],
        histogram_cells=int(starts[-1]),
        capacity=capacity,
        cells=np.empty((capacity, starts[-1]), np.int64),
        free=np.empty(capacity, np.int32),
        free_count=np.zeros(1, np.int64),
    )


@routine()
def release_all(pool: HistogramPool) -> None:
    pool.free_count[0] = pool.capacity
    for i in range(pool.capacity):
        pool.free[i] = pool.capacity - 1 - i


@routine()
def acquire(pool: HistogramPool) -> int:
    pool.free_count[0] -= 1
    return int64(pool.free[pool.free_count[0]])


@routine()
def release(pool: HistogramPool, histogram: int) -> None:
    pool.free[pool.free_count[0]] = histogram
    pool.free_count[0] += 1


@routine()
def group_cells(pool: HistogramPool, histogram: int, group: int) -> Array:
    return pool.cells + (histogram * pool.histogram_cells + int64(pool.group_starts[group]))


@routine()
def build_group(
    workspace: Workspace, packed: Array, node: int, first: int, stop: int, group: Array
) -> None:
    """Fill the cells of the group of columns from `first` to `stop` with the node's rows."""
    matrix, columns, width = workspace.matrix, group + HEADER_CELLS, stop - first
    for j in range(width):
        cells = columns + j * COLUMN_STRIDE
        for bin in range(matrix.bin_counts[first + j]):
            cells[bin] = 0

    squares = 0
    for chunk in range(workspace.chunks):
        span = spans_of(workspace, node, chunk)[WEIGHTED]
        rows, count = workspace.sample_indices + span.start, span.stop - span.start
        if first < matrix.narrow_columns:
            tile = matrix.tiles + matrix.tile_starts[first]
            squares += _add_rows(rows, count, packed, tile, matrix.tile_width, width, columns)
        else:
            squares += _add_rows(rows, count, packed, wide_column(matrix, first), 1, 1, columns)
    group[SUM_OF_SQUARES] = squares

    for j in range(width):
        if not matrix.is_categorical[first + j]:
            cells, total = columns + j * COLUMN_STRIDE, 0
            for bin in range(GAP_BIN + 1, matrix.bin_counts[first + j]):
                total += cells[bin]
                cells[bin] = total


@routine()
def subtract(cells: Array, other: Array, count: int) -> None:
    for i in range(count):
        cells[i] -= other[i]


@routine()
def _add_rows(
    rows: Array, count: int, packed: Array, tile: Array, stride: int, width: int, columns: Array
) -> int:
    """Add each row to its bin in `width` columns. Returns the sum of the squared gradients."""
    squares = 0
    for i in range(count):
        ahead = rows[i + LOOK_AHEAD]
        _prefetch(tile + ahead * stride)
        _prefetch(packed + ahead)
        amount = packed[rows[i]]
        squares += gradient_of(amount) * gradient_of(amount)
        _add_row(columns, tile + rows[i] * stride, amount, width)
    return squares


@intrinsic
def _add_row(_: Any, columns: Any, bins: Any, amount: Any, width: Any) -> Any:
    """`for j in range(width): columns[j * COLUMN_STRIDE + bins[j]] += amount`.

    The loop is written out for the widest tile, last column first, and is entered by a jump that
    skips the columns beyond `width`. That leaves two instructions for each column.
    """

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        columns, bins, amount, width = arguments
        # Block n is entered when n columns remain.
        blocks = [builder.append_basic_block() for _ in range(MAX_TILE_WIDTH + 1)]
        switch = builder.switch(width, blocks[0])
        for j in range(MAX_TILE_WIDTH):
            switch.add_case(j + 1, blocks[j + 1])
            builder.position_at_end(blocks[j + 1])
            bin = builder.zext(builder.load(builder.gep(bins, [I64(j)])), I64)
            cell = builder.gep(columns, [builder.add(bin, I64(j * COLUMN_STRIDE))])
            builder.store(builder.add(builder.load(cell), amount), cell)
            builder.branch(blocks[j])
        builder.position_at_end(blocks[0])

    return types.void(columns, bins, types.int64, types.int64), build


@intrinsic
def _prefetch(_: Any, pointer: Any) -> Any:
    """Start to fetch this address into the cache."""
    for_reading, into_every_cache, as_data = I32(0), I32(3), I32(1)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address = builder.bitcast(arguments[0], I8.as_pointer())
        hints = (for_reading, into_every_cache, as_data)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)

    return types.void(pointer), build
