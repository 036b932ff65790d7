"""Learns, from the training rows alone, how to turn a table into a network's inputs."""

from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np
from msgspec import Meta, structs
from numpy.typing import ArrayLike

from milliner_models.engines.native.expansion import NO_FLAG
from milliner_models.spec.arrays import Array
from milliner_models.steps.expansion import CodeLookup, Expand, Flags, Ramps
from milliner_training.core.examples import Examples
from milliner_training.learners.preprocessing.ranges import (
    OUTLIER_REACH,
    Moments,
    Ranges,
    moments_of,
    ranges_of,
)
from milliner_training.learners.preprocessing.target_encoding import TargetEncoder
from milliner_training.nn.training_data import Selection, computed_matrix

# The bins of each number's piecewise linear encoding, which is added to the number itself.
RampCount: TypeAlias = Annotated[int, Meta(ge=0, le=256)]

# The categories divide this many one-hot flags among them, each getting a number in the range.
_FLAGS_IN_ALL = 512
_FLAGS_A_COLUMN = (16, 128)
_MOST_ENCODED_TARGETS = 32


@dataclass(frozen=True)
class FittedExpansion:
    """The step, and the corrections that its output needs on the rows that it was fitted to."""

    step: Expand
    X: Array
    # The ramps whose columns have outliers, which count as gaps in training.
    outlier_ramps: Array
    # For each of those ramps, whether each row holds one.
    is_outlier: Array
    # For each lookup, the rows' target encodings from other folds, so that no target leaks.
    out_of_fold: list[Array]

    def matrix(self, with_flags: bool = True) -> Array:
        """The float32 matrix to train on."""
        step = self.step if with_flags else structs.replace(self.step, flags=_flags([]))
        return self._corrected(expanded(step, self.X), slice(None))

    def inputs(self, held: Array | None = None) -> Array:
        """`matrix`, or the expansion of `held` rows, for a network to read a batch at a time."""
        X, expand = self.X if held is None else held, self.step.kernel(np.float32)

        def make(rows: Selection) -> Array:
            return self._corrected(expand(X[rows]), rows) if held is None else expand(X[rows])

        return computed_matrix(make, (len(X), self.step.width))

    def _corrected(self, matrix: Array, rows: Selection) -> Array:
        places, at = np.nonzero(self.is_outlier[:, rows])
        ramps = self.outlier_ramps[places]
        matrix[at, ramps] = self.step.ramps.fill[ramps]
        if self.out_of_fold:
            means = np.hstack([encodings[rows] for encodings in self.out_of_fold])
            matrix[:, -means.shape[1] :] = means
        return matrix

    def set_flags(self) -> tuple[Array, Array]:
        """The row and the number of each flag that is set, row by row."""
        layout = self.step.layout()
        columns, starts = layout.flag_columns["column"], layout.flag_columns["start"]
        counts = layout.flag_columns["code_count"]
        codes = self.X.take(columns, axis=1)
        entries = np.fmin(codes, counts).astype(np.intp) + starts
        flags = layout.flag_of_code.take(entries, mode="clip")
        found = np.flatnonzero((codes < counts) & (flags != NO_FLAG))
        return (found // max(len(columns), 1)).astype(np.int32), flags.take(found)


def learn_expansion(
    examples: Examples, seed: int, bins: int = 0, reach: float = OUTLIER_REACH
) -> FittedExpansion:
    """A number is clipped, `reach` times its usual range beyond that range, and standardised.

    With `bins` it is also cut into that many ramps between quantiles. A category gets a one-hot
    flag for each of its commonest levels and, if it has more, a target encoding.
    """
    X, levels = examples.X, np.array(examples.column_levels)
    numbers = np.flatnonzero(levels == 0)
    values = X.take(numbers, axis=1) if levels.any() else X
    ranges, ordered = ranges_of(values, reach)
    moments = moments_of(values, ranges)
    # Places among the numbers. A column of nothing but gaps is left out.
    used = np.flatnonzero(moments.present).tolist()

    gaps = np.zeros(len(levels))
    gaps[numbers] = len(X) - moments.present
    gaps[levels > 0] = [np.count_nonzero(np.isnan(X[:, at])) for at in np.flatnonzero(levels)]
    with_gaps = np.flatnonzero((gaps > 0) & (gaps < len(X)))
    blocks = [_standardising(numbers, ranges, moments)[:, used], _ramps(with_gaps, 0, 0, 0, 0, 1)]
    if bins > 1:
        blocks += [_bins(numbers[at], ordered[at], ranges.of(at), bins) for at in used]
    if not len(used) + len(with_gaps):  # a step must give something
        blocks.append(_ramps([0], 0, 0, 0, 0, 0))
    columns, *parts = np.hstack(blocks)

    outlier_ramps = np.flatnonzero((moments.inliers < moments.present)[used])
    is_outlier = np.empty((len(outlier_ramps), len(X)), bool)
    for place, ramp in enumerate(outlier_ramps):
        is_outlier[place] = ranges.of(used[ramp]).is_outlier(values[:, used[ramp]])
    flags, lookups, out_of_fold = _categories(examples, levels, seed)
    step = Expand(Ramps(columns.astype(np.int32), *parts), flags, lookups)
    return FittedExpansion(step, X, outlier_ramps, is_outlier, out_of_fold)


def expanded(step: Expand, X: Array) -> Array:
    """What the step gives, as float32."""
    return step.kernel(np.float32)(X)


def _ramps(*parts: ArrayLike) -> Array:
    """Rows of columns, lows, highs, centres, factors and fills."""
    return np.array(np.broadcast_arrays(*parts), float)


def _flags(pairs: list[Array]) -> Flags:
    return Flags(*np.hstack([np.empty((2, 0), int), *pairs]).astype(np.int32))


def _standardising(columns: Array, ranges: Ranges, moments: Moments) -> Array:
    factor = 1 / np.where(moments.spread > 0, moments.spread, np.inf)
    fill = (ranges.median - moments.mean) * factor
    return _ramps(columns, ranges.low, ranges.high, moments.mean, factor, fill)


def _bins(column: int, ordered: Array, ranges: Ranges, bins: int) -> Array:
    inliers = ordered[~(np.isnan(ordered) | ranges.is_outlier(ordered))]
    inliers = inliers.astype(float).clip(ranges.low, ranges.high)
    edges = _edges(inliers, bins)
    if len(edges) < 3:
        return np.empty((6, 0))
    starts, ends = edges[:-1], edges[1:]
    centres = inliers.clip(starts[:, None], ends[:, None]).mean(axis=1)
    factors = 1 / (ends - starts)
    fills = (np.clip(ranges.median, starts, ends) - centres) * factors
    return _ramps(column, starts, ends, centres, factors, fills)


def _edges(ordered: Array, bins: int) -> Array:
    """Quantiles, in which a value that fills many bins counts as filling only one."""
    distinct, counts = np.unique(ordered, return_counts=True)
    if len(distinct) <= bins + 1:
        return distinct
    masses = counts.astype(float)
    for _ in range(8):
        masses = np.minimum(masses, masses.sum() / bins)
    reached = np.cumsum(masses)
    return np.unique(distinct[np.searchsorted(reached, np.linspace(0, reached[-1], bins + 1))])


def _categories(
    examples: Examples, levels: Array, seed: int
) -> tuple[Flags, list[CodeLookup], list[Array]]:
    columns = np.flatnonzero(levels)
    most_flags = int(np.clip(_FLAGS_IN_ALL // max(len(columns), 1), *_FLAGS_A_COLUMN))
    flags, lookups, out_of_fold, encoder = [], [], [], None
    for column in columns:
        count = levels[column]
        codes = np.fmin(examples.X[:, column], np.float32(count)).astype(np.intp)
        counts = np.bincount(codes)[:count]
        seen = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        commonest = np.sort(seen[:most_flags])
        flags.append(np.array([np.full_like(commonest, column), commonest]))
        if len(seen) > most_flags:
            encoder = encoder or TargetEncoder(examples, seed, _MOST_ENCODED_TARGETS)
            encoding = encoder.encode(codes, count + 1)
            lookups.append(CodeLookup(int(column), encoding.table))
            out_of_fold.append(encoding.out_of_fold)
    return _flags(flags), lookups, out_of_fold
