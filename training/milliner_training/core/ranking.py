"""AUC, average precision and F1, none of which is a mean over rows.

Each is given as a term for each row: the metric, plus that row's influence on it. The terms' mean
is the metric and their spread gives its standard error, as for a loss. So one formula gives the
interval of any metric, by groups too, and of the difference between two models on the same rows.
"""

import numpy as np

from milliner_models.spec.arrays import Array


def auc_terms(scores: Array, is_positive: Array) -> Array:
    """DeLong's method. There must be rows of both classes."""
    places, positives, negatives = _tied_counts(scores, is_positive)
    # The fraction of the other class that a row is ranked rightly against. A tie counts a half.
    outranked = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    outranking = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
    auc, rate = positives @ outranked / positives.sum(), is_positive.mean()
    return np.asarray(
        auc
        + np.where(
            is_positive, (outranked[places] - auc) / rate, (outranking[places] - auc) / (1 - rate)
        )
    )


def average_precision_terms(scores: Array, is_positive: Array) -> Array:
    """There must be a positive row."""
    places, positives, negatives = _tied_counts(scores, is_positive)
    caught, flagged = (np.cumsum(each[::-1])[::-1] for each in (positives, positives + negatives))
    precision = caught / flagged
    average = positives @ precision / positives.sum()
    # A row also moves the precision at each positive row that scores no higher.
    reach = positives / flagged
    if_positive = precision - average + np.cumsum(reach * (1 - precision))
    if_negative = -np.cumsum(reach * precision)
    influence = np.where(is_positive, if_positive[places], if_negative[places])
    return np.asarray(average + influence / is_positive.mean())


def f1_terms(flagged: Array, actual: Array) -> Array:
    """Of `[rows, classes]` booleans: the mean over the classes that are ever flagged or present."""
    hits, mentions = 2 * (flagged & actual).astype(np.uint8), flagged.astype(np.uint8) + actual
    totals = mentions.sum(axis=0)
    if not totals.any():
        return np.ones(len(actual))
    weights = (totals > 0) / np.maximum(totals, 1) / np.count_nonzero(totals)
    f1 = hits.sum(axis=0) / np.maximum(totals, 1)
    influence = len(actual) * (hits @ weights - mentions @ (f1 * weights))
    return np.asarray(f1[totals > 0].mean() + influence)


def _tied_counts(scores: Array, is_positive: Array) -> tuple[Array, Array, Array]:
    """Each row's place among the distinct scores, and the positives and negatives at each."""
    places = np.unique(scores, return_inverse=True)[1]
    return places, np.bincount(places, is_positive), np.bincount(places, ~is_positive)
