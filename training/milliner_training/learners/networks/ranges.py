"""Where the values of a table's number columns lie, found for all of the columns at once."""

from typing import NamedTuple

import numpy as np

from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.vectors import double_zeros, load, repeat, store, where_less
from milliner_models.spec.arrays import Array
from milliner_training.nn.samples import as_floats, chunks

# A value is wild if it lies this many times the range of the others beyond them.
WILD = 10
_SAMPLED_ROWS = 8192
_WIDTH = 8


class Ranges(NamedTuple):
    """A value for each column. All but the first three leave out gaps and wild values."""

    # Beyond these, a value is wild.
    tame_from: Array
    tame_to: Array
    # Whether too few values differ for the extremes to be left out of the usual range.
    scant: Array
    # The usual range, widened by the reach.
    low: Array
    high: Array
    median: Array

    def of(self, column: int) -> "Ranges":
        return Ranges(*(part[column] for part in self))

    def is_wild(self, values: Array) -> Array:
        return np.asarray((values < self.tame_from) | (values > self.tame_to))


class Moments(NamedTuple):
    """For each column: its values, its tame ones, and their mean and spread within the range."""

    present: Array
    tame: Array
    mean: Array
    spread: Array


def ranges_of(X: Array, reach: float) -> tuple[Ranges, Array]:
    """Also a sample of each column, as a sorted row with its gaps last."""
    if len(X) <= _SAMPLED_ROWS:
        return _ranges(X, reach)
    rows = np.random.default_rng(0).choice(len(X), _SAMPLED_ROWS, replace=False, shuffle=False)
    ranges, ordered = _ranges(X.take(np.sort(rows), axis=0), reach)
    # The sample may have missed the few values that such a column has.
    for column in np.flatnonzero(ranges.scant):
        for part, (exact,) in zip(ranges, _ranges(X[:, [column]], reach)[0], strict=True):
            part[column] = exact
    return ranges, ordered


def moments_of(X: Array, ranges: Ranges) -> Moments:
    sums = np.zeros((4, X.shape[1]))
    bounds = np.array([ranges.tame_from, ranges.tame_to, ranges.low, ranges.high, ranges.median])
    for rows in chunks(X):
        _add_up(as_floats(X[rows]), bounds, sums)
    present, tame = sums[:2]
    offset, square = sums[2:] / np.maximum(tame, 1)
    spread = np.sqrt(np.maximum(square - offset**2, 0))
    return Moments(present, tame, ranges.median + offset, spread)


def _ranges(X: Array, reach: float) -> tuple[Ranges, Array]:
    ordered = X.T.copy()
    ordered.sort()
    columns, counts = np.arange(len(ordered)), np.full(len(ordered), len(X))
    gappy = np.isnan(ordered[:, -1])
    counts[gappy] -= np.isnan(ordered[gappy]).sum(axis=1)

    def at(places: Array) -> Array:
        return np.asarray(ordered[columns, places.clip(0, len(X) - 1)], float)

    def fences(first: Array, end: Array, reach: float) -> tuple[Array, Array, Array]:
        trim = 1 + (end - first) // 1000
        scant = (end - first < 10) | (at(first + trim) == at(end - 1 - trim))
        trim[scant] = 0
        low, high = at(first + trim), at(end - 1 - trim)
        return low - reach * (high - low), high + reach * (high - low), scant

    first = np.zeros_like(counts)
    tame_from, tame_to, scant = fences(first, counts, WILD)
    for column in np.flatnonzero((at(first) < tame_from) | (at(counts - 1) > tame_to)):
        first[column] = ordered[column].searchsorted(tame_from[column])
        counts[column] = ordered[column].searchsorted(tame_to[column], "right")
    low, high, _ = fences(first, counts, reach)
    return Ranges(tame_from, tame_to, scant, low, high, at((first + counts) // 2)), ordered


@lean_kernel
def _add_up(X: Array, bounds: Array, sums: Array) -> None:
    """Counts values and tame ones, and sums those and their squares, measured from the median."""
    zero, width = double_zeros(_WIDTH), X.shape[1]
    one = repeat(1.0, zero)
    for at in range(0, width, _WIDTH):
        left = width - at
        tame_from, tame_to = load(bounds, at, left, zero), load(bounds, width + at, left, zero)
        low = load(bounds, 2 * width + at, left, zero)
        high = load(bounds, 3 * width + at, left, zero)
        median = load(bounds, 4 * width + at, left, zero)
        present, tame = load(sums, at, left, zero), load(sums, width + at, left, zero)
        total = load(sums, 2 * width + at, left, zero)
        squares = load(sums, 3 * width + at, left, zero)
        for row in range(len(X)):
            x = load(X, row * width + at, left, zero)
            is_there = where_less(x, repeat(np.inf, zero), one, zero)
            is_tame = where_less(x, tame_from, zero, where_less(tame_to, x, zero, is_there))
            x = where_less(x, low, low, where_less(high, x, high, x))
            x = where_less(zero, is_tame, x - median, zero)
            present, tame = present + is_there, tame + is_tame
            total, squares = total + x, squares + x * x
        store(sums, at, left, present)
        store(sums, width + at, left, tame)
        store(sums, 2 * width + at, left, total)
        store(sums, 3 * width + at, left, squares)
