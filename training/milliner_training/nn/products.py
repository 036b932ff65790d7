"""The matrix products behind every dense and convolutional layer, forward and backward.

An operand may be `Gathered`, so a picture's overlapping windows are never copied out, as they would
have to be for BLAS. A product with many zeros goes to `sparse`. A dense one, `A B`, is computed a
panel of columns at a time:

                              B   |  panel  |
                                  +---------+
                                  |  block  |  <- copied to the stack, where it stays in the cache
                                  +---------+
                                  |  block  |
        A                         +---------+
    row i0  . . . . . .     out   |  sum0   |  <- a tile of four rows, summed in registers
    row i1  . . . . . .           |  sum1   |
    row i2  . . . . . .           |  sum2   |
    row i3  . . . . . .           |  sum3   |

A tile loads each row of a block once, and multiplies it by one value from each of its rows of A.
"""

import functools
import math
from typing import Any, TypeAlias

import numpy as np

from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import pointer
from milliner_models.jit.vectors import (
    LANES,
    REGISTERS,
    flip_square,
    load,
    on_stack,
    repeat,
    store,
    where_less,
    width_of,
    zeros,
)
from milliner_models.spec.arrays import Array, Shape
from milliner_training.nn.sparse import RUN, density, has_runs, sparse_product

# `(values, rows, columns)` stands for the matrix `values.flat[rows[i] + columns[j]]`.
Gathered: TypeAlias = tuple[Array, Array, Array]
# A product's bias and floor, and whether it is added to what its output holds.
_Terms: TypeAlias = tuple[Array, float, bool]

