"""Calls a kernel that fills a row of its output from each row of its input."""

import sys
from typing import Any

import numba
import numpy as np
from numba import types

from milliner_models.engines.native.trees.tiles import TILE_ROWS
from milliner_models.jit.kernel import in_threads, row_shares
from milliner_models.jit.pointers import Pinned
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import StepFunction


def bind_row_kernel(
    kernel: Any,
    constants: Pinned[Any],
    *,
    reads: tuple[int, type],
    writes: tuple[int, type],
    threads: int,
    rows_per_thread: int,
) -> StepFunction:
    """`kernel(x, constants, out)` is given zeros in `out`, and says whether it had memory.

    `reads` and `writes` are each a number of columns and their type.
    """
    (features, x_dtype), (width, out_dtype) = reads, writes
    x_type = types.Array(numba.from_dtype(x_dtype), 2, "C", readonly=True)
    # Calling the compiled code directly saves numba's look at the arguments' types.
    fill = kernel.compile((x_type, constants.numba_type, numba.from_dtype(out_dtype)[:, ::1]))
    rows_per_thread = max(TILE_ROWS, rows_per_thread)
    threaded_from = 2 * rows_per_thread if threads > 1 else sys.maxsize

    def run(x: Array) -> Array:
        rows, columns = x.shape
        if columns < features:
            raise ValueError(f"These trees read {features} features, and the rows have {columns}.")
        x = np.ascontiguousarray(x, x_dtype)
        out: Array = np.zeros((rows, width), out_dtype)
        if rows < threaded_from:
            had_memory = fill(x, constants, out)
        else:
            parts = row_shares(rows, threads, rows_per_thread, TILE_ROWS)
            had_memory = all(in_threads(lambda part: fill(x[part], constants, out[part]), parts))
        if not had_memory:
            raise MemoryError
        return out

    return run
