"""The one matrix product behind every dense and convolutional layer, forward and backward.

Its left operand is a `Gathered` matrix, so neither a transpose nor a picture's overlapping windows
are ever copied out, as they would have to be for BLAS.
"""

import functools
import math
from typing import Any, TypeAlias

import numpy as np

from milliner_models.arrays import Array, Shape
from milliner_models.jit import kernel
from milliner_training.networks.vectors import (
    LANES,
    REGISTERS,
    element,
    load,
    repeat,
    store,
    where_less,
    width_of,
    zeros,
)

# `(values, rows, columns)` stands for the matrix `values.flat[rows[i] + columns[j]]`.
Gathered: TypeAlias = tuple[Array, Array, Array]

# Four rows of the widest tile take half the registers.
_WIDE = LANES * REGISTERS // 8
_HALF = _WIDE // 2
# The floats of the right operand that are worked on at once, which must stay in the L1 cache.
_BLOCK = 4096
_NO_BIAS = np.empty(0, np.float32)


@functools.lru_cache(256)
def offsets(shape: Shape, strides: Shape) -> Array:
    """The position of each element of a strided view, in C order."""
    return np.asarray(np.array(strides) @ np.indices(shape).reshape(len(shape), math.prod(shape)))


@functools.lru_cache(256)
def _plain(rows: int, columns: int) -> tuple[Array, Array]:
    return offsets((rows,), (columns,)), offsets((columns,), (1,))


def matrix(X: Array) -> Gathered:
    return X, *_plain(*X.shape)


def transposed(A: Gathered) -> Gathered:
    return A[0], A[2], A[1]


def multiply(
    A: Gathered, B: Array, bias: Array = _NO_BIAS, floor: float = -np.inf, out: Array | None = None
) -> Array:
    """`max(A B + bias, floor)`, for float32. `B` is C-ordered, or the transpose of such."""
    if out is None:
        out = np.empty((len(A[1]), B.shape[1]), np.float32)
    flipped = not B.flags.c_contiguous
    _multiply(*A, B.T if flipped else B, flipped, bias, floor, out)
    return out


@kernel()
def _multiply(
    A: Array,
    rows: Array,
    columns: Array,
    B: Array,
    flipped: bool,
    bias: Array,
    floor: float,
    out: Array,
) -> None:
    space = np.empty(_BLOCK + 16, np.float32)
    block = space[-np.int64(space.ctypes.data) // 4 % 16 :]
    start = np.int64(0)
    while start < out.shape[1]:
        left = out.shape[1] - start
        if left > _HALF:
            start += _panel(
                A, rows, columns, B, flipped, bias, floor, out, block, start, zeros(_WIDE)
            )
        elif left > LANES:
            start += _panel(
                A, rows, columns, B, flipped, bias, floor, out, block, start, zeros(_HALF)
            )
        else:
            start += _panel(
                A, rows, columns, B, flipped, bias, floor, out, block, start, zeros(LANES)
            )


@kernel()
def _panel(
    A: Array,
    rows: Array,
    columns: Array,
    B: Array,
    flipped: bool,
    bias: Array,
    floor: float,
    out: Array,
    block: Array,
    start: int,
    zero: Any,
) -> int:
    """Fills a vector's width of the output's columns from `start`, and returns that width."""
    width, stride, last = width_of(zero), out.shape[1], len(rows) - 1
    count = min(width, stride - start)
    first = load(bias, start, count if len(bias) else 0, zero)
    for top in range(0, len(columns), _BLOCK // width):
        depth = min(_BLOCK // width, len(columns) - top)
        for k in range(depth):
            taken = load(B, (top + k) * stride + start, 0 if flipped else count, zero)
            store(block, k * width, width, taken)
        for j in range(count if flipped else 0):
            for k in range(depth):
                block[np.uint64(k * width + j)] = element(B, (start + j) * len(columns) + top + k)

        least = repeat(floor if top + depth == len(columns) else -np.inf, zero)
        for i0 in range(0, len(rows), 4):
            # Past the last row a tile repeats it, and so stores the same values again.
            i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
            a0, a1 = element(rows, i0), element(rows, i1)
            a2, a3 = element(rows, i2), element(rows, i3)
            c0 = c1 = c2 = c3 = first
            if top:
                c0 = load(out, i0 * stride + start, count, zero)
                c1 = load(out, i1 * stride + start, count, zero)
                c2 = load(out, i2 * stride + start, count, zero)
                c3 = load(out, i3 * stride + start, count, zero)
            for k in range(depth):
                at, b = element(columns, top + k), load(block, k * width, width, zero)
                c0 = c0 + repeat(element(A, a0 + at), zero) * b
                c1 = c1 + repeat(element(A, a1 + at), zero) * b
                c2 = c2 + repeat(element(A, a2 + at), zero) * b
                c3 = c3 + repeat(element(A, a3 + at), zero) * b
            store(out, i0 * stride + start, count, where_less(c0, least, least, c0))
            store(out, i1 * stride + start, count, where_less(c1, least, least, c1))
            store(out, i2 * stride + start, count, where_less(c2, least, least, c2))
            store(out, i3 * stride + start, count, where_less(c3, least, least, c3))
    return int(width)
