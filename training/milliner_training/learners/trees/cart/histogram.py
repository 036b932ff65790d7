"""Sums a node's rows by bin, for a batch of a few columns at a time.

These trees are deep, so most nodes have far fewer rows than a column has bins. Each bin that gets
a row is therefore flagged in `seen`, and only the flagged bins are read and cleared afterwards.
With two channels:

               the batch's first column          its second
    bin        0     1     2     3    ...        0     1    ...
    seen       0     1     0     1               1     0
    cells      0 0   5 2   0 0   0 9             5 11  0 0

Both arrays are all zero between one batch and the next.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from milliner_models.jit.compiling import I1, I8, I64, int64, intrinsic, routine
from milliner_models.spec.arrays import Array
from milliner_training.learners.trees.binning import BinnedMatrix, narrow_column, wide_column
from milliner_training.learners.trees.cart.criterion import Criterion
from milliner_training.learners.trees.growing.workspace import BINS_AT_ONCE, Workspace

# This many columns are summed in one pass, so that no addition waits for the one before.
BATCH_COLUMNS = 4

# Each thread's list of columns is this long, which keeps it off the others' cache lines.
_PADDED_COLUMNS = 16
# With fewer than one bin in this many occupied, they are cleared one by one.
_SPARSE = 8
_BINS_LISTED_AT_ONCE = 4


class BatchHistograms(NamedTuple):
    """Room for the histograms of one batch. `make_batches` puts one for each thread end to end."""

    columns: Array  # int64 [_PADDED_COLUMNS]
    cells: Array  # int64 [BATCH_COLUMNS, bin_capacity, channels]
    seen: Array  # uint8 [BATCH_COLUMNS, bin_capacity]
    left_totals: Array  # int64 [classes]: scratch space for the scan through one histogram
    bin_capacity: int


def make_batches(workspace: Workspace, classes: int) -> BatchHistograms:
    threads, bins = workspace.threads, BATCH_COLUMNS * workspace.bin_capacity
    return BatchHistograms(
        columns=np.zeros((threads, _PADDED_COLUMNS), np.int64),
        cells=np.zeros((threads, bins * classes), np.int64),
        seen=np.zeros((threads, bins), np.uint8),
        left_totals=np.empty((threads, classes), np.int64),
        bin_capacity=workspace.bin_capacity,
    )


@routine()
def batch_of(batches: BatchHistograms, thread: int, classes: int) -> BatchHistograms:
    bins = BATCH_COLUMNS * batches.bin_capacity
    return BatchHistograms(
        batches.columns + thread * _PADDED_COLUMNS,
        batches.cells + thread * bins * classes,
        batches.seen + thread * bins,
        batches.left_totals + thread * classes,
        batches.bin_capacity,
    )


@routine()
def build_histograms(
    matrix: BinnedMatrix,
    criterion: Criterion,
    rows: Array,
    count: int,
    batch: BatchHistograms,
    size: int,
) -> None:
    """Sum the rows for the batch's first `size` columns, of which only the last may be wide."""
    columns, seen, capacity = batch.columns, batch.seen, batch.bin_capacity
    channels, narrow = criterion.stats[0].channels, size
    if size and columns[size - 1] >= matrix.narrow_columns:
        narrow = size - 1
        wide = wide_column(matrix, columns[narrow])
        for i in range(count):
            cells = batch.cells + criterion.row_channels[i] if channels > 1 else batch.cells
            _add(cells, seen, narrow * capacity + wide[rows[i]], channels, criterion.amounts[i])
    if narrow == 0:
        return

    # The loop over the columns is written out, so that their starts stay in registers.
    last = narrow - 1
    first, stride = narrow_column(matrix, columns[0], count)
    second, _ = narrow_column(matrix, columns[min(1, last)], count)
    third, _ = narrow_column(matrix, columns[min(2, last)], count)
    fourth, _ = narrow_column(matrix, columns[last], count)
    for i in range(count):
        at, amount = rows[i] * stride, criterion.amounts[i]
        cells = batch.cells + criterion.row_channels[i] if channels > 1 else batch.cells
        _add(cells, seen, int64(first[at]), channels, amount)
        if narrow > 1:
            _add(cells, seen, capacity + int64(second[at]), channels, amount)
        if narrow > 2:
            _add(cells, seen, 2 * capacity + int64(third[at]), channels, amount)
        if narrow > 3:
            _add(cells, seen, 3 * capacity + int64(fourth[at]), channels, amount)


@routine()
def _add(cells: Array, seen: Array, bin: int, channels: int, amount: int) -> None:
    seen[bin] = True
    cells[bin * channels] += amount


@routine()
def list_occupied(seen: Array, bin_count: int, occupied: Array) -> int:
    """List one column's flagged bins in rising order, and clear their flags. Returns how many."""
    count = 0
    for first in range(0, bin_count, BINS_AT_ONCE):
        flags = _take_flags(seen + first)
        while True:
            # Several are written whether or not there are so many, and only the real ones are
            # counted. Stopping at the last flag is mispredicted, and slows a deep tree by 4%.
            for _ in range(_BINS_LISTED_AT_ONCE):
                occupied[count] = first + _trailing_zeros(flags)
                if flags:
                    count += 1
                flags &= flags - 1  # clears the lowest flag
            if not flags:
                break
    return count


@routine()
def clear_cells(cells: Array, channels: int, bin_count: int, occupied: Array, count: int) -> None:
    """Put one column's cells back to zero, in whichever way is quickest."""
    if channels == 1:
        for i in range(count):
            cells[occupied[i]] = 0
    elif bin_count <= _SPARSE * count:
        for i in range(bin_count * channels):
            cells[i] = 0
    else:
        for i in range(count):
            for channel in range(channels):
                cells[occupied[i] * channels + channel] = 0


@intrinsic
def _take_flags(_: Any, flags: Any) -> Any:
    """Clear `BINS_AT_ONCE` bytes, and return a bit for each that was set."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        zeros = ir.Constant(ir.VectorType(I8, BINS_AT_ONCE), None)
        address = builder.bitcast(arguments[0], zeros.type.as_pointer())
        found = builder.icmp_unsigned("!=", builder.load(address, align=1), zeros)
        builder.store(zeros, address, align=1)
        return builder.bitcast(found, I64)

    return types.int64(flags), build


@intrinsic
def _trailing_zeros(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set, or 64 if none is."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], I1(0))

    return types.int64(types.int64), build
