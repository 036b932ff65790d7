"""What a convolution does before and after its matrix products, forward and backward.

Pictures are `[rows, height, width, channels]`. A call works on `count` tiles of the output from
the number `first`, counted across the pictures, and on `width` channels from the number `start`.

Winograd's F(4x4, 3x3) computes a tile of 4 by 4 from the 6 by 6 inputs d and the filter g with 36
multiplications in place of 144, as `Aᵀ [(G g Gᵀ) * (Bᵀ d B)] A`. Summed over the channels, each of
the 36 is a matrix product, and has a *plane* of its own:

    input --Bᵀ d B--> [36, tiles, channels] x [36, channels, filters] --Aᵀ m A--> output

Each transform is linear, so a gradient goes back through the transposed matrix.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from milliner_models.jit.compiling import I64, intrinsic, routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import pointer
from milliner_models.jit.vectors import LANES, load, on_stack, repeat, store, where_less, zeros
from milliner_models.spec.arrays import Array

TILE, _WINDOW, _TAPS = 4, 6, 9
PLANES = _WINDOW * _WINDOW
# The plane in which an output's gradient is the plain sum over its tile.
SUM_PLANE = _WINDOW + 1
_ROOM = PLANES * LANES

# Polynomials are evaluated at 0, 1, -1, 2, -2 and infinity.
_A = np.vstack([np.vander([0, 1, -1, 2, -2], TILE, increasing=True), [0, 0, 0, 1]])
_G = np.vstack([_A[:5, :3] / [[4], [-6], [-6], [24], [24]], [0, 0, 1]])
_B = np.array(
    [
        [4, 0, 0, 0, 0, 0],
        [0, -4, 4, -2, 2, 4],
        [-5, -4, -4, -1, -1, 0],
        [0, 1, -1, 2, -2, -5],
        [1, 1, 1, 1, 1, 0],
        [0, 0, 0, 0, 0, 1],
    ]
)


def _two_sided(L: Array) -> Callable[..., None]:
    """`L S Lᵀ` for a square S of vectors, unrolled and without L's zeros.

    It takes a pointer to S and the step between its vectors, then the same for the result.
    """

    def typer(_: Any, source: Any, step: Any, target: Any, stride: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            kind, side = ir.VectorType(ir.FloatType(), LANES), L.shape[1]

            def address(first: int, number: int) -> Any:
                start, gap = arguments[first : first + 2]
                place = builder.gep(start, [builder.mul(gap, I64(number))])
                return builder.bitcast(place, kind.as_pointer())

            def combined(factors: Array, vectors: Any) -> Any:
                # With a factor of 1 first, every other term is one fused multiply-add.
                terms = sorted(zip(factors, vectors, strict=True), key=lambda term: term[0] != 1)
                total, *others = (
                    builder.fmul(vector, kind([float(factor)] * LANES), flags=["contract"])
                    for factor, vector in terms
                    if factor
                )
                for term in others:
                    total = builder.fadd(total, term, flags=["contract"])
                return total

            rows = []
            for i in range(side):
                places = (address(0, i * side + j) for j in range(side))
                row = [builder.load(place, align=4) for place in places]
                rows.append([combined(factors, row) for factors in L])
            for j, column in enumerate(zip(*rows, strict=True)):
                for i, factors in enumerate(L):
                    place = address(2, i * len(L) + j)
                    builder.store(combined(factors, column), place, align=4)

        return types.void(source, types.intp, target, types.intp), build

    return intrinsic(typer)


_input, _input_back = _two_sided(_B.T), _two_sided(_B)
_filter, _filter_back = _two_sided(_G), _two_sided(_G.T)
_output, _output_back = _two_sided(_A.T), _two_sided(_A)


@lean_kernel
def transform_filters(taps: Array, planes: Array) -> None:
    """`[rows, 9, width]` -> planes of `[rows, width]`."""
    rows, _, width = taps.shape
    for row in range(rows):
        for j in range(0, width, LANES):
            source = pointer(taps) + (row * _TAPS * width + j)
            _filter(source, width, pointer(planes) + (row * width + j), planes.shape[1])


@lean_kernel
def transform_filters_back(planes: Array, taps: Array) -> None:
    """Planes of `[size]` -> `[9, size]`."""
    size = taps.shape[1]
    for j in range(0, size, LANES):
        _filter_back(pointer(planes) + j, planes.shape[1], pointer(taps) + j, size)


@lean_kernel
def transform_input(
    X: Array, first: int, count: int, start: int, width: int, planes: Array
) -> None:
    window = on_stack(_ROOM)
    for tile in range(count):
        n, top, left = _corner(first + tile, X, TILE)
        for j in range(0, width, LANES):
            _read_window(X, n, top - 1, left - 1, start + j, _WINDOW, window)
            _input(window, LANES, pointer(planes) + (tile * width + j), planes.shape[1])


@lean_kernel
def transform_input_back(
    planes: Array, first: int, count: int, start: int, width: int, X: Array, dX: Array
) -> None:
    """Adds to dX, and takes it back through the ReLU that gave X."""
    window = on_stack(_ROOM)
    for tile in range(count):
        n, top, left = _corner(first + tile, X, TILE)
        for j in range(0, width, LANES):
            _input_back(pointer(planes) + (tile * width + j), planes.shape[1], window, LANES)
            _add_window(window, LANES, _WINDOW, (n, top - 1, left - 1), start + j, LANES, X, dX)


@lean_kernel
def transform_output(
    planes: Array,
    first: int,
    count: int,
    start: int,
    width: int,
    bias: Array,
    shortcut: Array,
    floor: float,
    Y: Array,
) -> None:
    """Writes `max(sum + bias + shortcut, floor)`. The shortcut may be empty."""
    sums, zero = on_stack(_ROOM), zeros(LANES)
    _, height, across, filters = Y.shape
    for tile in range(count):
        n, top, left = _corner(first + tile, Y, TILE)
        for j in range(0, width, LANES):
            _output(pointer(planes) + (tile * width + j), planes.shape[1], sums, LANES)
            offset = load(bias, start + j, LANES, zero)
            for y in range(min(TILE, height - top)):
                for x in range(min(TILE, across - left)):
                    z = load(sums, (y * TILE + x) * LANES, LANES, zero) + offset
                    at = ((n * height + top + y) * across + left + x) * filters + start + j
                    _activate(z, shortcut, floor, at, LANES, Y)


@lean_kernel
def transform_output_back(dZ: Array, first: int, count: int, planes: Array) -> None:
    window, filters = on_stack(_ROOM), dZ.shape[3]
    for tile in range(count):
        n, top, left = _corner(first + tile, dZ, TILE)
        for j in range(0, filters, LANES):
            _read_window(dZ, n, top, left, j, TILE, window)
            _output_back(window, LANES, pointer(planes) + (tile * filters + j), planes.shape[1])


@lean_kernel
def write_pixels(
    sums: Array,
    first: int,
    count: int,
    start: int,
    width: int,
    bias: Array,
    shortcut: Array,
    floor: float,
    Y: Array,
) -> None:
    """As `transform_output`, where a tile is one pixel."""
    zero = zeros(LANES)
    for pixel in range(count):
        for j in range(0, width, LANES):
            z = load(sums, pixel * width + j, width - j, zero)
            z = z + load(bias, start + j, width - j, zero)
            _activate(z, shortcut, floor, (first + pixel) * Y.shape[3] + start + j, width - j, Y)


@lean_kernel
def add_windows(
    size: int,
    stride: int,
    windows: Array,
    first: int,
    count: int,
    start: int,
    width: int,
    X: Array,
    dX: Array,
) -> None:
    """As `transform_input_back`, from `[pixels, size, size, width]`."""
    for pixel in range(count):
        n, y, x = _corner(first + pixel, X, stride)
        corner = n, y - size // 2, x - size // 2
        for j in range(0, width, LANES):
            window = pointer(windows) + (pixel * size * size * width + j)
            _add_window(window, width, size, corner, start + j, width - j, X, dX)


@lean_kernel
def max_pool(X: Array, Y: Array) -> None:
    """One picture's maxima over 3 by 3, at a stride of 2 with a margin of 1. X is not negative."""
    (height, width, channels), zero = X.shape, zeros(LANES)
    for pixel in range(Y.shape[0] * Y.shape[1]):
        top, left = 2 * (pixel // Y.shape[1]) - 1, 2 * (pixel % Y.shape[1]) - 1
        for j in range(0, channels, LANES):
            most = zero
            for y in range(max(top, 0), min(top + 3, height)):
                for x in range(max(left, 0), min(left + 3, width)):
                    value = load(X, (y * width + x) * channels + j, channels - j, zero)
                    most = where_less(most, value, value, most)
            store(Y, pixel * channels + j, channels - j, most)


@lean_kernel
def max_pool_back(dY: Array, Y: Array, X: Array, dX: Array) -> None:
    """Of several equal maxima, only the first gets the gradient."""
    (height, width, channels), zero = X.shape, zeros(LANES)
    for at in range(0, dX.size, LANES):
        store(dX, at, dX.size - at, zero)
    for pixel in range(Y.shape[0] * Y.shape[1]):
        top, left = 2 * (pixel // Y.shape[1]) - 1, 2 * (pixel % Y.shape[1]) - 1
        for j in range(0, channels, LANES):
            count = channels - j
            most = load(Y, pixel * channels + j, count, zero)
            unclaimed = load(dY, pixel * channels + j, count, zero)
            for y in range(max(top, 0), min(top + 3, height)):
                for x in range(max(left, 0), min(left + 3, width)):
                    at = (y * width + x) * channels + j
                    dx = where_less(load(X, at, count, zero), most, zero, unclaimed)
                    unclaimed = unclaimed - dx
                    store(dX, at, count, load(dX, at, count, zero) + dx)


@routine(inline=True)
def _corner(number: int, X: Array, step: int) -> tuple[int, int, int]:
    """The picture, row and column of this one among the points that are `step` apart."""
    down, across = (X.shape[1] + step - 1) // step, (X.shape[2] + step - 1) // step
    row = number // across
    return row // down, row % down * step, number % across * step


@routine(inline=True)
def _read_window(
    X: Array, n: int, top: int, left: int, channel: int, size: int, window: Array
) -> None:
    """With zeros for what lies outside the picture."""
    _, height, width, channels = X.shape
    zero = zeros(LANES)
    for y in range(size):
        for x in range(size):
            value = zero
            if 0 <= top + y < height and 0 <= left + x < width:
                at = ((n * height + top + y) * width + left + x) * channels + channel
                value = load(X, at, LANES, zero)
            store(window, (y * size + x) * LANES, LANES, value)


@routine(inline=True)
def _add_window(
    window: Array,
    step: int,
    size: int,
    corner: tuple[int, int, int],
    channel: int,
    count: int,
    X: Array,
    dX: Array,
) -> None:
    _, height, width, channels = X.shape
    (n, top, left), zero = corner, zeros(LANES)
    for y in range(max(0, -top), min(size, height - top)):
        for x in range(max(0, -left), min(size, width - left)):
            at = ((n * height + top + y) * width + left + x) * channels + channel
            dx = load(dX, at, count, zero) + load(window, (y * size + x) * step, count, zero)
            store(dX, at, count, where_less(zero, load(X, at, count, zero), dx, zero))


@routine(inline=True)
def _activate(z: Any, shortcut: Array, floor: float, at: int, count: int, Y: Array) -> None:
    if shortcut.size:
        z = z + load(shortcut, at, count, z)
    least = repeat(floor, z)
    store(Y, at, count, where_less(z, least, least, z))
