"""Keeps track of which rows are in which node.

`sample_indices` holds every row's number, arranged so that a node's rows are side by side. To split
a node, its spans are partitioned in place. Here rows 0, 3 and 4 go left, with the unweighted row 5:

                  weighted             unweighted
    before     [ 0  1  3  4  6  7 ]     [ 2  5 ]
    after      [ 0  3  4 | 1  6  7 ]    [ 5 | 2 ]
                  left      right      left   right

Unweighted rows are out of the bag, or are kept for validation. No split is chosen by them, but they
are partitioned too, so that their leaves are known without predicting.

For boosting on several threads the rows are first cut into chunks, one for each thread. Each chunk
is arranged as above by itself, so a node has two spans in every chunk.
"""

from typing import Any

import numpy as np

from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import hook
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import GAP_BIN, LAST_BIN, narrow_column, wide_column
from milliner_training.learners.trees.growing.workspace import (
    SPANS_OF_A_NODE,
    UNWEIGHTED,
    WEIGHTED,
    Workspace,
    copy_items,
    spans_of,
)


@routine()
def rows_of_chunk(workspace: Workspace, chunk: int) -> tuple[int, int]:
    """Its first row and the one after its last. It starts at a block, and may be empty."""
    start = min(chunk * workspace.chunk_rows, workspace.matrix.rows)
    return start, min(start + workspace.chunk_rows, workspace.matrix.rows)


@routine()
def init_root_rows(workspace: Workspace, chunk: int, weights: Array) -> None:
    """Give all of a chunk's rows to the root of the next tree, the weighted ones first."""
    start, stop = rows_of_chunk(workspace, chunk)
    indices, spare = workspace.sample_indices, workspace.spare_indices + start
    boundary = start
    for row in range(start, stop):
        if weights[row] > 0:
            boundary += 1
    if boundary == stop:
        for row in range(start, stop):
            indices[row] = row
    else:
        unweighted = 0
        for row in range(start, stop):
            # As in `_partition_rows`, the row is written to both sides and counted on one.
            indices[row - unweighted] = spare[unweighted] = row
            if weights[row] <= 0:
                unweighted += 1
        copy_items(spare, indices + boundary, unweighted)
    spans = spans_of(workspace, workspace.used[0].nodes, chunk)
    spans[WEIGHTED].start, spans[WEIGHTED].stop = start, boundary
    spans[UNWEIGHTED].start, spans[UNWEIGHTED].stop = boundary, stop


@hook
def partition(workspace: Any, chunk: int, parent: int, _: int) -> None:
    """Divide the parent's rows in one chunk between its children."""
    matrix, node = workspace.matrix, workspace.nodes[parent]
    column, left_child = int64(node.column), int64(node.left_child)

    # Either kind of split becomes a table that says of each bin whether it goes left.
    goes_left = workspace.goes_left + chunk * workspace.bin_capacity
    left_bins, threshold_bin = workspace.left_bins + node.first_category, node.threshold_bin
    for bin in range(LAST_BIN + 1):
        goes_left[bin] = np.uint8(bin) <= np.uint8(threshold_bin)
    goes_left[GAP_BIN] = node.gaps_left
    for i in range(node.category_count):
        goes_left[left_bins[i]] = True

    spare = workspace.spare_indices + chunk * workspace.chunk_rows
    whole = spans_of(workspace, parent, chunk)
    left, right = spans_of(workspace, left_child, chunk), spans_of(workspace, left_child + 1, chunk)
    for kind in range(SPANS_OF_A_NODE):
        start, stop = whole[kind].start, whole[kind].stop
        rows, count = workspace.sample_indices + start, stop - start
        if column < matrix.narrow_columns:
            bins, stride = narrow_column(matrix, column, int64(node.rows))
            lefts = _partition_rows(rows, count, bins, stride, goes_left, spare)
        else:
            lefts = _partition_rows(rows, count, wide_column(matrix, column), 1, goes_left, spare)
        left[kind].start, left[kind].stop = start, start + lefts
        right[kind].start, right[kind].stop = start + lefts, stop

    # The next split rewrites the table only up to `LAST_BIN`, and a wide column's bins go further.
    for i in range(node.category_count):
        goes_left[left_bins[i]] = False


@routine()
def _partition_rows(
    rows: Array, count: int, bins: Array, stride: int, goes_left: Array, spare: Array
) -> int:
    """Move the rows that go left to the front, keeping both sides in order, and count them."""
    lefts = rights = 0
    for i in range(count):
        row = rows[i]
        is_left = int64(goes_left[bins[row * stride]])
        # The row is written to both sides and counted on one. An `if` is often mispredicted here,
        # and slows a whole tree by a tenth.
        rows[lefts] = spare[rights] = row
        lefts, rights = lefts + is_left, rights + (1 - is_left)
    copy_items(spare, rows + lefts, rights)
    return lefts
