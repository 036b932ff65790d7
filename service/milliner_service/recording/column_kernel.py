"""Counts a table's columns in their cells, in a third of the time that sorting them takes."""

from collections.abc import Sequence

import numba
import numpy as np
from numba import int32, types, uint64

from milliner_models.jit.kernel import compile_together, kernel
from milliner_models.journal.profile import Signal
from milliner_models.spec.arrays import Array
from milliner_service.recording.columns import ColumnCounter

# So many rows of a wide table stay in the cache while each column is read.
_BLOCK = 256


class KernelCounter(ColumnCounter):
    def __init__(self, signals: Sequence[Signal], dtype: np.dtype[np.generic]) -> None:
        super().__init__(signals, dtype)
        self._edges = np.concatenate([histogram.edges for histogram in self._histograms])
        values = types.Array(numba.from_dtype(dtype), 2, "C", readonly=True)
        others = map(numba.typeof, (self._edges, self._starts, self.zeros()))
        (self._add,) = compile_together((_add_below, (values, *others)))

    def add(self, values: Array, sums: Array) -> None:
        self._add(np.ascontiguousarray(values, self._dtype), self._edges, self._starts, sums)


@kernel()
def _add_below(values: Array, edges: Array, starts: Array, sums: Array) -> None:
    """Each column's last edge is NaN, which every number lies below."""
    column = np.empty(_BLOCK, values.dtype)
    for first in range(0, len(values), _BLOCK):
        block = values[first : first + _BLOCK]
        for place in range(values.shape[1]):
            last, present = uint64(starts[place + 1] - 1), int32(0)
            for row in range(len(block)):
                column[row] = block[row, place]
            for row in range(len(block)):
                present = int32(present + int32(column[row] == column[row]))
            sums[last] += present
            for edge in range(uint64(starts[place]), last):
                below, bound = int32(0), edges[edge]
                for row in range(len(block)):
                    below = int32(below + int32(column[row] < bound))
                sums[edge] += below
