"""Matrix products that skip the zeros which ReLU, dropout and max-pooling leave behind."""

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

# The right operand's and the output's columns must come in unbroken runs of a multiple of this.
RUN = 2 * LANES
_DEPTH = 64
_WIDTH = 4 * RUN
_BLOCK = _DEPTH * _WIDTH
_SAMPLE = 256


@lean_kernel
def density(X: Array) -> float:
    """About what share of a flat array is not zero."""
    count = 0
    for i in range(_SAMPLE):
        count += pointer(X)[(i * 2654435761 & 0xFFFFFFFF) * len(X) >> 32] != 0
    return count / _SAMPLE


@lean_kernel
def has_runs(columns: Array) -> bool:
    breaks = 0
    for j in range(1, len(columns)):
        breaks += (columns[j] != columns[j - 1] + 1) & (j % RUN != 0)
    return breaks == 0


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
    adding: bool,
) -> None:
    """Writes `max(S B + bias, floor)` to `out`, or adds `S B` to it. Both are gathered."""
    block, zero = on_stack(_BLOCK), zeros(RUN)
    inner, last = S.shape[1], len(B_columns) - 1
    even = -(-inner // -(-inner // _DEPTH))
    for top in range(0, inner, even):
        depth = min(even, inner - top)
        least = repeat(floor if top + depth == inner else -np.inf, zero)
        for start in range(0, last + 1, _WIDTH):
            for k in range(depth):
                for j in range(start, start + _WIDTH, RUN):
                    at = pointer(B_rows)[top + k] + pointer(B_columns)[min(j, last)]
                    taken = load(B, at, last + 1 - j, zero)
                    store(block, k * _WIDTH + j - start, RUN, taken)

            coming = nonzero_bits(load(S, top, depth, zeros(_DEPTH)))
            for i in range(len(S)):
                # A row ahead, so that the loop below never waits to learn its length.
                row, following = i * inner + top, min(i + 1, len(S) - 1) * inner + top
                places, coming = coming, nonzero_bits(load(S, following, depth, zeros(_DEPTH)))
                c0 = c1 = c2 = c3 = zero
                while places:
                    k = lowest_bit(places)
                    places &= places - 1
                    s = repeat(pointer(S)[row + k], zero)
                    c0 = c0 + s * load(block, k * _WIDTH, RUN, zero)
                    c1 = c1 + s * load(block, k * _WIDTH + RUN, RUN, zero)
                    c2 = c2 + s * load(block, k * _WIDTH + 2 * RUN, RUN, zero)
                    c3 = c3 + s * load(block, k * _WIDTH + 3 * RUN, RUN, zero)
                onto, to = adding or top > 0, pointer(out_rows)[i]
                for j in range(start, min(start + _WIDTH, last + 1), RUN):
                    at, count = to + pointer(out_columns)[j], last + 1 - j
                    if onto:
                        c0 = c0 + load(out, at, count, zero)
                    elif len(bias):
                        c0 = c0 + load(bias, j, count, zero)
                    store(out, at, count, where_less(c0, least, least, c0))
                    c0, c1, c2 = c1, c2, c3
