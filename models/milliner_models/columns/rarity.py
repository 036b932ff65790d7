"""Which values so few rows hold that a schema, which callers see, must not show them."""

import math

import numpy as np

from milliner_models.spec.arrays import Array

# A value is common if this many hold it. In a small table a tenth of all will do, down to three.
_ENOUGH, _ENOUGH_FRACTION, _ENOUGH_IF_SMALL = 5, 0.1, 3
_FIRST_LOOK_ROWS, _ROWS_FOR_A_MEDIAN = 2000, 50


class Census:
    """Counts the holders of values: rows, or where rows have `subjects`, different subjects."""

    def __init__(self, rows: int, subjects: Array | None = None) -> None:
        self._subjects = subjects
        holders = rows if subjects is None else int(np.count_nonzero(np.bincount(subjects)))
        self.fewest = min(max(math.ceil(_ENOUGH_FRACTION * holders), _ENOUGH_IF_SMALL), _ENOUGH)
        self.few = f"fewer than {self.fewest} {'rows' if subjects is None else 'subjects'}"

    def are_common(self, codes: Array, count: int) -> Array:
        """For each of `count` values. `codes` has each row's, or a negative number or NaN."""
        some = slice(None, None, len(codes) // _FIRST_LOOK_ROWS + 1)
        is_common = self._holders(codes, some, count) >= self.fewest
        if not is_common.all():
            is_open = np.append(~is_common, False)[np.fmax(codes, -1).astype(np.intp)]
            is_common |= self._holders(codes, is_open, count) >= self.fewest
        return is_common

    def is_common(self, holds: Array) -> bool:
        """For one value, which the rows marked true hold."""
        if self._subjects is None:
            return bool(np.count_nonzero(holds) >= self.fewest)
        return bool(self.are_common(holds.astype(np.int8) - 1, 1)[0])

    def _holders(self, codes: Array, rows: Array | slice, count: int) -> Array:
        is_held = codes[rows] >= 0
        held = codes[rows][is_held].astype(np.int64)
        if self._subjects is not None and len(held):
            held = np.unique(self._subjects[rows][is_held].astype(np.int64) * count + held) % count
        return np.bincount(held, minlength=count)


def coarse(value: float, span: float | None = None) -> float:
    """Rounded to two digits of `span`, or of itself, so that it is no longer one row's own."""
    span = abs(value) if span is None else span
    if not 1e-300 < span < math.inf:
        return value
    return round(value, 1 - math.floor(math.log10(span))) + 0.0


def middle_span(ordered: Array) -> float:
    """Of the sorted values, without the outer tenths. It is 0 only if most of them are equal."""
    return float(ordered[len(ordered) * 9 // 10]) - float(ordered[len(ordered) // 10])


def coarse_medians(X: Array) -> list[float]:
    """An example for each column of a matrix of numbers, with 0 for one of nothing but gaps."""
    ordered = np.sort(X[:: len(X) // _ROWS_FOR_A_MEDIAN + 1], axis=0)
    middles = np.count_nonzero(~np.isnan(ordered), axis=0) // 2
    medians = np.nan_to_num(ordered[middles, np.arange(X.shape[1])])
    return [coarse(median) for median in medians.tolist()]
