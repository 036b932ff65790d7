"""Runs a table's expansion and the dense layers after it as one kernel, in float64."""

import sys
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba import types

from milliner_models.arrays import Array
from milliner_models.jit import in_threads, kernel
from milliner_models.native.expansion import DOUBLES, flag_of, inner, put_numbers
from milliner_models.native.folding import Layer, dense_layers, fold
from milliner_models.steps.base import Kernel, Step
from milliner_models.steps.expansion import Expand
from milliner_models.vectors import (
    aligned_zeros,
    double_zeros,
    element,
    load,
    lowest_bit,
    nonzero_bits,
    repeat,
    store,
    sum_of,
    where_less,
    width_of,
)

# The rows that go through the layers together, so that they share each read of the weights.
_TILE = 32
# The inputs whose zeros are found at once.
_DEPTH = 64
# The outputs that are summed at once: in eight registers, or in two.
_WIDE, _NARROW = DOUBLES * 8, DOUBLES * 2
# Up to this many outputs, a dot product for each is quicker than looking for zeros.
_FEW = 8
# The products that make another thread worth waking.
_THREAD_PRODUCTS = 2_000_000

_NO_SINGLES, _NO_DOUBLES = np.empty((0, 0), np.float32), np.empty((0, 0))
_ROWS = [types.Array(dtype, 2, "C", readonly=True) for dtype in (types.float32, types.float64)]
_ARGUMENTS = *_ROWS, types.float64[:, ::1], types.float64[::1], types.int64


def compile_network(
    step: Expand, later: Sequence[Step], threads: int
) -> tuple[Kernel, Sequence[Step]]:
    """The function of the expansion and of as many later steps as fit, and the steps left over."""
    layers, rest = dense_layers(later)
    if not layers:
        return step.compile(threads), later
    expansion, of_flags, layers[0] = fold(step, layers[0])
    return _runner((*expansion, *_packed(of_flags, layers)), layers, threads), rest


def _packed(of_flags: Array, layers: list[Layer]) -> tuple[Array, Array]:
    """The flags' weights, then each layer's bias and weights; and a row for each layer.

    A row has the inputs, the outputs, whether a ReLU follows, and where its bias starts.
    """
    blocks, rows = [_padded(of_flags, DOUBLES)], []
    for weights, bias, rectified in layers:
        rows.append((*weights.shape, rectified, sum(block.size for block in blocks)))
        blocks.append(_padded(bias[None], _NARROW))
        if len(bias) <= _FEW:
            blocks.append(_padded(weights.T, DOUBLES))
            continue
        weights = _padded(weights, _NARROW)
        width = weights.shape[1]
        wide = width - width % _WIDE
        cuts = [*range(0, wide, _WIDE), *range(wide, width, _NARROW)]
        blocks += np.hsplit(weights, cuts[1:])
    packed = aligned_zeros(2 * sum(block.size for block in blocks)).view(np.float64)
    return np.concatenate(blocks, axis=None, out=packed), np.array(rows, np.int64)


def _padded(matrix: Array, multiple: int) -> Array:
    return np.hstack([matrix, np.zeros((len(matrix), -matrix.shape[1] % multiple))])


