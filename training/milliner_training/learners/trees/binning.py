"""Turns a table into small whole numbers, its bins.

Bin 0 holds the gaps. A number's bin b takes the values in `(edges[b - 1], edges[b]]`, and a
category's bin is its code plus one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import in_threads, lean_kernel
from milliner_models.jit.pointers import Pinned, pointer
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.bin_edges import ROWS_AT_ONCE, find_edges, sample_rows

GAP_BIN = 0
LAST_BIN = 255

_BIN_BITS = 8
_EDGES = LAST_BIN + 1
# Partitioning is quicker from a plain column, but among more than these it takes little time.
_MOST_COLUMNS_COPIED = 64
_CELLS_FOR_A_THREAD = 50_000
# A node with fewer than one row in this many has few of them on any cache line.
_SCATTERED = 16


class BinnedMatrix(NamedTuple):
    """The bins as kernels read them.

    The narrow columns, whose bins fit a byte, come first. They lie side by side in tiles, so one
    pass over a tile's rows serves several columns. The wide columns, those with more than
    `LAST_BIN` categories, follow. With narrow columns a to d, a wide column e and three rows:

        tiles       a0 b0  a1 b1  a2 b2 | c0 d0  c1 d1  c2 d2       tile_width = 2
        by_column   a0 a1 a2 | b0 b1 b2 | c0 c1 c2 | d0 d1 d2       by_column_stride = 1
        wide        e0 e1 e2

    Where a second copy would not pay, `by_column` is `tiles` itself, with the tiles' stride.
    """

    rows: int
    columns: int
    narrow_columns: int
    tiles: Array  # uint8 [tiles, rows, tile_width]
    tile_width: int
    tile_starts: Array  # int64 [narrow_columns]: where each column's first row is in `tiles`
    by_column: Array
    by_column_stride: int
    by_column_starts: Array
    wide: Array  # int32 [columns - narrow_columns, rows]
    bin_counts: Array  # int32 [columns]: how many bins each has, with the gaps'
    is_categorical: Array  # uint8 [columns]


@dataclass(frozen=True)
class BinnedTable:
    matrix: BinnedMatrix
    features: Array  # int32 [columns]: each column's place in X
    edges: Array  # float32 [columns, LAST_BIN + 1]


def bin_table(
    tables: Sequence[Array],
    levels: Sequence[int],
    weights: Array,
    max_bins: int,
    threads: int,
    max_tile_width: int | None = None,
) -> BinnedTable:
    """The rows of all `tables`, one after another, with edges from the first's weighted rows.

    With `max_tile_width`, every thread gets the same number of tiles.
    """
    X = tables[0]
    categories = np.array(levels or [0] * X.shape[1], np.int32)
    features = np.argsort(categories > LAST_BIN, kind="stable").astype(np.int32)
    categories = categories[features]
    matrix = _empty_matrix(sum(map(len, tables)), categories, threads, max_tile_width)
    edges = np.full((matrix.columns, _EDGES), np.inf, np.float32)
    edges[:, GAP_BIN] = -np.inf
    sample, pinned = sample_rows(weights), Pinned(matrix)
    numeric, max_bins = np.flatnonzero(categories == 0), min(int(max_bins), LAST_BIN)
    threads = max(1, min(threads, X.size // _CELLS_FOR_A_THREAD))

    def fill_edges(thread: int) -> None:
        columns = numeric[_part(len(numeric), thread, threads)]
        own_edges = [edges[column] for column in columns]
        matrix.bin_counts[columns] = find_edges(X, sample, features[columns], max_bins, own_edges)

    def fill_bins(thread: int) -> None:
        first_row = 0
        for table in tables:
            rows = _part(len(table), thread, threads)
            _map_to_bins(table[rows], first_row + rows.start, features, edges, pinned)
            first_row += len(table)

    in_threads(fill_edges, range(threads))
    in_threads(fill_bins, range(threads))
    return BinnedTable(matrix, features, edges)


def _part(count: int, thread: int, threads: int) -> slice:
    return slice(count * thread // threads, count * (thread + 1) // threads)


def _empty_matrix(
    rows: int, categories: Array, threads: int, max_tile_width: int | None
) -> BinnedMatrix:
    narrow = int((categories <= LAST_BIN).sum())
    is_copied = narrow <= _MOST_COLUMNS_COPIED
    width = max(1, narrow) if is_copied else 1
    if max_tile_width and narrow:
        width = math.ceil(narrow / (threads * math.ceil(narrow / (max_tile_width * threads))))
    stride = 1 if is_copied else width
    tiles = np.zeros((math.ceil(narrow / width), rows, width), np.uint8)

    def starts(width: int) -> Array:
        places = [(column - column % width) * rows + column % width for column in range(narrow)]
        return np.array(places, np.int64)

    return BinnedMatrix(
        rows=rows,
        columns=len(categories),
        narrow_columns=narrow,
        tiles=tiles,
        tile_width=width,
        tile_starts=starts(width),
        by_column=tiles if stride == width else np.empty((narrow, rows, 1), np.uint8),
        by_column_stride=stride,
        by_column_starts=starts(stride),
        wide=np.empty((len(categories) - narrow, rows), np.int32),
        bin_counts=categories + 1,
        is_categorical=(categories > 0).astype(np.uint8),
    )


@routine()
def narrow_column(matrix: BinnedMatrix, column: int, node_rows: int) -> tuple[Array, int]:
    """The column's start and stride, in the copy that suits a node with this many rows.

    A few scattered rows are read from the tiles, where the next column is on the same cache lines.
    """
    if node_rows * _SCATTERED < matrix.rows:
        return matrix.tiles + matrix.tile_starts[column], matrix.tile_width
    return matrix.by_column + matrix.by_column_starts[column], matrix.by_column_stride


@routine()
def wide_column(matrix: BinnedMatrix, column: int) -> Array:
    return matrix.wide + (column - matrix.narrow_columns) * matrix.rows


@lean_kernel
def _map_to_bins(X: Array, first_row: int, features: Array, edges: Array, matrix: Any) -> None:
    """Write the bins of X's rows to the matrix, from `first_row` on."""
    stride, width = X.shape[1], matrix.tile_width
    for start in range(0, len(X), ROWS_AT_ONCE):
        count, row = min(ROWS_AT_ONCE, len(X) - start), first_row + start
        for column in range(matrix.columns):
            values = pointer(X) + (start * stride + features[column])
            categories = matrix.bin_counts[column] - 1
            if column >= matrix.narrow_columns:
                wide = wide_column(matrix, column) + row
                for i in range(count):
                    wide[i] = _category_bin(values[i * stride], categories)
                continue
            tiled = matrix.tiles + (matrix.tile_starts[column] + row * width)
            if matrix.is_categorical[column]:
                for i in range(count):
                    tiled[i * width] = _category_bin(values[i * stride], categories)
            else:
                own_edges = pointer(edges) + column * _EDGES
                for i in range(count):
                    tiled[i * width] = _number_bin(values[i * stride], own_edges)
            if matrix.by_column_stride < width:
                copy = matrix.by_column + (matrix.by_column_starts[column] + row)
                for i in range(count):
                    copy[i] = tiled[i * width]


@routine()
def _category_bin(code: float, categories: int) -> int:
    return int(code) + 1 if 0 <= code < categories else GAP_BIN


@routine()
def _number_bin(value: float, edges: Array) -> int:
    """A binary search for the last edge below the value. Edges that are not in use are infinite."""
    below = 0
    for halvings in range(1, _BIN_BITS + 1):
        step = _EDGES >> halvings
        # An `if` here is mispredicted half of the time, and makes binning several times as slow.
        below += step * (edges[below + step] < value)
    # No edge is below NaN, so the search leaves a gap in `GAP_BIN`.
    return below if math.isnan(value) else below + 1
