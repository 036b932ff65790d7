"""Kernels of the steps that make features. Each reads float64 rows and fills `out`."""

from collections.abc import Callable

import numpy as np

from milliner_models.engines.native.dates import calendar_parts
from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Kernel

_calendar_parts = routine()(calendar_parts)


def bound(fill: Callable[..., None], width: int, *constants: Array | float) -> Kernel:
    """The native function that has `fill(x, out, *constants)` give `width` values a row."""

    def run(x: Array) -> Array:
        out = np.empty((len(x), width))
        # Always a copy, so that no other dtype, order or read-only array needs a kernel of its own.
        fill(x.astype(np.float64, "C"), out, *constants)
        return out

    return run


@lean_kernel
def clip(x: Array, out: Array, lows: Array, highs: Array) -> None:
    for row in range(len(x)):
        for place in range(len(lows)):
            out[row, place] = _held(x[row, place], lows[place], highs[place])


@lean_kernel
def calendar(x: Array, out: Array, columns: Array, offsets: Array, furthest: float) -> None:
    for row in range(len(x)):
        for date in range(len(columns)):
            moment = x[row, columns[date]] + offsets[date]
            parts = _calendar_parts(moment if abs(moment) < furthest else np.nan, np.floor)
            for part in range(len(parts)):
                out[row, part * len(columns) + date] = parts[part]


@lean_kernel
def pairs(x: Array, out: Array, left: Array, right: Array, operation: int, largest: float) -> None:
    for row in range(len(x)):
        for pair in range(len(left)):
            a, b = x[row, left[pair]], x[row, right[pair]]
            result = (a / b, a - b, a + b, a * b)[operation]
            out[row, pair] = result if abs(result) < largest else np.nan


@lean_kernel
def polynomial(
    x: Array, out: Array, columns: Array, centres: Array, scales: Array, terms: Array, limit: float
) -> None:
    for row in range(len(x)):
        for term in range(len(terms)):
            product = 1.0
            for factor in range(terms.shape[1]):
                place = terms[term, factor]
                if place < len(columns):
                    standard = (x[row, columns[place]] - centres[place]) * scales[place]
                    product *= _held(standard, -limit, limit)
            out[row, term] = product


@lean_kernel
def cells(x: Array, out: Array, lows: Array, scales: Array, sizes: Array) -> None:
    for row in range(len(x)):
        for axis in range(len(sizes)):
            out[row, axis] = _cell(x[row, axis], lows[axis], scales[axis], sizes[axis])


@lean_kernel
def look_up(
    x: Array,
    out: Array,
    columns: Array,
    lows: Array,
    scales: Array,
    sizes: Array,
    strides: Array,
    starts: Array,
    keys: Array,
    values: Array,
) -> None:
    width = values.shape[1]
    # A grid at a time, so that its keys stay in the cache.
    for grid in range(len(starts)):
        for row in range(len(x)):
            key = starts[grid]
            for axis in range(len(columns)):
                stride, value = strides[axis, grid], x[row, columns[axis]]
                if stride:
                    key += stride * _cell(value, lows[axis], scales[axis], sizes[axis])
            wanted, at, left = np.int64(key), 0, len(keys)
            while left > 1:
                half = left >> 1
                at += half * (keys[np.uint64(at + half)] <= wanted)
                left -= half
            for place in range(width):
                out[row, grid * width + place] = values[at, place] if keys[at] == wanted else 0.0


@lean_kernel
def weighted_median(x: Array, out: Array, weights: Array, half: int) -> None:
    """Weighs only the values that are still in question, which is few of them."""
    for row in range(len(x)):
        too_low, enough = -np.inf, np.inf
        for place in range(len(weights)):
            value = x[row, place]
            if (too_low < value) & (value < enough):
                below = 0
                for other in range(len(weights)):
                    below += weights[other] * (x[row, other] <= value)
                too_low, enough = (value, enough) if below < half else (too_low, value)
        out[row, 0] = enough


@routine()
def _cell(value: float, low: float, scale: float, size: float) -> float:
    cell = _held(np.floor((value - low) * scale), 0.0, size - 1)
    return cell if cell == cell else size


@routine()
def _held(value: float, low: float, high: float) -> float:
    """Keeps NaN."""
    value = low if value < low else value
    return high if value > high else value
