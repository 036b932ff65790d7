"""Where the values of a table's number columns lie, found for all of the columns at once."""

from typing import NamedTuple

import numpy as np

from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.vectors import double_zeros, load, repeat, store, where_less
from milliner_models.spec.arrays import Array
from milliner_training.nn.training_data import as_floats, chunks

# A value is an outlier if it lies beyond the others by this many times their range.
OUTLIER_REACH = 10
_SAMPLED_ROWS = 8192
_VECTOR_WIDTH = 8

# The rows of the two arrays that `_accumulate` takes, each of which has a value for every column.
_INLIER_FROM, _INLIER_TO, _LOW, _HIGH, _MEDIAN = range(5)
_SUMS = _PRESENT, _INLIERS, _TOTAL, _SQUARES = range(4)


class Ranges(NamedTuple):
    """A value for each column. All but the first three leave out gaps and outliers."""

    # Beyond these, a value is an outlier.
    inlier_from: Array
    inlier_to: Array
    # Whether the column has too few distinct values to trim its extremes from the usual range.
    too_few: Array
    # The usual range, widened by the reach.
    low: Array
    high: Array
    median: Array

    def of(self, column: int) -> "Ranges":
        return Ranges(*(part[column] for part in self))

    def is_outlier(self, values: Array) -> Array:
        return np.asarray((values < self.inlier_from) | (values > self.inlier_to))


class Moments(NamedTuple):
    """For each column: how many values and inliers it has, and the clipped inliers' moments."""

    present: Array
    inliers: Array
    mean: Array
    spread: Array


def ranges_of(X: Array, reach: float) -> tuple[Ranges, Array]:
    """Also a sample of each column, as a sorted row with its gaps last."""
    if len(X) <= _SAMPLED_ROWS:
        return _ranges(X, reach)
    rows = np.random.default_rng(0).choice(len(X), _SAMPLED_ROWS, replace=False, shuffle=False)
    ranges, ordered = _ranges(X.take(np.sort(rows), axis=0), reach)
    # The sample may have missed the few values that such a column has.
    for column in np.flatnonzero(ranges.too_few):
        for part, (exact,) in zip(ranges, _ranges(X[:, [column]], reach)[0], strict=True):
            part[column] = exact
    return ranges, ordered


def moments_of(X: Array, ranges: Ranges) -> Moments:
    sums = np.zeros((len(_SUMS), X.shape[1]))
    bounds = np.array(
        [ranges.inlier_from, ranges.inlier_to, ranges.low, ranges.high, ranges.median]
    )
    for rows in chunks(X):
        _accumulate(as_floats(X[rows]), bounds, sums)
    present, inliers = sums[_PRESENT], sums[_INLIERS]
    offset, square = sums[[_TOTAL, _SQUARES]] / np.maximum(inliers, 1)
    spread = np.sqrt(np.maximum(square - offset**2, 0))
    return Moments(present, inliers, ranges.median + offset, spread)


def _ranges(X: Array, reach: float) -> tuple[Ranges, Array]:
    ordered = X.T.copy()
    ordered.sort()
    columns, counts = np.arange(len(ordered)), np.full(len(ordered), len(X))
    has_gaps = np.isnan(ordered[:, -1])
    counts[has_gaps] -= np.isnan(ordered[has_gaps]).sum(axis=1)

    def at(places: Array) -> Array:
        return np.asarray(ordered[columns, places.clip(0, len(X) - 1)], float)

    def fences(first: Array, end: Array, reach: float) -> tuple[Array, Array, Array]:
        """The range of the sorted values from `first` to `end`, trimmed and then widened."""
        trim = 1 + (end - first) // 1000
        too_few = (end - first < 10) | (at(first + trim) == at(end - 1 - trim))
        trim[too_few] = 0
        low, high = at(first + trim), at(end - 1 - trim)
        return low - reach * (high - low), high + reach * (high - low), too_few

    first = np.zeros_like(counts)
    inlier_from, inlier_to, too_few = fences(first, counts, OUTLIER_REACH)
    for column in np.flatnonzero((at(first) < inlier_from) | (at(counts - 1) > inlier_to)):
        first[column] = ordered[column].searchsorted(inlier_from[column])
        counts[column] = ordered[column].searchsorted(inlier_to[column], "right")
    low, high, _ = fences(first, counts, reach)
    return Ranges(inlier_from, inlier_to, too_few, low, high, at((first + counts) // 2)), ordered


@lean_kernel
def _accumulate(X: Array, bounds: Array, sums: Array) -> None:
    """Counts values and inliers, and sums the clipped inliers and their squares.

    They are measured from the median, so that a large mean does not swamp their variance.
    """
    zero, width = double_zeros(_VECTOR_WIDTH), X.shape[1]
    one = repeat(1.0, zero)
    for at in range(0, width, _VECTOR_WIDTH):
        count = width - at
        inlier_from = load(bounds, _INLIER_FROM * width + at, count, zero)
        inlier_to = load(bounds, _INLIER_TO * width + at, count, zero)
        low = load(bounds, _LOW * width + at, count, zero)
        high = load(bounds, _HIGH * width + at, count, zero)
        median = load(bounds, _MEDIAN * width + at, count, zero)
        present = load(sums, _PRESENT * width + at, count, zero)
        inliers = load(sums, _INLIERS * width + at, count, zero)
        total = load(sums, _TOTAL * width + at, count, zero)
        squares = load(sums, _SQUARES * width + at, count, zero)
        for row in range(len(X)):
            x = load(X, row * width + at, count, zero)
            # A vector cannot branch, so these two hold 1 or 0 for each column.
            is_present = where_less(x, repeat(np.inf, zero), one, zero)
            is_inlier = where_less(x, inlier_from, zero, where_less(inlier_to, x, zero, is_present))
            x = where_less(x, low, low, where_less(high, x, high, x))
            x = where_less(zero, is_inlier, x - median, zero)
            present, inliers = present + is_present, inliers + is_inlier
            total, squares = total + x, squares + x * x
        store(sums, _PRESENT * width + at, count, present)
        store(sums, _INLIERS * width + at, count, inliers)
        store(sums, _TOTAL * width + at, count, total)
        store(sums, _SQUARES * width + at, count, squares)
