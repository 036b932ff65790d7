"""Runs a table's expansion and the dense layers after it as one kernel, in float64.

`folding` first rewrites the layers to need less arithmetic. A tile of rows then goes through all of
them while it is in the cache.
"""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types

from milliner_models.engines.native.expansion import Expansion, flag_of, put_numbers
from milliner_models.engines.native.folding import Layer, dense_layers, fold
from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import in_threads, lean_kernel, row_shares
from milliner_models.jit.pointers import Pinned, aligned, pointer
from milliner_models.jit.vectors import (
    DOUBLES,
    aligned_zeros,
    double_zeros,
    load,
    lowest_bit,
    nonzero_bits,
    repeat,
    store,
    sum_of,
    where_less,
    width_of,
)
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Kernel, Step
from milliner_models.steps.expansion import Expand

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
_ARRAYS = *_ROWS, types.float64[:, ::1], types.float64[::1]


class _Network(NamedTuple):
    expansion: Expansion
    # Float64: the flags' weights, then each layer's bias and weights.
    weights: Array
    # Int64 [layers, 4]: the inputs, the outputs, whether a ReLU follows, and where its bias starts.
    layers: Array
    layer_count: int
    # The room that a row needs between layers.
    stride: int


def compile_network(
    step: Expand, later: Sequence[Step], threads: int
) -> tuple[Kernel, Sequence[Step]]:
    """The function of the expansion and of as many later steps as fit, and the steps left over."""
    layers, rest = dense_layers(later)
    if not layers:
        return step.compile(threads), later
    expansion, of_flags, layers[0] = fold(step, layers[0])
    return _runner(_packed(expansion, of_flags, layers), layers, threads), rest


def _packed(expansion: Expansion, of_flags: Array, layers: list[Layer]) -> _Network:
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
    np.concatenate(blocks, axis=None, out=packed)
    widest = max(size + -size % _NARROW for layer in layers for size in layer.weights.shape)
    return _Network(expansion, packed, np.array(rows, np.int64), len(rows), widest)


def _padded(matrix: Array, multiple: int) -> Array:
    return np.hstack([matrix, np.zeros((len(matrix), -matrix.shape[1] % multiple))])


