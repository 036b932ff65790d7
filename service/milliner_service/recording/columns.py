"""Counts a table's columns in their cells."""

from collections.abc import Sequence

import numpy as np

from milliner_models.journal.histograms import Histogram
from milliner_models.journal.profile import Signal
from milliner_models.spec.arrays import Array


class ColumnCounter:
    """Its sums, of how many values lie below each edge, add up over any number of calls."""

    def __init__(self, signals: Sequence[Signal], dtype: np.dtype[np.generic]) -> None:
        self._histograms, self._dtype = [Histogram(signal, dtype) for signal in signals], dtype
        self._starts = np.cumsum([0, *(len(histogram.edges) for histogram in self._histograms)])

    def zeros(self) -> Array:
        return np.zeros(self._starts[-1], np.int64)

    def add(self, values: Array, sums: Array) -> None:
        columns = zip(self._histograms, np.sort(values.T.astype(self._dtype)), strict=True)
        sums += np.concatenate([column.searchsorted(each.edges) for each, column in columns])

    def cells(self, sums: Array, rows: int) -> list[Array]:
        parts = zip(self._histograms, np.split(sums, self._starts[1:-1]), strict=True)
        return [histogram.cells(places, rows) for histogram, places in parts]
