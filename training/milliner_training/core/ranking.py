"""AUC, average precision and F1, none of which is a mean over rows.

Each is given as a term for each row: the metric, plus that row's influence on it. The terms' mean
is the metric and their spread gives its standard error, as for a loss. So one formula gives the
interval of any metric, by groups too, and of the difference between two models on the same rows.
With `weights`, whose mean is 1, the metric is the terms' weighted mean.
"""

import numpy as np

from milliner_models.spec.arrays import Array


def auc_terms(scores: Array, is_positive: Array, weights: Array | float = 1.0) -> Array:
    """DeLong's method. There must be rows of both classes."""
    places, positives, negatives = _tied_counts(scores, is_positive, weights)
    # The fraction of the other class that a row is ranked rightly against. A tie counts a half.
    outranked = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    outranking = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    auc, rate = positives @ outranked / positives.sum(), (is_positive * weights).mean()
    return np.asarray(
        auc
        + np.where(
            is_positive, (outranked[places] - auc) / rate, (outranking[places] - auc) / (1 - rate)
        )
    )


def average_precision_terms(
    scores: Array, is_positive: Array, weights: Array | float = 1.0
) -> Array:
    """There must be a positive row."""
    places, positives, negatives = _tied_counts(scores, is_positive, weights)
    caught, flagged = (np.cumsum(each[::-1])[::-1] for each in (positives, positives + negatives))
    precision = caught / flagged
    average = positives @ precision / positives.sum()
    # A row also moves the precision at each positive row that scores no higher.
    reach = positives / flagged
    if_positive = precision - average + np.cumsum(reach * (1 - precision))
    if_negative = -np.cumsum(reach * precision)
    influence = np.where(is_positive, if_positive[places], if_negative[places])
    return np.asarray(average + influence / (is_positive * weights).mean())


def f1_terms(flagged: Array, actual: Array, weights: Array | float = 1.0) -> Array:
    """Of `[rows, classes]` booleans: the mean over the classes that are ever flagged or present."""
    hits, mentions = 2 * (flagged & actual).astype(np.uint8), flagged.astype(np.uint8) + actual
    each = np.broadcast_to(weights, len(actual))
    totals = each @ mentions
    if not totals.any():
        return np.ones(len(actual))
    divisors = np.where(totals > 0, totals, np.inf)
    f1, shares = each @ hits / divisors, 1 / divisors / np.count_nonzero(totals)
    influence = len(actual) * (hits @ shares - mentions @ (f1 * shares))
    return np.asarray(f1[totals > 0].mean() + influence)


def _tied_counts(
    scores: Array, is_positive: Array, weights: Array | float
) -> tuple[Array, Array, Array]:
    """Each row's place among the distinct scores, and the positives and negatives at each."""
    places = np.unique(scores, return_inverse=True)[1]
    return (
        places,
        np.bincount(places, is_positive * weights),
        np.bincount(places, ~is_positive * weights),
    )
