"""Learns, from the training rows alone, how to turn a table into a network's inputs."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from milliner_models.arrays import Array
from milliner_models.steps.base import Step
from milliner_models.steps.expansion import Expand, Flags, Lookup, Ramps
from milliner_training.learning import Examples
from milliner_training.networks.samples import chunks

# One ramp: its column, low, high, centre, factor and fill.
_Ramp = tuple[float, float, float, float, float, float]

# A value is wild if it lies this many times the range of the others beyond them.
_WILD = 10
_ROWS_FOR_QUANTILES = 50_000
_FLAGS_IN_ALL = 512
_FLAGS_A_COLUMN = (16, 128)
_MOST_AVERAGED_TARGETS = 32
_FOLDS = 5
# A level's mean target is drawn towards the overall mean as if by this many more rows.
_PRIOR_ROWS = 10


def learn_expansion(
    examples: Examples, seed: int, bins: int = 0, reach: float = _WILD
) -> tuple[Expand, Array]:
    """The step, and the float32 matrix to train on.

    A number is standardised, and with `bins` also cut into that many ramps between its quantiles.
    It counts as no further beyond its usual range than `reach` times that range.
    A category gets a flag for each of its commonest levels and, if it has more, their mean targets.
    """
    X = examples.X
    levels = examples.levels or (0,) * X.shape[1]
    most_flags = int(np.clip(_FLAGS_IN_ALL // max(sum(map(bool, levels)), 1), *_FLAGS_A_COLUMN))
    ramps: list[_Ramp] = []
    flags: list[tuple[int, int]] = []
    lookups, unseen_means, wild_cells = [], [], []
    for column, count in enumerate(levels):
        values = np.ascontiguousarray(X[:, column])
        gaps = np.isnan(values)
        if gaps.all():
            continue
        if gaps.any():
            ramps.append((column, 0, 0, 0, 0, 1))
        if not count:
            low, high = _fences(values[~gaps], _WILD)
            wild = (values < low) | (values > high)
            wild_cells.append((np.flatnonzero(wild), len(ramps)))
            ramps += _number_ramps(column, values[~(gaps | wild)], bins, reach)
            continue
        codes = np.where(gaps, count, values).astype(np.intp)
        counts = np.bincount(codes[~gaps])
        seen = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        flags += [(column, code) for code in np.sort(seen[:most_flags])]
        if len(seen) > most_flags:
            table, unseen = _mean_targets(codes, count + 1, examples, seed)
            lookups.append(Lookup(column, table))
            unseen_means.append(unseen)

    columns, *parts = np.array(ramps or [(0,) * 6], float).T.copy()
    step = Expand(
        Ramps(columns.astype(np.int32), *parts),
        Flags(*np.array(flags, np.int32).reshape(-1, 2).T.copy()),
        lookups,
    )
    matrix = expanded(step, X)
    for rows, ramp in wild_cells:
        matrix[rows, ramp] = step.ramps.fill[ramp]
    if lookups:
        means = np.hstack(unseen_means)
        matrix[:, -means.shape[1] :] = means
    return step, matrix


def expanded(step: Step, X: Array) -> Array:
    run, matrix = step.compile(1), np.empty((len(X), *step.check(X.shape[1:])), np.float32)
    for rows in chunks(matrix):
        matrix[rows] = run(X[rows])
    return matrix


def _fences(values: Array, reach: float) -> tuple[float, float]:
    """The range of all but the most extreme values, widened by `reach` times itself each way."""
    trim = 1 + len(values) // 1000
    ordered = np.sort(values)
    if len(ordered) < 10 or ordered[trim] == ordered[-1 - trim]:
        trim = 0
    low, high = float(ordered[trim]), float(ordered[-1 - trim])
    return low - reach * (high - low), high + reach * (high - low)


def _number_ramps(column: int, values: Array, bins: int, reach: float) -> Iterator[_Ramp]:
    low, high = _fences(values, reach)
    values = values.astype(float).clip(low, high)
    sample = np.sort(values[:: 1 + len(values) // _ROWS_FOR_QUANTILES])
    median = sample[len(sample) // 2]
    mean, spread = values.mean(), values.std()
    factor = 1 / spread if low < high and spread else 0.0
    yield column, low, high, mean, factor, (median - mean) * factor

    edges = _edges(sample, bins)
    for start, end in pairwise(edges) if len(edges) > 2 else ():
        centre, factor = sample.clip(start, end).mean(), 1 / (end - start)
        yield column, start, end, centre, factor, (median.clip(start, end) - centre) * factor


def _edges(ordered: Array, bins: int) -> Array:
    """Quantiles, in which a value that fills many bins counts as filling only one."""
    if bins < 2:
        return ordered[:0]
    distinct, counts = np.unique(ordered, return_counts=True)
    if len(distinct) <= bins + 1:
        return distinct
    shares = counts.astype(float)
    for _ in range(8):
        shares = np.minimum(shares, shares.sum() / bins)
    reached = np.cumsum(shares)
    return np.unique(distinct[np.searchsorted(reached, np.linspace(0, reached[-1], bins + 1))])


def _mean_targets(codes: Array, size: int, examples: Examples, seed: int) -> tuple[Array, Array]:
    """Each level's mean targets, and each row's from other rows alone, so that none leaks."""
    y = examples.y
    if examples.task == "classification":
        kept = 1 if examples.outputs == 2 else _MOST_AVERAGED_TARGETS
        y = y[:, None] == np.argsort(-np.bincount(y), kind="stable")[:kept]
    y = y.reshape(len(y), -1)[:, :_MOST_AVERAGED_TARGETS].astype(float)
    y = (y - y.mean(0)) / np.where(y.std(0) > 0, y.std(0), 1)

    folds = np.random.default_rng(seed).integers(_FOLDS, size=len(codes))
    cells = folds * size + codes
    totals = [np.bincount(cells, target, _FOLDS * size) for target in (np.ones(len(y)), *y.T)]
    by_fold = np.stack(totals, axis=1).reshape(_FOLDS, size, -1)
    whole = by_fold.sum(axis=0)
    table, unseen = (
        sums[..., 1:] / (sums[..., :1] + _PRIOR_ROWS) for sums in (whole, whole - by_fold)
    )
    return table.astype(np.float32), unseen[folds, codes]
