"""The arrays that describe any model made of trees. The `Trees` step and its kernels read them."""

from __future__ import annotations

import numpy as np
from msgspec import Struct, field

from milliner_models.spec.arrays import Array

LEAF = -1
# Engines hold a category's code in a float32, which counts exactly this far.
MOST_CATEGORIES = 1 << 24


class Leaves(Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """A sparse table: row r adds `values[i]` to `outputs[i]` for `starts[r] <= i < starts[r + 1]`.

    `starts` and `outputs` are int32, and outputs rise within a row. `values` is float32 or float64.
    Votes and probabilities belong in float32: their float64 sum is then exact in any order, so that
    both engines see the same ties.
    """

    starts: Array
    outputs: Array
    values: Array

    def __len__(self) -> int:
        return len(self.starts) - 1

    @staticmethod
    def scalars(values: Array, outputs: Array | int = 0) -> Leaves:
        """Row r adds `values[r]` to the one output `outputs[r]`."""
        starts = np.arange(len(values) + 1, dtype=np.int32)
        return Leaves(starts, np.full(len(values), outputs, np.int32), values)

    def are_scalars(self) -> bool:
        return bool((np.diff(self.starts) == 1).all())

    def dense(self, width: int) -> Array:
        table = np.zeros((len(self), width))
        table[self.rows(), self.outputs] = self.values
        return table

    def rows(self) -> Array:
        """The row to which each value belongs."""
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))


class CategorySets(Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """Node `nodes[s]` sends the codes `codes[starts[s]:starts[s + 1]]` left and all others right.

    All are int32. Nodes rise, as do the codes within a set, and no set is empty.
    """

    nodes: Array = field(default_factory=lambda: np.zeros(0, np.int32))
    starts: Array = field(default_factory=lambda: np.zeros(1, np.int32))
    codes: Array = field(default_factory=lambda: np.zeros(0, np.int32))

    def greatest_codes(self) -> Array:
        return np.maximum.reduceat(self.codes, self.starts[:-1]).astype(np.int64)


class TreeArrays(Struct, frozen=True, eq=False, kw_only=True, forbid_unknown_fields=True):
    """`base + (the sum of the leaves that a row reaches) / divisor`, in float64.

    The input takes the thresholds' type. Tree t owns the nodes from `roots[t]` to the next root.
    A split goes to `left[node]`, a later node of its tree, if its feature is at most its
    threshold, is in its set once rounded down, or is NaN and `gaps_left`; else to the node after.
    At a leaf the feature is `LEAF` and `left` is a row of `leaves`; leaves may share a row.
    """

    roots: Array  # int32 [trees]
    feature: Array  # int32 [nodes]
    threshold: Array  # float32 or float64 [nodes]; may be infinite; ignored at a leaf or a set
    gaps_left: Array  # bool [nodes]
    left: Array  # int32 [nodes]
    leaves: Leaves
    base: Array  # float64 [outputs]; if float32, leaves are added in float32, tree after tree
    divisor: float = 1.0
    sets: CategorySets = field(default_factory=CategorySets)
    # int32 [nodes]: the training rows that reached each node. Only a drawing uses them.
    counts: Array | None = None

    def sizes(self) -> Array:
        """How many nodes each tree has."""
        return np.diff(self.roots, append=len(self.feature))

    def compares(self) -> Array:
        """For each node, whether it tests a threshold."""
        compares: Array = self.feature != LEAF
        compares[self.sets.nodes] = False
        return compares

    def known_codes(self) -> Array:
        """For each feature up to the last that is read, one more than its sets' greatest code."""
        known = np.zeros(self.feature.max() + 1, np.int64)
        np.maximum.at(known, self.feature[self.sets.nodes], self.sets.greatest_codes() + 1)
        return known
