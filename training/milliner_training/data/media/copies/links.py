"""Pairs of examples that belong together, and the groups that they make."""

from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array


class Links(NamedTuple):
    # `[links, 2]` row numbers, the surest pair first.
    pairs: Array
    # Whether each pair is one picture or sound saved twice, and not two of one scene.
    are_same: Array

    @staticmethod
    def of(pairs: Array, are_same: bool) -> "Links":
        return Links(pairs.reshape(-1, 2).astype(np.intp), np.full(pairs.size // 2, are_same))

    def then(self, later: "Links") -> "Links":
        return Links(*(np.concatenate(both) for both in zip(self, later, strict=True)))


def joined(groups: Array, pairs: Array, largest: int) -> Array:
    """The groups after each pair in turn has merged its two, unless that would pass `largest`."""
    parents, sizes = list(range(groups.max() + 1)), np.bincount(groups).tolist()

    def root(group: int) -> int:
        while (parent := parents[group]) != group:
            parents[group] = parents[parent]
            group = parent
        return group

    for one, other in groups[pairs].tolist():
        one, other = sorted((root(one), root(other)), key=sizes.__getitem__)
        if one != other and sizes[one] + sizes[other] <= largest:
            parents[one] = other
            sizes[other] += sizes[one]
    return np.array(list(map(root, range(len(parents)))))[groups]
