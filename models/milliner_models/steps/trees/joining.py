"""Joins several `Trees` into one, which runs faster than they do apart."""

from collections.abc import Iterable, Sequence

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.tree_arrays import LEAF, CategorySets, Leaves
from milliner_models.steps.trees.step import Trees


def join_trees(parts: Sequence[Trees], base: Array, divisor: float = 1.0) -> Trees:
    """All the parts' trees, with this base and divisor. The parts' own are ignored."""
    nodes = _offsets(len(part.feature) for part in parts)
    rows = _offsets(len(part.leaves) for part in parts)
    left = [
        part.left + np.where(part.feature == LEAF, row, node)
        for part, row, node in zip(parts, rows, nodes, strict=True)
    ]
    leaves, sets = [part.leaves for part in parts], [part.sets for part in parts]
    return Trees(
        roots=_shifted([part.roots for part in parts], nodes),
        feature=np.concatenate([part.feature for part in parts]),
        threshold=np.concatenate([part.threshold for part in parts]),
        gaps_left=np.concatenate([part.gaps_left for part in parts]),
        left=np.concatenate(left),
        leaves=Leaves(
            _starts([each.starts for each in leaves]),
            np.concatenate([each.outputs for each in leaves]),
            np.concatenate([each.values for each in leaves]),
        ),
        base=base,
        divisor=divisor,
        sets=CategorySets(
            _shifted([each.nodes for each in sets], nodes),
            _starts([each.starts for each in sets]),
            np.concatenate([each.codes for each in sets]),
        ),
    )


def _offsets(sizes: Iterable[int]) -> Array:
    return np.cumsum([0, *sizes], dtype=np.int32)[:-1]


def _shifted(arrays: Sequence[Array], offsets: Array) -> Array:
    return np.concatenate([array + offset for array, offset in zip(arrays, offsets, strict=True)])


def _starts(arrays: Sequence[Array]) -> Array:
    return np.cumsum(np.concatenate([[0], *map(np.diff, arrays)]), dtype=np.int32)
