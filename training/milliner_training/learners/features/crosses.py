"""Target and count encodings of the cells of a grid: one category, or several columns crossed."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.steps.lookup import Axes, Lookup
from milliner_training.core.examples import Examples
from milliner_training.learners.features.blocks import Block

# A grid's cells are counted in one array.
MOST_CELLS = 1 << 22
# A cell's mean is drawn towards the overall one as if by this many average rows.
PRIOR_ROWS = 8.0

_FOLDS = 8
_MOST_TARGETS = 8


class Axis(NamedTuple):
    """A column cut into `size` equal cells."""

    column: int
    low: float
    scale: float
    size: int


Cross: TypeAlias = tuple[Axis, ...]


def count_cells(cross: Cross) -> int:
    return math.prod(axis.size + 1 for axis in cross)


def as_axes(axes: Sequence[Axis]) -> Axes:
    columns, *numbers = np.array(axes, np.float64).T.copy()
    return Axes(columns.astype(np.int32), *numbers)


def as_columns(examples: Examples) -> Array:
    """The target as a predictor would give it: `[rows, outputs]`."""
    if examples.task == "classification":
        return np.equal.outer(examples.y, np.arange(examples.outputs))
    return examples.y.reshape(len(examples), -1)


def encoded(examples: Examples, crosses: Sequence[Cross], seed: int) -> Block:
    """For each cross, its cell's count and mean targets. A training row's leave its fold out."""
    axes = sorted({axis for cross in crosses for axis in cross})
    strides = np.zeros((len(axes), len(crosses)))
    for number, cross in enumerate(crosses):
        for place, axis in enumerate(cross):
            strides[axes.index(axis), number] = count_cells(cross[:place])
    starts = np.cumsum([0.0, *map(count_cells, crosses)])[:-1]

    targets, fold = _targets(examples), _folds(examples, seed)
    cells_by_cross = (strides.T @ as_axes(axes).cells(examples.X).T).astype(np.int64)
    keys, values, learned = [], [], []
    for start, cells in zip(starts, cells_by_cross, strict=True):
        filled = np.bincount(cells) > 0
        cell, count = (np.cumsum(filled, dtype=np.int32) - 1)[cells], int(filled.sum())
        slot = cell * _FOLDS + fold
        sums = np.stack([np.bincount(slot, target, count * _FOLDS) for target in targets], axis=1)
        by_fold = sums.reshape(count, _FOLDS, -1)
        whole = by_fold.sum(axis=1)
        keys.append(np.flatnonzero(filled) + int(start))
        values.append(_encode(whole, 1))
        learned.append(_encode(whole[cell] - sums[slot], _FOLDS / (_FOLDS - 1)))

    step = Lookup(as_axes(axes), strides, starts, np.concatenate(keys), np.concatenate(values))
    sources = [tuple(axis.column for axis in cross) for cross in crosses for _ in targets]
    return Block(step, sources, learned=np.concatenate(learned, axis=1))


def _targets(examples: Examples) -> Array:
    """A row of ones, whose sums are counts, then a row for each of the most varied outputs."""
    columns = as_columns(examples)
    is_binary = examples.task == "classification" and examples.outputs == 2
    chosen = np.argsort(-columns.var(axis=0), kind="stable")[: 1 if is_binary else _MOST_TARGETS]
    targets = columns[:, chosen].T.astype(np.float64)
    targets -= targets.mean(axis=1, keepdims=True)
    spreads = targets.std(axis=1, keepdims=True)
    return np.vstack([np.ones(len(examples)), targets / np.where(spreads > 0, spreads, 1)])


def _encode(sums: Array, missing_share: float) -> Array:
    counts = sums[:, :1]
    parts = [np.log1p(counts * missing_share), sums[:, 1:] / (counts + PRIOR_ROWS)]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _folds(examples: Examples, seed: int) -> Array:
    """A row knows no more of its own group or period than the rows to be predicted will."""
    if examples.times is not None:
        edges = np.quantile(examples.times, np.arange(1, _FOLDS) / _FOLDS)
        return np.searchsorted(edges, examples.times)
    random = np.random.default_rng(seed)
    if examples.groups is None:
        return random.integers(_FOLDS, size=len(examples))
    names, group = np.unique(examples.groups, return_inverse=True)
    return np.asarray(random.permutation(len(names))[group] % _FOLDS)
