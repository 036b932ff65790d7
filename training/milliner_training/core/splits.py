"""Dividing examples: by time and by group where they have them, else stratified."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples

# The row numbers to learn from, and those to score, each in ascending order.
Split: TypeAlias = tuple[Array, Array]

# Enough validation rows for early stopping and for the diagnosis.
ENOUGH_HELD_ROWS = 600

# Balancing classes across groups takes a Python loop over the groups; many balance themselves.
_MOST_BALANCED_GROUPS = 500
_ROWS_MOVED_AT_ONCE = 256
# Of the groups that have both early and late rows, this fraction is scored.
_SCORED_OF_SHARED = 1 / 3


def hold_out(examples: Examples, fraction: float, seed: int) -> Split:
    """Set about this fraction aside: the latest rows, whole groups, or some of each class."""
    if examples.times is not None:
        return _by_time(examples, [1 - fraction], seed)[0]
    learn, held = next(_at_random(examples, max(2, round(1 / fraction)), seed))
    if examples.task == "classification" and examples.groups is None:
        # A class's only row is of more use learned from than scored.
        alone = held[np.bincount(examples.y)[examples.y[held]] == 1]
        if 0 < len(alone) < len(held):
            return np.union1d(learn, alone), np.setdiff1d(held, alone)
    return learn, held


def folds(examples: Examples, count: int, seed: int) -> list[Split]:
    """Up to `count` folds. By time, each learns from the past, so early rows are never scored."""
    if examples.times is not None:
        return _by_time(examples, np.linspace(0.5, 1, count, endpoint=False).tolist(), seed)
    return list(_at_random(examples, count, seed))


def periods_of(times: Array, count: int) -> tuple[Array, Array]:
    """Up to `count` periods with about as many rows each: their starts, and each row's period."""
    starts = np.unique(np.quantile(times, np.arange(count) / count, method="lower"))
    return starts, np.searchsorted(starts, times, "right") - 1


def partition_in_place(examples: Examples, split: Split) -> Split:
    """Move the held rows to the end, in place, so that taking either part copies nothing."""
    learn, held = split
    for values in examples.by_row.values():
        last = values[held]
        # Rows only move forward, so none is overwritten before it is read.
        for start in range(0, len(learn), _ROWS_MOVED_AT_ONCE):
            rows = learn[start : start + _ROWS_MOVED_AT_ONCE]
            values[start : start + len(rows)] = values[rows]
        values[len(learn) :] = last
    return np.arange(len(learn)), np.arange(len(learn), len(examples))


def _by_time(examples: Examples, fractions: list[float], seed: int) -> list[Split]:
    times = examples.times
    assert times is not None
    moments = np.unique(times)
    if len(moments) < 2:
        raise InvalidInput("A split by time needs rows from at least two different times.")
    # Cut between moments, so that rows of one time are never on both sides.
    starts = np.unique(np.maximum(np.quantile(times, fractions, method="higher"), moments[1]))
    splits = [
        (np.flatnonzero(times < start), np.flatnonzero((times >= start) & (times < end)))
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True)
    ]
    if examples.groups is None:
        return splits
    random = np.random.default_rng(seed)
    apart = (_without_shared_groups(split, examples.groups, random) for split in splits)
    if not (splits := [(learn, held) for learn, held in apart if len(learn) and len(held)]):
        raise InvalidInput("A split by time and by group needs at least 2 groups.")
    return splits


def _without_shared_groups(split: Split, groups: Array, random: np.random.Generator) -> Split:
    """A group with rows on both sides goes to one of them, and its other rows go unused."""
    learn, held = split
    shared = random.permutation(np.intersect1d(groups[learn], groups[held]))
    scored, learned = np.split(shared, [math.ceil(_SCORED_OF_SHARED * len(shared))])
    return learn[~np.isin(groups[learn], scored)], held[~np.isin(groups[held], learned)]


def _at_random(examples: Examples, count: int, seed: int) -> Iterator[Split]:
    random, strata = np.random.default_rng(seed), _strata(examples)
    if examples.groups is None:
        fold = _stratified_folds(strata, count, random)
    else:
        names, group = np.unique(examples.groups, return_inverse=True)
        if len(names) <= _MOST_BALANCED_GROUPS:
            fold = _stratified_group_folds(group, strata, min(count, len(names)), random)[group]
        else:
            fold = random.permutation(len(names))[group] % count
    used = np.flatnonzero(np.bincount(fold))
    if len(used) < 2:
        what = "examples" if examples.groups is None else "groups"
        raise InvalidInput(f"Setting examples aside needs at least 2 {what}; there is {len(used)}.")
    return ((np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in used)


def _stratified_folds(strata: Array, count: int, random: np.random.Generator) -> Array:
    """Each row's fold: one stratum after another is shuffled, and dealt round like cards."""
    shuffled = random.permutation(len(strata))
    # NumPy sorts integers of up to 16 bits by radix, which is several times as fast.
    keys = strata.astype(np.min_scalar_type(strata.max(initial=0)))[shuffled]
    fold = np.empty(len(strata), np.intp)
    fold[shuffled[np.argsort(keys, kind="stable")]] = np.arange(len(strata)) % count
    return fold


def _stratified_group_folds(
    group: Array, strata: Array, count: int, random: np.random.Generator
) -> Array:
    """Each group's fold: from the largest down, to the fold that has least of its strata."""
    fractions = np.zeros((group.max() + 1, strata.max() + 1))
    np.add.at(fractions, (group, strata), 1 / np.bincount(strata)[strata])
    # All the rows count as one more stratum, which keeps the folds' sizes alike.
    fractions = np.column_stack([fractions, np.bincount(group) / len(group)])
    shuffled = random.permutation(len(fractions))
    fold, filled = np.empty(len(fractions), np.intp), np.zeros((count, fractions.shape[1]))
    for each in shuffled[np.argsort(-fractions[shuffled, -1], kind="stable")]:
        fold[each] = np.argmin(filled @ fractions[each])
        filled[fold[each]] += fractions[each]
    # Or else the largest group would always be in the first fold, which is the test set.
    return random.permutation(count)[fold]


def _strata(examples: Examples) -> Array:
    if examples.task == "classification":
        return examples.y
    if examples.task == "multilabel":
        return np.asarray(examples.y.sum(axis=1), np.int64)
    return np.searchsorted(np.quantile(examples.y, [0.2, 0.4, 0.6, 0.8]), examples.y)