_TILE_ROWS = 4
# A tile of the widest panel takes half of the registers.
_WIDE_PANEL = LANES * (REGISTERS // 2) // _TILE_ROWS
_HALF_PANEL = _WIDE_PANEL // 2
# The floats in a block, which must fit the L1 cache.
_BLOCK_SIZE = 4096

# Skipping zeros pays if less than this fraction of the values is left,
_SPARSE_DENSITY = 0.6
# in a product of more than this many multiplications, and with at least this many columns.
_LEAST_SPARSE_WORK = 1_000_000
_LEAST_SPARSE_COLUMNS = 3 * RUN
# With fewer rows than this, transposing an operand costs more than skipping its zeros saves.
_LEAST_TRANSPOSED_ROWS = 64

_NO_BIAS = np.empty(0, np.float32)


@functools.lru_cache(256)
def offsets(shape: Shape, strides: Shape) -> Array:
    """The position of each element of a strided view, in C order."""
    return np.asarray(np.array(strides) @ np.indices(shape).reshape(len(shape), math.prod(shape)))


@functools.lru_cache(256)
def _plain(rows: int, columns: int) -> tuple[Array, Array]:
    return offsets((rows,), (columns,)), offsets((columns,), (1,))


def matrix(X: Array) -> Gathered:
    """An ordinary C-ordered matrix, as an operand."""
    return X, *_plain(*X.shape)


def multiply(A: Gathered, B: Array, bias: Array = _NO_BIAS, floor: float = -np.inf) -> Array:
    """`max(A B + bias, floor)`."""
    values, rows, _ = A
    out = np.empty((len(rows), B.shape[1]), np.float32)
    if _is_plain(A) and _work_left(values, B.shape[1]) < _SPARSE_DENSITY:
        sparse_product(values, *matrix(B), *matrix(out), bias, floor, False)
    else:
        _multiply(*A, B, bias, floor, out)
    return out


def weight_gradient(A: Gathered, dZ: Array, out: Array) -> None:
    """Writes `transpose(A) dZ`, skipping the zeros of whichever is sparser."""
    values, rows, columns = A
    skipping_A = skipping_dZ = 1.0
    if len(rows) >= _LEAST_TRANSPOSED_ROWS:
        if _is_plain(A):
            skipping_A = _work_left(values, dZ.shape[1])
        if (work := _work_left(dZ, len(columns))) < _SPARSE_DENSITY and has_runs(columns):
            skipping_dZ = work

    if min(skipping_A, skipping_dZ) >= _SPARSE_DENSITY:
        # Swapping a gathered matrix's rows and columns transposes it.
        _multiply(values, columns, rows, dZ, _NO_BIAS, -np.inf, out)
    elif skipping_A <= skipping_dZ:
        sparse_product(transpose(values), *matrix(dZ), *matrix(out), _NO_BIAS, -np.inf, False)
    else:
        # The sparse side must be on the left, so this computes the transpose of the result.
        flipped = np.empty(out.shape[::-1], np.float32)
        sparse_product(transpose(dZ), *A, *matrix(flipped), _NO_BIAS, -np.inf, False)
        _transpose(flipped, out)


def input_gradient(dZ: Array, W: Array) -> Array:
    """`dZ transpose(W)`. With few rows, it is cheaper to transpose dZ and the result than W."""
    if len(dZ) * 3 < W.shape[1] and len(dZ) >= LANES:
        return transpose(multiply(matrix(W), transpose(dZ)))
    return multiply(matrix(dZ), transpose(W))


def scatter(dZ: Array, W: Array, out: Gathered) -> bool:
    """Adds `dZ transpose(W)` to overlapping windows, and returns True, if dZ is sparse enough."""
    _, _, columns = out
    if pays := _work_left(dZ, len(W)) < _SPARSE_DENSITY and has_runs(columns):
        sparse_product(dZ, *matrix(transpose(W)), *out, _NO_BIAS, -np.inf, True)
    return pays


def transpose(A: Array, out: Array | None = None) -> Array:
    out = np.empty(A.shape[::-1], np.float32) if out is None else out
    _transpose(A, out)
    return out


def _work_left(S: Array, columns: int) -> float:
    """The fraction of a product's work that skipping S's zeros leaves, or 1 for a small product."""
    if columns >= _LEAST_SPARSE_COLUMNS and S.size * columns > _LEAST_SPARSE_WORK:
        return density(S.reshape(-1))
    return 1.0


def _is_plain(A: Gathered) -> bool:
    """Whether its values are the matrix itself."""
    values, rows, columns = A
    return values.shape == (len(rows), len(columns))


@lean_kernel
def _transpose(A: Array, out: Array) -> None:
    height, width = A.shape
    if min(height, width) < LANES:
        for i in range(height):
            for j in range(width):
                out[j, i] = A[i, j]
        return
    for top in range(0, height, LANES):
        for left in range(0, width, LANES):
            # The last squares overlap those before them.
            i, j = min(top, height - LANES), min(left, width - LANES)
            flip_square(A, i * width + j, width, out, j * height + i, height)


@lean_kernel
def _multiply(
    A: Array,
    rows: Array,
    columns: Array,
    B: Array,
    bias: Array,
    floor: float,
    out: Array,
) -> None:
    """Writes `max(A B + bias, floor)`."""
    _multiply_panels(A, rows, columns, B, out, out.shape[1], (bias, floor, False))


@lean_kernel
def multiply_each(
    A: Array, rows: Array, columns: Array, B: Array, width: int, adds: bool, out: Array
) -> None:
    """Writes `A B` to `out`, or adds it, for each row of the three: a flattened matrix.

    B's and `out`'s matrices have `width` columns.
    """
    for at in range(len(out)):
        _multiply_panels(A[at], rows, columns, B[at], out[at], width, (out[at, :0], -np.inf, adds))


@routine()
def _multiply_panels(
    A: Array, rows: Array, columns: Array, B: Array, out: Array, stride: int, terms: _Terms
) -> None:
    """The last columns get the narrowest panel that holds them."""
    block, start = on_stack(_BLOCK_SIZE), 0
    wide, half, narrow = zeros(_WIDE_PANEL), zeros(_HALF_PANEL), zeros(LANES)
    while start < stride:
        remaining = stride - start
        if remaining > _HALF_PANEL:
            start += _multiply_panel(A, rows, columns, B, out, stride, terms, block, start, wide)
        elif remaining > LANES:
            start += _multiply_panel(A, rows, columns, B, out, stride, terms, block, start, half)
        else:
            start += _multiply_panel(A, rows, columns, B, out, stride, terms, block, start, narrow)


@routine()
def _multiply_panel(
    A: Array,
    rows: Array,
    columns: Array,
    B: Array,
    out: Array,
    stride: int,
    terms: _Terms,
    block: Array,
    start: int,
    zero: Any,
) -> int:
    """Fills the panel that starts at column `start` and is as wide as `zero`. Returns the width."""
    bias, floor, adds = terms
    width, last_row = width_of(zero), len(rows) - 1
    count, rows_per_block = min(width, stride - start), _BLOCK_SIZE // width
    initial = load(bias, start, count, zero) if len(bias) else zero
    for top in range(0, len(columns), rows_per_block):
        depth = min(rows_per_block, len(columns) - top)
        for k in range(depth):
            store(block, k * width, width, load(B, (top + k) * stride + start, count, zero))

        # The floor applies only to a finished sum.
        least = repeat(floor if top + depth == len(columns) else -np.inf, zero)
        # A tile's four rows are written out one by one, since registers cannot be indexed.
        for i0 in range(0, len(rows), _TILE_ROWS):
            # Past the last row a tile repeats it, and so stores the same values again.
            i1, i2, i3 = min(i0 + 1, last_row), min(i0 + 2, last_row), min(i0 + 3, last_row)
            row0, row1 = pointer(rows)[i0], pointer(rows)[i1]
            row2, row3 = pointer(rows)[i2], pointer(rows)[i3]
            sum0 = sum1 = sum2 = sum3 = initial
            if top > 0 or adds:
                sum0 = load(out, i0 * stride + start, count, zero)
                sum1 = load(out, i1 * stride + start, count, zero)
                sum2 = load(out, i2 * stride + start, count, zero)
                sum3 = load(out, i3 * stride + start, count, zero)
            for k in range(depth):
                column, b = pointer(columns)[top + k], load(block, k * width, width, zero)
                sum0 = sum0 + repeat(pointer(A)[row0 + column], zero) * b
                sum1 = sum1 + repeat(pointer(A)[row1 + column], zero) * b
                sum2 = sum2 + repeat(pointer(A)[row2 + column], zero) * b
                sum3 = sum3 + repeat(pointer(A)[row3 + column], zero) * b
            store(out, i0 * stride + start, count, where_less(sum0, least, least, sum0))
            store(out, i1 * stride + start, count, where_less(sum1, least, least, sum1))
            store(out, i2 * stride + start, count, where_less(sum2, least, least, sum2))
            store(out, i3 * stride + start, count, where_less(sum3, least, least, sum3))
    return int64(width)
