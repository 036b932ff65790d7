"""Dividing examples: by time or by group where they have one, else stratified."""

import warnings
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from milliner_models.arrays import Array
from milliner_models.errors import InvalidInput
from milliner_training.learning import Examples

# The row numbers to learn from, and those to score, each in ascending order.
Split: TypeAlias = tuple[Array, Array]

# Balancing classes across groups takes a Python loop over the groups; many balance themselves.
_MOST_BALANCED_GROUPS = 500


def hold_out(examples: Examples, share: float, seed: int) -> Split:
    """Set about this share aside: the latest rows, whole groups, or a like part of each class."""
    if examples.times is not None:
        return _by_time(examples.times, [1 - share])[0]
    learn, held = next(_at_random(examples, max(2, round(1 / share)), seed))
    if examples.task == "classification" and examples.groups is None:
        # A class's only row is of more use learned from than scored.
        alone = held[~np.isin(examples.y[held], examples.y[learn])]
        if len(alone) < len(held):
            return np.union1d(learn, alone), np.setdiff1d(held, alone)
    return learn, held


def folds(examples: Examples, count: int, seed: int) -> list[Split]:
    """Up to `count` folds. By time, each learns from the past, so early rows are never scored."""
    if examples.times is not None:
        return _by_time(examples.times, np.linspace(0.5, 1, count, endpoint=False).tolist())
    return list(_at_random(examples, count, seed))


def _by_time(times: Array, shares: list[float]) -> list[Split]:
    moments = np.unique(times)
    if len(moments) < 2:
        raise InvalidInput("A split by time needs rows from at least two different times.")
    # Cut between moments, so that rows of one time are never on both sides.
    starts = np.unique(np.maximum(np.quantile(times, shares, method="higher"), moments[1]))
    return [
        (np.flatnonzero(times < start), np.flatnonzero((times >= start) & (times < end)))
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True)
    ]


def _at_random(examples: Examples, count: int, seed: int) -> Iterator[Split]:
    from sklearn import model_selection

    strata = _strata(examples)
    groups = examples.groups
    units = len(examples) if groups is None else len(np.unique(groups))
    if units < 2:
        what = "examples" if groups is None else "groups"
        raise InvalidInput(f"Setting examples aside needs at least 2 {what}; there is {units}.")
    count = min(count, units)
    can_stratify = np.bincount(strata).max() >= count
    splitter: Any
    if groups is None:
        splitter = model_selection.StratifiedKFold if can_stratify else model_selection.KFold
    elif can_stratify and units <= _MOST_BALANCED_GROUPS:
        splitter = model_selection.StratifiedGroupKFold
    else:
        splitter = model_selection.GroupKFold
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a class with fewer rows than folds is fine
        shuffled = splitter(count, shuffle=True, random_state=seed % 2**32)
        splits = list(shuffled.split(strata, strata, groups))
    return (split for split in splits if len(split[0]) and len(split[1]))


def _strata(examples: Examples) -> Array:
    if examples.task == "classification":
        return examples.y
    if examples.task == "multilabel":
        return np.asarray(examples.y.sum(axis=1), np.int64)
    return np.searchsorted(np.quantile(examples.y, [0.2, 0.4, 0.6, 0.8]), examples.y)
