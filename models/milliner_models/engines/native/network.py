"""Runs a table's expansion and the dense layers after it as one kernel, in float64.

A tile of rows goes through all the layers while it is in the cache. `packing` describes the
weights. Each call works in one scratch array:

    [ x: _TILE_ROWS * stride | y: _TILE_ROWS * stride | table: _TILE_ROWS * columns | spare ]

`table` holds the tile's rows as float64. A layer reads its inputs from `x` and writes its outputs
to `y`, and then the two swap. The first layer's inputs are the ramps and the lookups. Flags are
never written out: a flag that is set adds its row of weights straight to `y`.
"""

import sys
from typing import Any

import numpy as np
from numba import types

from milliner_models.engines.native.expansion import NO_FLAG, Expansion, flag_set_by, write_numbers
from milliner_models.engines.native.packing import (
    FEW_OUTPUTS,
    LINEAR,
    NARROW_PANEL,
    RELU,
    WIDE_PANEL,
    DenseLayer,
    pack_network,
)
from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import in_threads, lean_kernel, row_shares
from milliner_models.jit.pointers import Pinned, aligned, pointer
from milliner_models.jit.vectors import (
    DOUBLES,
    double_zeros,
    exp,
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
from milliner_models.spec.step import StepFunction

# The rows that go through the layers together, so that they share each read of the weights.
_TILE_ROWS = 32
# Zeros are looked for among this many inputs at once: one for each bit of an int64.
_MASK_BITS = 64
_ALL_BITS = -1
# Waking another thread pays only if it gets this many multiplications.
_LEAST_THREAD_PRODUCTS = 2_000_000

_NO_FLOAT32, _NO_FLOAT64 = np.empty((0, 0), np.float32), np.empty((0, 0))
_ARRAY_TYPES = (
    types.Array(types.float32, 2, "C", readonly=True),
    types.Array(types.float64, 2, "C", readonly=True),
    types.float64[:, ::1],
    types.float64[::1],
)


def compile_network(
    expansion: Expansion, flag_weights: Array, layers: list[DenseLayer], threads: int
) -> StepFunction:
    """The first layer has weights for the ramps and lookups, and `flag_weights` for the flags."""
    packed = pack_network(expansion, flag_weights, layers)
    network, output_count = Pinned(packed), len(layers[-1].bias)
    # Calling the compiled code directly saves numba's look at the arguments' types.
    predict = _predict.compile((*_ARRAY_TYPES, network.numba_type))  # type: ignore[attr-defined]
    # The bias counts too, as a linear model of categories alone has no other weights left.
    products = sum(layer.weights.size + layer.bias.size for layer in layers)
    rows_per_thread = max(_TILE_ROWS, _LEAST_THREAD_PRODUCTS // products)
    threaded_from = 2 * rows_per_thread if threads > 1 else sys.maxsize
    # The spare room is for aligning, and for `_add_panel`, which reads past the last row.
    activations_and_spare = (2 * _TILE_ROWS + 1) * packed.stride + 2 * _MASK_BITS

    def fill(x: Array, out: Array) -> None:
        scratch = np.empty(activations_and_spare + _TILE_ROWS * x.shape[1])
        if x.dtype == np.float32:
            predict(np.ascontiguousarray(x), _NO_FLOAT64, out, scratch, network)
        else:
            predict(_NO_FLOAT32, np.ascontiguousarray(x, np.float64), out, scratch, network)

    def run(x: Array) -> Array:
        rows = len(x)
        out = np.empty((rows, output_count))
        if rows < threaded_from:
            fill(x, out)
        else:
            parts = row_shares(rows, threads, rows_per_thread)
            in_threads(lambda part: fill(x[part], out[part]), parts)
        return out

    return run


@lean_kernel
def _predict(rows32: Array, rows64: Array, out: Array, scratch: Array, network: Any) -> None:
    """One of `rows32` and `rows64` is empty, so that one compiled kernel serves both precisions."""
    zero, expansion, stride = double_zeros(DOUBLES), network.expansion, network.stride
    columns, output_count = rows32.shape[1] + rows64.shape[1], out.shape[1]
    x = aligned(pointer(scratch))
    y, table = x + _TILE_ROWS * stride, x + 2 * _TILE_ROWS * stride
    for first in range(0, len(out), _TILE_ROWS):
        rows = min(_TILE_ROWS, len(out) - first)
        for at in range(0, rows * columns, DOUBLES):
            start, count = first * columns + at, rows * columns - at
            if len(rows32):
                store(table, at, DOUBLES, load(rows32, start, count, zero))
            else:
                store(table, at, DOUBLES, load(rows64, start, count, zero))
        write_numbers(expansion, table, columns, rows, x, stride, expansion.ramp_count)

        for index in range(network.layer_count):
            _write_bias(network, index, y, rows)
            if index == 0:
                _add_flags(network, table, columns, y, rows)
            _apply_weights(network, index, x, y, rows)
            x, y = y, x

        for row in range(rows):
            for at in range(0, output_count, DOUBLES):
                outputs = load(x, row * stride + at, DOUBLES, zero)
                store(out, (first + row) * output_count + at, output_count - at, outputs)


@routine()
def _write_bias(network: Any, index: int, y: Array, rows: int) -> None:
    layer = network.layers[index]
    for at in range(0, layer.padded_outputs, NARROW_PANEL):
        bias = load(network.parameters, layer.bias + at, NARROW_PANEL, double_zeros(NARROW_PANEL))
        for row in range(rows):
            store(y, row * network.stride + at, NARROW_PANEL, bias)


@routine()
def _add_flags(network: Any, table: Array, columns: int, y: Array, rows: int) -> None:
    zero = double_zeros(DOUBLES)
    for index in range(network.expansion.flag_column_count):
        for row in range(rows):
            flag = flag_set_by(network.expansion, index, table + row * columns)
            if flag != NO_FLAG:
                sums = y + row * network.stride
                weights = network.parameters + flag * network.flag_stride
                for at in range(0, network.flag_stride, DOUBLES):
                    total = load(sums, at, DOUBLES, zero) + load(weights, at, DOUBLES, zero)
                    store(sums, at, DOUBLES, total)


@routine()
def _apply_weights(network: Any, index: int, x: Array, y: Array, rows: int) -> None:
    """Adds `x weights` to `y`, and then applies the layer's activation."""
    layer, stride = network.layers[index], network.stride
    inputs, outputs, weights = layer.inputs, layer.outputs, network.parameters + layer.weights
    if outputs <= FEW_OUTPUTS:
        _add_dot_products(x, y, rows, stride, weights, inputs, outputs)
    else:
        end_of_wide = layer.padded_outputs - layer.padded_outputs % WIDE_PANEL
        wide, narrow = double_zeros(WIDE_PANEL), double_zeros(NARROW_PANEL)
        for at in range(0, end_of_wide, WIDE_PANEL):
            _add_panel(x, y + at, rows, stride, weights + at * inputs, inputs, wide)
        for at in range(end_of_wide, layer.padded_outputs, NARROW_PANEL):
            _add_panel(x, y + at, rows, stride, weights + at * inputs, inputs, narrow)

    if layer.activation != LINEAR:
        zero = double_zeros(DOUBLES)
        for row in range(rows):
            for at in range(row * stride, row * stride + outputs, DOUBLES):
                value = load(y, at, DOUBLES, zero)
                if layer.activation == RELU:
                    store(y, at, DOUBLES, where_less(value, zero, zero, value))
                else:
                    store(y, at, DOUBLES, _tanh(value, zero))


@routine()
def _tanh(x: Any, zero: Any) -> Any:
    one, negative = repeat(1.0, zero), where_less(x, zero, x, zero - x)
    power = exp(negative + negative)
    size = (one - power) / (one + power)
    return where_less(x, zero, zero - size, size)


@routine()
def _add_dot_products(
    x: Array, y: Array, rows: int, stride: int, weights: Array, inputs: int, outputs: int
) -> None:
    """`weights` has a padded row for each output."""
    zero, padded_inputs = double_zeros(DOUBLES), inputs + -inputs % DOUBLES
    for output in range(outputs):
        for row in range(rows):
            total = zero
            for at in range(0, inputs, DOUBLES):
                values = load(x, row * stride + at, inputs - at, zero)
                total = total + values * load(weights, output * padded_inputs + at, DOUBLES, zero)
            y[row * stride + output] += sum_of(total)


@routine()
def _add_panel(
    x: Array, y: Array, rows: int, stride: int, panel: Array, inputs: int, zero: Any
) -> None:
    """Adds `x panel` to `y`, skipping the inputs that are zero. `zero` has the panel's width.

    A mask has a bit for each input that is not zero, and the innermost loop visits those bits.
    """
    width, mask_zero = width_of(zero), double_zeros(_MASK_BITS)
    for first in range(0, inputs, _MASK_BITS):
        # The last mask would also cover whatever lies after the inputs.
        in_range = _ALL_BITS if first + _MASK_BITS <= inputs else (1 << (inputs - first)) - 1
        next_mask = nonzero_bits(load(x, first, _MASK_BITS, mask_zero))
        for row in range(rows):
            values, mask = x + (row * stride + first), next_mask & in_range
            # Each mask is made a row early, so that the loop below never has to wait for it.
            next_mask = nonzero_bits(load(values, stride, _MASK_BITS, mask_zero))
            total = load(y, row * stride, width, zero)
            while mask:
                bit = lowest_bit(mask)
                mask &= mask - 1  # clears that bit
                weights = load(panel, (first + bit) * width, width, zero)
                total = total + repeat(values[bit], zero) * weights
            store(y, row * stride, width, total)