def _runner(network: _Network, layers: list[Layer], threads: int) -> Kernel:
    # A linear model of categories alone has been folded down to its bias and its flags.
    width, products = len(layers[-1].bias), sum(w.size + bias.size for w, bias, _ in layers)
    least = max(_TILE, _THREAD_PRODUCTS // products)
    shared_from = 2 * least if threads > 1 else sys.maxsize
    # Room for two layers' values, and for looking a row ahead of them.
    model, room = Pinned(network), (2 * _TILE + 1) * network.stride + 2 * _DEPTH
    # Called directly, which saves numba's look at the arguments' types.
    predict = _predict.compile((*_ARRAYS, model.numba_type))  # type: ignore[attr-defined]

    def fill(x: Array, out: Array) -> None:
        space = np.empty(room + _TILE * x.shape[1])
        if x.dtype == np.float32:
            predict(np.ascontiguousarray(x), _NO_DOUBLES, out, space, model)
        else:
            predict(_NO_SINGLES, np.ascontiguousarray(x, np.float64), out, space, model)

    def run(x: Array) -> Array:
        rows = len(x)
        out = np.empty((rows, width))
        if rows < shared_from:
            fill(x, out)
        else:
            in_threads(lambda part: fill(x[part], out[part]), row_shares(rows, threads, least))
        return out

    return run


@lean_kernel
def _predict(singles: Array, doubles: Array, out: Array, space: Array, model: Any) -> None:
    """The rows come in `singles` or in `doubles`, so that one kernel serves both."""
    zero, parts, stride = double_zeros(DOUBLES), model.expansion, model.stride
    given, width = singles.shape[1] + doubles.shape[1], out.shape[1]
    x = aligned(pointer(space))
    y, table = x + _TILE * stride, x + 2 * _TILE * stride
    for first in range(0, len(out), _TILE):
        rows = min(_TILE, len(out) - first)
        for at in range(0, rows * given, DOUBLES):
            start, left = first * given + at, rows * given - at
            if len(singles):
                store(table, at, DOUBLES, load(singles, start, left, zero))
            else:
                store(table, at, DOUBLES, load(doubles, start, left, zero))
        put_numbers(parts, table, given, rows, x, stride, parts.ramp_count)
        for index in range(model.layer_count):
            layer = model.layers + 4 * index
            _start(y, rows, stride, model.weights + layer[3], layer[1])
            if index == 0:
                _add_flags(model, table, given, rows, y, layer[1])
            _finish(x, y, rows, stride, model.weights + layer[3], layer)
            x, y = y, x
        for row in range(rows):
            for at in range(0, width, DOUBLES):
                found = load(x, row * stride + at, DOUBLES, zero)
                store(out, (first + row) * width + at, width - at, found)


@routine()
def _start(y: Array, rows: int, stride: int, bias: Array, outputs: int) -> None:
    for at in range(0, outputs + -outputs % _NARROW, _NARROW):
        values = load(bias, at, _NARROW, double_zeros(_NARROW))
        for row in range(rows):
            store(y, row * stride + at, _NARROW, values)


@routine()
def _add_flags(model: Any, table: Array, given: int, rows: int, y: Array, outputs: int) -> None:
    zero, padded = double_zeros(DOUBLES), outputs + -outputs % DOUBLES
    for index in range(model.expansion.flagged_count):
        for row in range(rows):
            flag = flag_of(model.expansion, index, table + row * given)
            sums, weights = y + row * model.stride, model.weights + flag * padded
            for at in range(0, outputs if flag >= 0 else 0, DOUBLES):
                total = load(sums, at, DOUBLES, zero) + load(weights, at, DOUBLES, zero)
                store(sums, at, DOUBLES, total)


@routine()
def _finish(x: Array, y: Array, rows: int, stride: int, bias: Array, layer: Array) -> None:
    """Adds the layer's products, and applies any ReLU."""
    inputs, outputs, zero = layer[0], layer[1], double_zeros(DOUBLES)
    padded = outputs + -outputs % _NARROW
    weights, wide = bias + padded, padded - padded % _WIDE
    if outputs <= _FEW:
        _add_dots(x, y, rows, stride, weights, inputs, outputs)
    else:
        for at in range(0, wide, _WIDE):
            _add_products(
                x, y + at, rows, stride, weights + at * inputs, inputs, double_zeros(_WIDE)
            )
        for at in range(wide, padded, _NARROW):
            narrow = double_zeros(_NARROW)
            _add_products(x, y + at, rows, stride, weights + at * inputs, inputs, narrow)
    for row in range(rows if layer[2] else 0):
        for at in range(row * stride, row * stride + outputs, DOUBLES):
            value = load(y, at, DOUBLES, zero)
            store(y, at, DOUBLES, where_less(value, zero, zero, value))


@routine()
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
            y[row * stride + output] += sum_of(total)


@routine()
def _add_products(
    x: Array, y: Array, rows: int, stride: int, weights: Array, inputs: int, zero: Any
) -> None:
    """For one vector of outputs, of which `weights` has one for each input. It skips zeros."""
    width = width_of(zero)
    for top in range(0, inputs, _DEPTH):
        real = -1 if top + _DEPTH <= inputs else (1 << inputs - top) - 1
        coming = nonzero_bits(load(x, top, _DEPTH, double_zeros(_DEPTH)))
        for row in range(rows):
            # A row ahead, so that the loop below never waits to learn its length.
            values, places = x + (row * stride + top), coming & real
            coming = nonzero_bits(load(values, stride, _DEPTH, double_zeros(_DEPTH)))
            total = load(y, row * stride, width, zero)
            while places:
                place = lowest_bit(places)
                places &= places - 1
                of_input = load(weights, (top + place) * width, width, zero)
                total = total + repeat(values[place], zero) * of_input
            store(y, row * stride, width, total)
