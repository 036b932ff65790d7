"""Matrix products that skip the zeros which ReLU, dropout and max-pooling leave behind.

`S B` is computed for one block of B at a time, which is first copied to the stack:

        S                        block of B                      out
    . 3 . . 7 .    row 1   [ RUN | RUN | RUN | RUN ]  * 3
                   row 4   [ RUN | RUN | RUN | RUN ]  * 7    [ sum0 | sum1 | sum2 | sum3 ]

Each row of S gives a mask with a bit for every value that is not zero. Only those rows of the block
are read, and their four sums stay in registers until the row is done.
"""

import numpy as np

from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import pointer
from milliner_models.jit.vectors import (
    LANES,
    load,
    lowest_bit,
    nonzero_bits,
    on_stack,
    repeat,
    store,
    where_less,
    zeros,
)
from milliner_models.spec.arrays import Array

# The columns of B and of the output move in vectors of this many, which must be adjacent in memory.
RUN = 2 * LANES
# A block has up to one row for each bit of a mask, which is an int64.
_BLOCK_ROWS = 64
_BLOCK_COLUMNS = 4 * RUN
_BLOCK_SIZE = _BLOCK_ROWS * _BLOCK_COLUMNS

_SAMPLE_SIZE = 256
# About 2^32 over the golden ratio. Its multiples, modulo 2^32, are evenly spread with no period.
_GOLDEN_STEP = 2654435761


@lean_kernel
def density(X: Array) -> float:
    """Estimates from a sample what fraction of a flat array is not zero."""
    count = 0
    for i in range(_SAMPLE_SIZE):
        fraction = (i * _GOLDEN_STEP) & 0xFFFFFFFF  # of 2^32
        if pointer(X)[(fraction * len(X)) >> 32] != 0:
            count += 1
    return count / _SAMPLE_SIZE


@lean_kernel
def has_runs(columns: Array) -> bool:
    """Whether the offsets are consecutive within each run of `RUN` columns."""
    for j in range(1, len(columns)):
        if j % RUN != 0 and columns[j] != columns[j - 1] + 1:
            return False
    return True


@lean_kernel
def sparse_product(
    S: Array,
    B: Array,
    B_rows: Array,
    B_columns: Array,
    out: Array,
    out_rows: Array,
    out_columns: Array,
    bias: Array,
    floor: float,
    accumulate: bool,
) -> None:
    """Writes `max(S B + bias, floor)` to `out`, or with `accumulate` adds `S B` to it.

    B and `out` are gathered: element `i, j` of B is `B.flat[B_rows[i] + B_columns[j]]`.
    """
    block, zero, mask_zero = on_stack(_BLOCK_SIZE), zeros(RUN), zeros(_BLOCK_ROWS)
    inner, columns = S.shape[1], len(B_columns)
    # The rows of B are divided evenly among as few blocks as will hold them.
    block_count = (inner + _BLOCK_ROWS - 1) // _BLOCK_ROWS
    rows_per_block = (inner + block_count - 1) // block_count
    for top in range(0, inner, rows_per_block):
        depth = min(rows_per_block, inner - top)
        # The floor applies only to a finished sum.
        least = repeat(floor if top + depth == inner else -np.inf, zero)
        for start in range(0, columns, _BLOCK_COLUMNS):
            # Past the last column, `load` reads nothing and the block is filled with zeros.
            for k in range(depth):
                for j in range(start, start + _BLOCK_COLUMNS, RUN):
                    at = pointer(B_rows)[top + k] + pointer(B_columns)[min(j, columns - 1)]
                    run = load(B, at, columns - j, zero)
                    store(block, k * _BLOCK_COLUMNS + j - start, RUN, run)

            next_mask = nonzero_bits(load(S, top, depth, mask_zero))
            for i in range(len(S)):
                row, next_row = i * inner + top, min(i + 1, len(S) - 1) * inner + top
                # Each mask is made a row early, so that the loop below never has to wait for it.
                mask, next_mask = next_mask, nonzero_bits(load(S, next_row, depth, mask_zero))
                sum0 = sum1 = sum2 = sum3 = zero
                while mask:
                    k = lowest_bit(mask)
                    mask &= mask - 1  # clears that bit
                    factor, at = repeat(pointer(S)[row + k], zero), k * _BLOCK_COLUMNS
                    sum0 = sum0 + factor * load(block, at, RUN, zero)
                    sum1 = sum1 + factor * load(block, at + RUN, RUN, zero)
                    sum2 = sum2 + factor * load(block, at + 2 * RUN, RUN, zero)
                    sum3 = sum3 + factor * load(block, at + 3 * RUN, RUN, zero)

                out_row = pointer(out_rows)[i]
                for j in range(start, min(start + _BLOCK_COLUMNS, columns), RUN):
                    at, count = out_row + pointer(out_columns)[j], columns - j
                    if accumulate or top > 0:
                        sum0 = sum0 + load(out, at, count, zero)
                    elif len(bias):
                        sum0 = sum0 + load(bias, j, count, zero)
                    store(out, at, count, where_less(sum0, least, least, sum0))
                    # Registers cannot be indexed, so the next sum moves up to be stored.
                    sum0, sum1, sum2 = sum1, sum2, sum3
