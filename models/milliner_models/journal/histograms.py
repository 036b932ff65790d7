"""Counting a signal's values in its cells."""

import numpy as np

from milliner_models.journal.profile import Signal
from milliner_models.spec.arrays import Array

_QUANTILES = 16
# A value that this fraction of the rows have gets a cell to itself.
_COMMON = 1 / 12


class Histogram:
    def __init__(self, signal: Signal, dtype: np.dtype[np.generic] | type = np.float64) -> None:
        """`dtype` is that of the values, which then need no copy."""
        self._is_levels = signal.codes is not None
        if signal.codes is None:
            edges = np.array(signal.edges, dtype)
            is_second = np.append(False, edges[1:] == edges[:-1])[: len(edges)]
            edges[is_second] = np.nextafter(edges[is_second], np.inf)
        else:
            edges = np.add.outer(signal.codes, [0, 0.5]).ravel().astype(dtype)
        # NaN sorts last, so its place is where the gaps begin.
        self.edges = np.append(edges, np.array(np.nan, dtype))

    def count(self, ordered: Array) -> Array:
        """The values must be sorted."""
        return self.cells(ordered.searchsorted(self.edges), len(ordered))

    def cells(self, places: Array, rows: int) -> Array:
        """From how many of the rows lie below each of `edges`."""
        if not self._is_levels:
            bounds = np.concatenate(([0], places, [rows]))
            return np.asarray(bounds[1:] - bounds[:-1])
        own, present = places[1::2] - places[:-1:2], places[-1]
        return np.append(own, [present - own.sum(), rows - present])


def edges_for(ordered: Array) -> list[float]:
    """From the least of the sorted values to the greatest, with about as many in each cell."""
    ordered = ordered[np.isfinite(ordered)]
    if not len(ordered):
        return []
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    values, counts = ordered[starts], np.diff(starts, append=len(ordered))
    is_common = counts >= max(_COMMON * len(ordered), 2)
    # The others get all the quantiles, or a column of mostly zeros would show no scale.
    so_far = np.where(is_common, 0, counts).cumsum()
    places = so_far.searchsorted(np.arange(_QUANTILES) * so_far[-1] / _QUANTILES, "right")
    is_common[-1] = True
    common = np.flatnonzero(is_common)
    once = np.union1d(np.append(0, places[places < len(values)]), common)
    edges: list[float] = values[np.sort(np.append(once, common))].tolist()
    return edges


def typical_value(signal: Signal, counts: Array) -> float | None:
    """About the mean of a signal of numbers, from the middles of its cells."""
    if not signal.edges or not counts[:-1].any():
        return None
    bounds = np.array([signal.edges[0], *signal.edges, signal.edges[-1]])
    return float(np.average((bounds[1:] + bounds[:-1]) / 2, weights=counts[:-1]))
