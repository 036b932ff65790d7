"""The probability from which flagging an example gives the best F1."""

import numpy as np

from milliner_models.spec.arrays import Array

_MOST_DECIMALS = 12
_SMALLEST = 1e-9


def best_threshold(probabilities: Array, is_positive: Array) -> tuple[float, float]:
    """The threshold, which is a short number between two examples' probabilities, and its F1."""
    # Engines compare in float32.
    ordered = np.sort(probabilities.astype(np.float32))
    positives = np.sort(probabilities[is_positive].astype(np.float32))
    if not len(positives):
        return 0.5, 0.0
    # The best cut is at a positive example: a lower one adds nothing but false alarms.
    passed = np.searchsorted(ordered, positives)
    caught = len(positives) - np.searchsorted(positives, positives)
    f1 = 2 * caught / (len(ordered) - passed + len(positives))
    best = int(f1.argmax())
    low, high = float(ordered[passed[best] - 1]) if passed[best] else 0.0, float(positives[best])
    short = (round((low + high) / 2, decimals) for decimals in range(1, _MOST_DECIMALS))
    threshold = next((each for each in short if low < np.float32(each) < high), high)
    return min(max(threshold, _SMALLEST), 1 - _SMALLEST), float(f1[best])
