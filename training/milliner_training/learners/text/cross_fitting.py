"""Splits that hold every row out once, so that each gets a score from a model that never saw it."""

from dataclasses import replace

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_training.core.examples import Examples
from milliner_training.core.splits import Split, folds, periods_of

_FOLDS = 5


def cross_fitting_splits(examples: Examples, seed: int) -> tuple[list[Split], list[Split]]:
    """The splits to validate on, the latest first, and those for the rows that they never hold.

    By time, later rows are scored from their past. Early rows have too little past, and are scored
    from one another, so that no later label reaches them.
    """
    labels = replace(examples, X=np.arange(len(examples)))
    validating = folds(labels, _FOLDS, seed)[::-1]
    early = labels.take(np.setdiff1d(labels.X, np.concatenate([held for _, held in validating])))
    if early.times is None or not len(early):
        return validating, []
    groups = periods_of(early.times, _FOLDS)[1] if early.groups is None else early.groups
    try:
        among = folds(replace(early, groups=groups, times=None), _FOLDS, seed)
    except InvalidInput:  # one group, or one moment
        return validating, [(np.setdiff1d(labels.X, early.X), early.X)]
    return validating, [(early.X[learn], early.X[held]) for learn, held in among]
