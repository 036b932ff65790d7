"""Predictions for rows that the model had not learned from, and how far chance moves their mean."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.core.splits import Split, periods_of

_PERIODS = 6


class HeldOut(NamedTuple):
    examples: Examples
    scores: Array

    def take(self, rows: Array | slice) -> "HeldOut":
        return HeldOut(self.examples.take(rows), self.scores[rows])


def cross_fitting_folds(examples: Examples, count: int, seed: int) -> list[Split]:
    """Every row is held out once, with its period or else its group. None if all go together."""
    if examples.times is not None:
        fold = periods_of(examples.times, count)[1]
    else:
        alone = np.arange(len(examples))
        names, group = np.unique(
            alone if examples.groups is None else examples.groups, return_inverse=True
        )
        fold = np.random.default_rng(seed).permutation(len(names))[group] % count
    used = np.flatnonzero(np.bincount(fold))
    splits = [(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in used]
    return splits if len(splits) > 1 else []


def standard_error(values: Array, examples: Examples) -> float:
    """Of their weighted mean. The rows of a group, or of a period, may all be off together."""
    weights = weights_of(examples)
    deviations = weights * (values - np.average(values, weights=weights))
    variances = [float(deviations @ deviations)]
    periods = None if examples.times is None else periods_of(examples.times, _PERIODS)[1]
    for clusters in (examples.groups, periods):
        if clusters is not None and (clusters != clusters[0]).any():
            sums = np.bincount(np.unique(clusters, return_inverse=True)[1], deviations)
            variances.append(float(sums @ sums) * len(sums) / (len(sums) - 1))
    return math.sqrt(max(variances)) / float(weights.sum())


def is_gain(before: Array, after: Array, examples: Examples, least_fraction: float) -> bool:
    """Whether the rows' losses fell by that fraction, and by more than one standard error."""
    gain, was = (np.average(each, weights=examples.weights) for each in (before - after, before))
    return bool(gain > max(least_fraction * was, standard_error(before - after, examples)))


def weights_of(examples: Examples) -> Array:
    weights = examples.weights
    return np.ones(len(examples)) if weights is None else weights.astype(np.float64)


def without_features(examples: Examples) -> Examples:
    """Row numbers stand in for them, so that taking rows copies no pictures."""
    return replace(examples, X=np.arange(len(examples)))
