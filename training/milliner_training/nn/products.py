"""The matrix products behind every dense and convolutional layer, forward and backward.

An operand may be `Gathered`, so a picture's overlapping windows are never copied out, as they would
have to be for BLAS.
"""

import functools
import math
from typing import Any, TypeAlias

import numpy as np

from milliner_models.jit.compiling import routine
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

# Four rows of the widest tile take half the registers.
_WIDE = LANES * REGISTERS // 8
_HALF = _WIDE // 2
# The floats of the right operand that are worked on at once, which must stay in the L1 cache.
_BLOCK = 4096
# Skipping zeros pays if no more than this share is left, in a product that is large enough.
_SPARSE = 0.6
_LEAST_SPARSE_WORK = 1_000_000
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
    return X, *_plain(*X.shape)


def multiply(A: Gathered, B: Array, bias: Array = _NO_BIAS, floor: float = -np.inf) -> Array:
    """`max(A B + bias, floor)`."""
    out = np.empty((len(A[1]), B.shape[1]), np.float32)
    if _is_plain(A) and _share(A[0], B.shape[1]) < _SPARSE:
        sparse_product(A[0], *matrix(B), *matrix(out), bias, floor, False)
    else:
        _multiply(*A, B, bias, floor, out)
    return out


def correlate(A: Gathered, dZ: Array, out: Array) -> None:
    """Writes `transpose(A) dZ`."""
    values, rows, columns = A
    enough = len(rows) >= _LEAST_TRANSPOSED_ROWS
    of_dZ = _share(dZ, len(columns)) if enough else 1.0
    of_dZ = of_dZ if of_dZ < _SPARSE and has_runs(columns) else 1.0
    of_A = _share(values, dZ.shape[1]) if enough and _is_plain(A) else 1.0
    if min(of_dZ, of_A) >= _SPARSE:
        _multiply(values, columns, rows, dZ, _NO_BIAS, -np.inf, out)
    elif of_A <= of_dZ:
        sparse_product(transpose(values), *matrix(dZ), *matrix(out), _NO_BIAS, -np.inf, False)
    else:
        flipped = np.empty(out.shape[::-1], np.float32)
        sparse_product(transpose(dZ), *A, *matrix(flipped), _NO_BIAS, -np.inf, False)
        _transpose(flipped, out)


def multiply_back(dZ: Array, W: Array) -> Array:
    """`dZ transpose(W)`, transposing whichever is less to move."""
    if len(dZ) * 3 < W.shape[1] and len(dZ) >= LANES:
        return transpose(multiply(matrix(W), transpose(dZ)))
    return multiply(matrix(dZ), transpose(W))


def scatter(dZ: Array, W: Array, out: Gathered) -> bool:
    """Adds `dZ transpose(W)` to overlapping windows, if dZ is sparse enough for that to pay."""
    if pays := _share(dZ, len(W)) < _SPARSE and has_runs(out[2]):
        sparse_product(dZ, *matrix(transpose(W)), *out, _NO_BIAS, -np.inf, True)
    return pays


def transpose(A: Array) -> Array:
    out = np.empty(A.shape[::-1], np.float32)
    _transpose(A, out)
    return out


def _share(S: Array, width: int) -> float:
    """The share of a dense product's work that is left when S's zeros are skipped."""
    return (
        density(S.reshape(-1)) if width >= 3 * RUN and S.size * width > _LEAST_SPARSE_WORK else 1.0
    )


def _is_plain(A: Gathered) -> bool:
    return A[0].shape == (len(A[1]), len(A[2]))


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
    block, start = on_stack(_BLOCK), 0
    while start < out.shape[1]:
        left = out.shape[1] - start
        if left > _HALF:
            start += _panel(A, rows, columns, B, bias, floor, out, block, start, zeros(_WIDE))
        elif left > LANES:
            start += _panel(A, rows, columns, B, bias, floor, out, block, start, zeros(_HALF))
        else:
            start += _panel(A, rows, columns, B, bias, floor, out, block, start, zeros(LANES))


@routine()
def _panel(
    A: Array,
    rows: Array,
    columns: Array,
    B: Array,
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
            store(block, k * width, width, load(B, (top + k) * stride + start, count, zero))

        least = repeat(floor if top + depth == len(columns) else -np.inf, zero)
        for i0 in range(0, len(rows), 4):
            # Past the last row a tile repeats it, and so stores the same values again.
            i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
            a0, a1 = pointer(rows)[i0], pointer(rows)[i1]
            a2, a3 = pointer(rows)[i2], pointer(rows)[i3]
            c0 = c1 = c2 = c3 = first
            if top:
                c0 = load(out, i0 * stride + start, count, zero)
                c1 = load(out, i1 * stride + start, count, zero)
                c2 = load(out, i2 * stride + start, count, zero)
                c3 = load(out, i3 * stride + start, count, zero)
            for k in range(depth):
                at, b = pointer(columns)[top + k], load(block, k * width, width, zero)
                c0 = c0 + repeat(pointer(A)[a0 + at], zero) * b
                c1 = c1 + repeat(pointer(A)[a1 + at], zero) * b
                c2 = c2 + repeat(pointer(A)[a2 + at], zero) * b
                c3 = c3 + repeat(pointer(A)[a3 + at], zero) * b
            store(out, i0 * stride + start, count, where_less(c0, least, least, c0))
            store(out, i1 * stride + start, count, where_less(c1, least, least, c1))
            store(out, i2 * stride + start, count, where_less(c2, least, least, c2))
            store(out, i3 * stride + start, count, where_less(c3, least, least, c3))
    return int(width)
