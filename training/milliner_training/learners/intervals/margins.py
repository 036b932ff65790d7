"""How far below and above a prediction the truth lies, by the size of that prediction."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.core.held_out import standard_error, weights_of

COVERAGE = 0.9

# Rows are binned by their predictions: in thirds once each gets the first number of rows, and in
# more bins with the second.
_ROWS_A_THIRD, _ROWS_A_BIN, _MOST_BINS = 30, 150, 12
# Errors grow by periods, and a period has its own predictions, so finer bins would learn its luck.
_MOST_DATED_BINS = 3
# A bin is joined to the last if their predictions differ by less than this fraction of an error.
_LEAST_GAP = 0.05
# A bin's quantiles are drawn towards those of all the rows, as if by this many.
_PRIOR_ROWS = 80
# Beyond the outer bins, errors that were growing go on doing so for this many times their span.
_REACH = 1000
# The shares of rows that may fall below the interval. The first leaves as many above it.
_LOW_TAILS = np.array([0.05, 0.01, 0.025, 0.075, 0.09])
_ROWS_FOR_UNEQUAL_TAILS, _WORTH_UNEQUAL_TAILS = 200, 0.98
_HIGHEST_LEVEL = 0.98
_SMALLEST_SHARE = 1e-6


class Bins(NamedTuple):
    """Each row's bin, and for each bin its mean prediction and the usual size of its errors."""

    of_row: Array
    centres: Array
    sizes: Array

    @staticmethod
    def of(predictions: Array, examples: Examples) -> "Bins":
        rows, weights = len(predictions), weights_of(examples)
        most = _MOST_BINS if examples.times is None else _MOST_DATED_BINS
        count = min(max(rows // _ROWS_A_BIN, min(rows // _ROWS_A_THIRD, 3), 1), most)
        edges = np.quantile(predictions, np.arange(1, count) / count)
        # The mean of square roots is little moved by a wild error.
        roots = np.sqrt(np.abs(examples.y - predictions))
        smallest = _SMALLEST_SHARE * float(roots.mean()) ** 2 or 1.0

        def described(of_row: Array) -> Bins:
            totals = np.bincount(of_row, weights)
            centres, sizes = (
                np.bincount(of_row, weights * x) / totals for x in (predictions, roots)
            )
            return Bins(of_row, centres, np.maximum(sizes**2, smallest))

        bins = described(np.unique(np.searchsorted(edges, predictions), return_inverse=True)[1])
        is_apart = np.diff(bins.centres) > _LEAST_GAP * np.maximum(bins.sizes[1:], bins.sizes[:-1])
        is_apart &= np.bincount(bins.of_row)[1:] >= _ROWS_A_THIRD // 2
        return described(np.append(0, np.cumsum(is_apart))[bins.of_row])

    def extended(self, shapes: Array) -> tuple[Array, Array]:
        """Knots and their margins, given each bin's margins as multiples of its size."""
        centres, sizes, middle = self.centres, self.sizes, len(self.centres) // 2
        if len(centres) == 1:  # the mean of a few predictions would say too much of them
            return np.zeros(1), sizes[:, None] * shapes
        reach = _REACH * float(np.ptp(centres))

        def far_size(end: int, inner: int) -> float:
            run = max(abs(centres[end] - centres[inner]), sizes[end] / 2)
            return float(sizes[end] + reach * max(sizes[end] - sizes[inner], 0) / run)

        knots = np.concatenate([centres[:1] - reach, centres, centres[-1:] + reach])
        sizes = np.array([far_size(0, middle), *sizes, far_size(-1, -1 - middle)])
        return knots, sizes[:, None] * np.concatenate([shapes[:1], shapes, shapes[-1:]])

    def sizes_at(self, predictions: Array) -> Array:
        return margins_at(predictions, *self.extended(np.ones((len(self.centres), 1))))[:, 0]


def margins_at(predictions: Array, knots: Array, margins: Array) -> Array:
    return np.column_stack([np.interp(predictions, knots, side) for side in margins.T])


def fit_margins(
    predictions: Array,
    examples: Examples,
    bins: Bins,
    factors: Array,
    bounds: tuple[float, float],
    trust: Array,
) -> tuple[Array, Array]:
    """Knots and margins which, times `factors`, hold `COVERAGE` of the rows to come.

    All rows give the margins their shape. Each counts towards their length as `trust` says.
    """
    errors, weights = (examples.y - predictions) / factors, weights_of(examples)
    trusted = replace(examples, weights=weights * trust)
    best, least_width = (np.empty(0), np.empty(0)), math.inf
    for shapes in _shapes(errors / bins.sizes_at(predictions), examples, bins):
        knots, margins = bins.extended(shapes)
        below, above = margins_at(predictions, knots, margins).T
        needed = np.maximum(-errors / below, errors / above)
        length = _conformal_quantile(needed, trusted, len(bins.centres))
        low, high = (predictions + length * factors * side for side in (-below, above))
        width = float(weights @ (np.clip(high, *bounds) - np.clip(low, *bounds)))
        if width < least_width:
            is_first = least_width == math.inf
            best, least_width = (knots, length * margins), width * _WORTH_UNEQUAL_TAILS**is_first
    return best[0], _rounded_up(best[1])


def _shapes(errors: Array, examples: Examples, bins: Bins) -> list[Array]:
    """For each way to share the misses between the two sides, the margins of each bin."""
    count, weights = len(bins.centres), weights_of(examples)
    # That a period's predictions were too low says nothing of the next.
    if examples.times is not None or len(errors) < 2 * _ROWS_A_THIRD:
        return [np.ones((count, 2))]
    tails = _LOW_TAILS[: None if len(errors) >= _ROWS_FOR_UNEQUAL_TAILS else 1]
    levels = np.column_stack([tails, tails + COVERAGE])
    overall, by_bin = _quantiles(errors, weights, levels), []
    for rows in (bins.of_row == each for each in range(count)):
        own = _effective_rows(weights[rows])
        found = _quantiles(errors[rows], weights[rows], levels)
        by_bin.append((own * found + _PRIOR_ROWS * overall) / (own + _PRIOR_ROWS))
    shapes = np.stack(by_bin, axis=1) * [-1, 1]
    # The interval holds the prediction, even where nearly every error is on one side of it.
    least = np.maximum(0.01 * shapes.max(axis=2, keepdims=True), _SMALLEST_SHARE)
    return list(np.maximum(shapes, least))


def _conformal_quantile(needed: Array, examples: Examples, bins: int) -> float:
    """A new row needs no more than this with a probability of `COVERAGE`.

    Among n independent rows, that is the one of rank `COVERAGE * (n + 1)`. Rows that miss together
    count as fewer, and each bin that was fitted to them costs half a row.
    """
    weights = weights_of(examples)
    rows = _effective_rows(weights)
    fewest = COVERAGE / (1 - COVERAGE)
    if rows < fewest:  # no rank is high enough: this factor is as for normal errors
        return float(needed[weights > 0].max() * (fewest / rows) ** 0.8)
    is_held = needed <= _quantiles(needed, weights, COVERAGE)
    independent = rows
    if error := standard_error(is_held, examples):
        share = np.average(is_held, weights=weights)
        independent = min(share * (1 - share) / error**2, rows)
    level = COVERAGE * (1 + 1 / independent + (bins - 1) / 2 / rows)
    highest = max(_HIGHEST_LEVEL, COVERAGE * (1 + 1 / rows))
    return float(_quantiles(needed, weights, min(level, highest)))


def _quantiles(values: Array, weights: Array, levels: Array | float) -> Array:
    """Each row stands at its share of the weight, and a level between two rows is between them."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    reached = np.cumsum(weights[order])
    return np.asarray(np.interp(np.multiply(levels, reached[-1]), reached, values[order]))


def _effective_rows(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _rounded_up(margins: Array) -> Array:
    """To three digits, so that none is one row's own error and a tie falls inside."""
    units = 10 ** (np.floor(np.log10(np.where(margins > 0, margins, 1))) - 2)
    return np.where(margins > 0, (np.floor(margins / units) + 1) * units, 0.0)
