"""The range of a column's numbers in training, and how far beyond it a later one may lie."""

import math

from milliner_models.spec.schema import Column

# How far past the range a value may lie, in spans of it. A long tail goes on further.
_MARGIN, _SKEWED_MARGIN = 1, 3


def rounded_range(low: float, high: float) -> tuple[float, float] | None:
    """Outwards, to two digits of the span, so that it gives no row's value away."""
    if not 1e-300 < (span := high - low) < math.inf:
        return None
    step = 10.0 ** (math.floor(math.log10(span)) - 1)
    ends = math.floor(round(low / step, 6)) * step, math.ceil(round(high / step, 6)) * step
    return float(f"{ends[0]:.15g}"), float(f"{ends[1]:.15g}")


def plausible_range(column: Column) -> tuple[float, float]:
    """A number beyond these is far from all that training saw."""
    if column.range is None:
        return -math.inf, math.inf
    low, high = column.range
    # A few years from now, or a few kilometres on, is near however narrow the range was.
    span = max(high - low, 0.01 * max(-low, high))
    middle = column.example if isinstance(column.example, int | float) else (low + high) / 2
    below = span * (_SKEWED_MARGIN if high - middle < span / 10 < middle - low else _MARGIN)
    above = span * (_SKEWED_MARGIN if middle - low < span / 10 < high - middle else _MARGIN)
    # Where amounts stay well clear of nought, one that is near it is in another unit.
    return (max(low - below, low / 10) if low > span / 3 else low - below), high + above
