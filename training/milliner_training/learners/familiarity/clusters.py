"""Features -> a `Distance`, in which nothing stands for one example or one subject.

A holder is a subject, a set of near copies, or else an example. Each counts once in a mean.
"""

import heapq

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.steps.familiarity import Distance
from milliner_models.steps.familiarity.distance import to_unit_length

FEWEST_HOLDERS = 3

_ENOUGH_HOLDERS = 5
_MOST_CENTRES, _MOST_DIRECTIONS = 96, 32
# The most of one holder's deviation that the directions may take in.
_MOST_LEVERAGE = 1 / _ENOUGH_HOLDERS
# Centres are rounded to this many of the features' standard deviations. Otherwise their sum, less
# a mean that another step stores, could leave the one example in which the two differ.
_ROUNDING = 0.7
_ROUNDS = 3


def fit_distance(features: Array, holders: Array, unit_parts: tuple[int, ...] = ()) -> Distance:
    X = to_unit_length(features, unit_parts).astype(np.float32)
    fewest = _ENOUGH_HOLDERS if len(np.unique(holders)) >= 2 * _ENOUGH_HOLDERS else FEWEST_HOLDERS
    centres, errors, residuals = [], [], np.empty_like(X)
    for rows in _bisect(X, holders, fewest):
        _, own, counts = np.unique(holders[rows], return_inverse=True, return_counts=True)
        centres.append(_robust_mean(X[rows], 1 / counts[own]))
        residuals[rows] = X[rows] - centres[-1]
        errors.append(np.square(residuals[rows]).sum() / len(rows) / max(len(counts) - 1, 1))
    directions = _shared_directions(residuals, holders)
    left = np.square(residuals).sum() - np.square(residuals @ directions).sum()
    step = _ROUNDING * np.sqrt(max(left / residuals.size, 1e-12))
    rounded = np.rint(_shrunk(np.array(centres), np.array(errors)) / step) * step
    return Distance(rounded.astype(np.float32), directions, unit_parts)


def _robust_mean(X: Array, weights: Array) -> Array:
    """An outlier pulls it no further than twice as far as the usual row does."""
    distances = np.linalg.norm(X - np.median(X, axis=0), axis=1) + 1e-30
    usual = np.quantile(distances, 0.5, weights=weights, method="inverted_cdf")
    return np.asarray(np.average(X, axis=0, weights=weights * np.minimum(2 * usual / distances, 1)))


def _shrunk(centres: Array, errors: Array) -> Array:
    """James and Stein's estimate: each moves towards their mean, as far as it is mere noise."""
    mean = centres.mean(axis=0)
    squares = np.square(centres - mean).sum(axis=1) + 1e-30
    return np.asarray(mean + (centres - mean) * np.maximum(1 - errors / squares, 0)[:, None])


def _bisect(X: Array, holders: Array, fewest: int) -> list[Array]:
    """Each cluster's rows. The most scattered one is halved, until all have too few holders."""
    waiting, done = [(0.0, 0, np.arange(len(X)))], list[Array]()
    while waiting and len(waiting) + len(done) < _MOST_CENTRES:
        rows = heapq.heappop(waiting)[2]
        if (halves := _halves(X[rows], holders[rows], fewest)) is None:
            done.append(rows)
            continue
        for half in halves:
            scatter = float(X[rows[half]].var(axis=0).sum()) * len(half)
            heapq.heappush(waiting, (-scatter, int(rows[half[0]]), rows[half]))
    return done + [rows for _, _, rows in waiting]


def _halves(X: Array, holders: Array, fewest: int) -> list[Array] | None:
    """Two means, from the principal axis, with at least `fewest` holders on each side."""
    if len(X) < 2 * fewest:
        return None
    X = X - X.mean(axis=0)
    along = X @ X[np.vecdot(X, X).argsort()[len(X) // 2]]
    for _ in range(_ROUNDS):
        along = X @ ((along / (np.abs(along).max() or 1)) @ X)
    halves = None
    for _ in range(_ROUNDS):
        order = along.argsort(kind="stable")
        first, from_end = (_rows_holding(holders[way], fewest) for way in (order, order[::-1]))
        if first + from_end > len(X):
            break
        cuts = np.arange(first, len(X) - from_end + 1)
        gains = along[order].cumsum(dtype=float)[cuts - 1] ** 2 / (cuts * (len(X) - cuts))
        halves = np.split(order, [cuts[gains.argmax()]])
        along = X @ X[halves[1]].mean(axis=0)
    return halves


def _rows_holding(holders: Array, count: int) -> int:
    """How many rows it takes to meet this many holders, or more than there are."""
    firsts = np.sort(np.unique(holders, return_index=True)[1])
    return int(firsts[count - 1]) + 1 if len(firsts) >= count else len(holders) + 1


def _shared_directions(residuals: Array, holders: Array) -> Array:
    """The principal axes, but for those to which some holder adds much, as an outlier does."""
    rank = min(
        int(_MOST_LEVERAGE * len(np.unique(holders))) // 2,
        _MOST_DIRECTIONS,
        residuals.shape[1] // 2,
    )
    if not rank or not residuals.any():
        return np.empty((residuals.shape[1], 0), np.float32)
    basis = np.random.default_rng(0).standard_normal((len(residuals), rank), np.float32)
    for _ in range(_ROUNDS):
        basis = np.linalg.qr(residuals @ (residuals.T @ basis))[0]
    turn, lengths, axes = np.linalg.svd(basis.T @ residuals, full_matrices=False)
    shares, leverage = np.square(basis @ turn).T, np.zeros(len(residuals))
    kept = []
    for axis, share in enumerate(shares):
        # A subject's many examples may add up to much over all the axes, but not along one.
        is_shared = np.bincount(holders, share).max() <= 2 * _MOST_LEVERAGE
        if is_shared and (leverage + share).max() <= _MOST_LEVERAGE:
            kept.append(axis)
            leverage += share
    # Each axis's variance is shrunk towards that of the average feature.
    variances, average = lengths[kept] ** 2, np.square(residuals).sum() / residuals.shape[1]
    return np.asarray(axes[kept].T * np.sqrt(variances / (variances + average)), np.float32)
