"""Target and count encodings of the cells of a grid: one category, or several columns crossed."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from milliner_models.steps.lookup import Axes, Lookup
from milliner_training.core.examples import Examples
from milliner_training.learners.features.blocks import FeatureBlock
from milliner_training.learners.preprocessing.target_encoding import TargetEncoder

# A grid's cells are counted in one array.
MOST_CELLS = 1 << 22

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


def encoded(examples: Examples, crosses: Sequence[Cross], seed: int) -> FeatureBlock:
    """For each cross, the count and the mean targets of the cell in which a row falls."""
    axes = sorted({axis for cross in crosses for axis in cross})
    strides = np.zeros((len(axes), len(crosses)))
    for number, cross in enumerate(crosses):
        for place, axis in enumerate(cross):
            strides[axes.index(axis), number] = count_cells(cross[:place])
    starts = np.cumsum([0.0, *map(count_cells, crosses)])[:-1]

    encoder = TargetEncoder(examples, seed, _MOST_TARGETS)
    cells_by_cross = (strides.T @ as_axes(axes).cells(examples.X).T).astype(np.int64)
    keys, tables, out_of_fold = [], [], []
    for start, cells in zip(starts, cells_by_cross, strict=True):
        # Most cells of a grid are empty, so only those that hold a row are numbered and stored.
        filled = np.bincount(cells) > 0
        codes = (np.cumsum(filled, dtype=np.int32) - 1)[cells]
        encoding = encoder.encode(codes, int(filled.sum()), with_count=True)
        keys.append(np.flatnonzero(filled) + int(start))
        tables.append(encoding.table)
        out_of_fold.append(encoding.out_of_fold)

    step = Lookup(as_axes(axes), strides, starts, np.concatenate(keys), np.concatenate(tables))
    width = step.values.shape[1]
    sources = [tuple(axis.column for axis in cross) for cross in crosses for _ in range(width)]
    return FeatureBlock(step, sources, out_of_fold=np.concatenate(out_of_fold, axis=1))