def _runner(model: tuple[Array, ...], layers: list[Layer], threads: int) -> Kernel:
    widest = max(size + -size % _NARROW for layer in layers for size in layer.weights.shape)
    width, products = len(layers[-1].bias), sum(layer.weights.size for layer in layers)
    shared_from = 2 * max(_TILE, _THREAD_PRODUCTS // products) if threads > 1 else sys.maxsize
    # Called directly, which saves numba's look at the arguments' types.
    predict = _predict.compile((*_ARGUMENTS, *map(numba.typeof, model)))  # type: ignore[attr-defined]

    def fill(x: Array, out: Array) -> None:
        # Room for two layers' values and for the rows, and for looking ahead past them.
        space = np.empty(_TILE * (2 * widest + x.shape[1]) + widest + 2 * _DEPTH)
        if x.dtype == np.float32:
            predict(np.ascontiguousarray(x), _NO_DOUBLES, out, space, widest, *model)
        else:
            predict(_NO_SINGLES, np.ascontiguousarray(x, np.float64), out, space, widest, *model)

    def run(x: Array) -> Array:
        rows = len(x)
        out = np.empty((rows, width))
        if rows < shared_from:
            fill(x, out)
        else:
            share = -(-rows // min(threads, 2 * rows // shared_from))
            parts = [slice(first, first + share) for first in range(0, rows, share)]
            in_threads(lambda part: fill(x[part], out[part]), parts)
        return out

    return run


@kernel(_nrt=False)
def _predict(
    singles: Array,
    doubles: Array,
    out: Array,
    space: Array,
    stride: int,
    columns: Array,
    ramps: Array,
    lookups: Array,
    tables: Array,
    flagged: Array,
    flags: Array,
    weights: Array,
    layers: Array,
) -> None:
    """The rows come in `singles` or in `doubles`, so that one kernel serves both."""
    zero, narrow = double_zeros(DOUBLES), double_zeros(_NARROW)
    given = singles.shape[1] + doubles.shape[1]
    space = space[-np.int64(space.ctypes.data) // 8 % DOUBLES :]
    x, y, table = space, space[_TILE * stride :], space[2 * _TILE * stride :]
    for first in range(0, len(out), _TILE):
        rows = _TILE if first + _TILE < len(out) else len(out) - first
        for at in range(0, rows * given, DOUBLES):
            start, left = first * given + at, rows * given - at
            if len(singles):
                store(table, at, DOUBLES, load(singles, start, left, zero))
            else:
                store(table, at, DOUBLES, load(doubles, start, left, zero))
        put_numbers(table, rows, given, x, stride, len(columns), columns, ramps, lookups, tables)

        for layer in range(len(layers)):
            inputs, outputs = layers[layer, 0], layers[layer, 1]
            padded = outputs + -outputs % _NARROW
            own = weights[layers[layer, 3] + padded :]
            for at in range(0, outputs if outputs <= _FEW else padded, DOUBLES):
                bias = load(weights, layers[layer, 3] + at, DOUBLES, zero)
                for row in range(rows):
                    store(y, row * stride + at, DOUBLES, bias)
            if layer == 0:
                _add_flags(table, y, rows, given, stride, flagged, flags, weights, outputs)
            if outputs <= _FEW:
                _add_dots(x, y, rows, stride, own, inputs, outputs)
            else:
                wide = padded - padded % _WIDE
                _add_products(x, y, rows, stride, own, inputs, 0, wide, double_zeros(_WIDE))
                _add_products(x, y, rows, stride, own, inputs, wide, padded, narrow)
            for row in range(rows if layers[layer, 2] else 0):
                for at in range(row * stride, row * stride + outputs, DOUBLES):
                    found = load(y, at, DOUBLES, zero)
                    store(y, at, DOUBLES, where_less(found, zero, zero, found))
            x, y = y, x

        width = out.shape[1]
        for row in range(rows):
            for at in range(0, width, DOUBLES):
                found = load(x, row * stride + at, DOUBLES, zero)
                store(out, (first + row) * width + at, width - at, found)


@inner
def _add_flags(
    table: Array,
    y: Array,
    rows: int,
    given: int,
    stride: int,
    flagged: Array,
    flags: Array,
    weights: Array,
    outputs: int,
) -> None:
    """`weights` has a padded row for each flag."""
    zero, padded = double_zeros(DOUBLES), outputs + -outputs % DOUBLES
    for index in range(len(flagged)):
        column, start, codes = flagged[index, 0], flagged[index, 1], flagged[index, 2]
        for row in range(rows):
            flag = flag_of(element(table, row * given + column), flags, start, codes)
            for at in range(0, outputs if flag else 0, DOUBLES):
                of_flag = load(weights, (flag - 1) * padded + at, DOUBLES, zero)
                store(
                    y,
                    row * stride + at,
                    DOUBLES,
                    load(y, row * stride + at, DOUBLES, zero) + of_flag,
                )


@inner
def _add_dots(
    x: Array, y: Array, rows: int, stride: int, weights: Array, inputs: int, outputs: int
) -> None:
    """`weights` has a padded row for each output."""
    zero, padded = double_zeros(DOUBLES), inputs + -inputs % DOUBLES
    for output in range(outputs):
        for row in range(rows):
            total = zero
            for at in range(0, inputs, DOUBLES):
                values = load(x, row * stride + at, inputs - at, zero)
                total = total + values * load(weights, output * padded + at, DOUBLES, zero)
            y[np.uint64(row * stride + output)] += sum_of(total)


@inner
def _add_products(
    x: Array,
    y: Array,
    rows: int,
    stride: int,
    weights: Array,
    inputs: int,
    first: int,
    end: int,
    zero: Any,
) -> None:
    """For the outputs from `first` to `end`. `weights` has a block for each vector of them."""
    width = width_of(zero)
    for output in range(first, end, width):
        for top in range(0, inputs, _DEPTH):
            real = -1 if top + _DEPTH <= inputs else (1 << inputs - top) - 1
            coming = nonzero_bits(load(x, top, _DEPTH, double_zeros(_DEPTH)))
            for row in range(rows):
                # A row ahead, so that the loop below never waits to learn its length.
                start, places = row * stride + top, coming & real
                coming = nonzero_bits(load(x, start + stride, _DEPTH, double_zeros(_DEPTH)))
                total = load(y, row * stride + output, width, zero)
                while places:
                    place = lowest_bit(places)
                    places &= places - 1
                    of_input = load(weights, output * inputs + (top + place) * width, width, zero)
                    total = total + repeat(element(x, start + place), zero) * of_input
                store(y, row * stride + output, width, total)
