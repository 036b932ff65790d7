"""Target encoding: each level of a category is replaced by its rows' smoothed mean target."""

from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.core.splits import periods_of

# A level's mean is drawn towards the overall one as if by this many average rows.
PRIOR_ROWS = 8.0

_FOLDS = 8


class Encoding(NamedTuple):
    """Both are float32, with a column for each standardised target."""

    # A row for each level, from all the examples. A model stores this one.
    table: Array
    # A row for each example, from the other folds alone. A model is trained on this one.
    out_of_fold: Array


class TargetEncoder:
    """Encodes any number of categories against the same targets and the same folds.

    A training row is encoded without its own fold, and a fold holds whole groups or periods. So
    the row's value says no more about its target than a new group's or a later row's value will.
    """

    def __init__(self, examples: Examples, seed: int, max_targets: int) -> None:
        self._targets = standardised_targets(examples, max_targets)
        self._folds = _assign_folds(examples, seed)

    def encode(self, codes: Array, levels: int, with_count: bool = False) -> Encoding:
        """`codes` holds each example's level. `with_count` puts `log(1 + rows)` first."""
        # A slot is one level within one fold. Its sums are the rows' count, then each target's.
        slots = self._folds * levels + codes
        sums = np.empty((1 + len(self._targets), _FOLDS, levels))
        for row, target in zip(sums, (None, *self._targets), strict=True):
            row[...] = np.bincount(slots, target, row.size).reshape(row.shape)
        totals = sums.sum(axis=1)
        other_folds = np.subtract(totals[:, None], sums, out=sums).reshape(len(sums), -1)

        def features(sums: Array, count_scale: float) -> Array:
            counts = sums[:1]
            means = sums[1:] / (counts + PRIOR_ROWS)
            parts = [np.log1p(counts * count_scale), means] if with_count else [means]
            return np.ascontiguousarray(np.concatenate(parts, dtype=np.float32).T)

        # Counts that lack a fold are scaled up, to match those that prediction will look up.
        by_slot = features(other_folds, _FOLDS / (_FOLDS - 1))
        return Encoding(features(totals, 1), by_slot.take(slots, axis=0))


def standardised_targets(examples: Examples, most: int) -> Array:
    """`[targets, rows]`, for the outputs that vary most. Of two classes, one says it all."""
    if examples.task == "classification":
        counts = np.bincount(examples.y, minlength=examples.outputs)
        by_variance = np.argsort(-counts * (len(examples) - counts), kind="stable")
        columns = by_variance[: 1 if examples.outputs == 2 else most, None] == examples.y
    else:
        columns = examples.y.reshape(len(examples), -1).T
        columns = columns[np.argsort(-columns.var(axis=1), kind="stable")[:most]]
    targets = columns.astype(np.float64, "C")
    targets -= targets.mean(axis=1, keepdims=True)
    spreads = targets.std(axis=1, keepdims=True)
    return np.asarray(targets / np.where(spreads > 0, spreads, 1))


def _assign_folds(examples: Examples, seed: int) -> Array:
    """Each row's fold: by period or by group where the examples have one, else at random."""
    random, times = np.random.default_rng(seed), examples.times
    if examples.groups is not None:
        names, group = np.unique(examples.groups, return_inverse=True)
        places = random.permutation(len(names))
        if times is None:
            return np.asarray(places[group] % _FOLDS)
        # Whole groups, in the order of their mean times.
        order = np.lexsort((places, np.bincount(group, times) / np.bincount(group)))
        times = np.argsort(order)[group]
    if times is None:
        return random.integers(_FOLDS, size=len(examples))
    return periods_of(times, _FOLDS)[1]
