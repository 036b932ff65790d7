"""Kernels of the steps that make features. Each reads float64 rows and fills `out`."""

from collections.abc import Callable

import numpy as np

from milliner_models.engines.native.dates import calendar_parts
from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import StepFunction

_calendar_parts = routine()(calendar_parts)

_RATIO, _DIFFERENCE, _SUM, _PRODUCT = range(4)
OPERATION_CODES = {"ratio": _RATIO, "difference": _DIFFERENCE, "sum": _SUM, "product": _PRODUCT}


def bind_kernel(fill: Callable[..., None], width: int, *constants: Array | float) -> StepFunction:
    """A function of `x` alone, which returns the `[rows, width]` that `fill` writes to `out`."""

    def run(x: Array) -> Array:
        out = np.empty((len(x), width))
        # This always copies, so that no other dtype, order or read-only array compiles a kernel.
        fill(x.astype(np.float64, "C"), out, *constants)
        return out

    return run


@lean_kernel
def clip(x: Array, out: Array, lows: Array, highs: Array) -> None:
    for row in range(len(x)):
        for place in range(len(lows)):
            out[row, place] = _clipped(x[row, place], lows[place], highs[place])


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
            if operation == _RATIO:
                result = a / b
            elif operation == _DIFFERENCE:
                result = a - b
            elif operation == _SUM:
                result = a + b
            else:
                result = a * b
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
                    product *= _clipped(standard, -limit, limit)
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
    # The grids are the outer loop, so that the keys of one stay in the cache.
    for grid in range(len(starts)):
        for row in range(len(x)):
            key = starts[grid]
            for axis in range(len(columns)):
                stride, value = strides[axis, grid], x[row, columns[axis]]
                if stride:
                    key += stride * _cell(value, lows[axis], scales[axis], sizes[axis])
            # A binary search for the last key that is at most the wanted one. It multiplies by the
            # comparison, since a branch on it would be mispredicted half of the time. The index is
            # unsigned so that numba does not test it for counting from the end.
            wanted, at, remaining = np.int64(key), 0, len(keys)
            while remaining > 1:
                half = remaining >> 1
                at += half * (keys[np.uint64(at + half)] <= wanted)
                remaining -= half
            for place in range(width):
                out[row, grid * width + place] = values[at, place] if keys[at] == wanted else 0.0


@lean_kernel
def weighted_median(x: Array, out: Array, weights: Array, half: int) -> None:
    """Finds the least value that has `half` of the weight at or below it, without sorting.

    It narrows a range that holds the answer, and weighs only the few values that fall inside it.
    """
    for row in range(len(x)):
        too_low, enough = -np.inf, np.inf
        for place in range(len(weights)):
            value = x[row, place]
            if too_low < value < enough:
                weight_below = 0
                for other in range(len(weights)):
                    # Multiplying by the comparison saves a branch that cannot be predicted.
                    weight_below += weights[other] * (x[row, other] <= value)
                if weight_below < half:
                    too_low = value
                else:
                    enough = value
        out[row, 0] = enough


@routine()
def _cell(value: float, low: float, scale: float, size: float) -> float:
    cell = _clipped(np.floor((value - low) * scale), 0.0, size - 1)
    return size if np.isnan(cell) else cell


@routine()
def _clipped(value: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    value = low if value < low else value
    return high if value > high else value
