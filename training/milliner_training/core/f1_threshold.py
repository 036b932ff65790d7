"""The probability from which flagging an example gives the best F1."""

import numpy as np

from milliner_models.spec.arrays import Array

_MOST_DECIMALS = 12
_SMALLEST = 1e-9


def best_threshold(
    probabilities: Array, is_positive: Array, weights: Array | None = None
) -> tuple[float, float]:
    """The threshold, which is a short number between two examples' probabilities, and its F1."""
    probabilities = probabilities.astype(np.float32)
    # The best cut is at a positive example: a lower one adds nothing but false alarms.
    cuts = np.sort(probabilities[is_positive])
    flagged, caught = flagged_and_caught(cuts, probabilities, is_positive, weights)
    if not caught.any():
        return 0.5, 0.0
    f1 = 2 * caught / (flagged + caught[0])
    best = int(f1.argmax())
    high = float(cuts[best])
    low = float(probabilities[probabilities < high].max(initial=0))
    short = (round((low + high) / 2, decimals) for decimals in range(1, _MOST_DECIMALS))
    threshold = next((each for each in short if low < np.float32(each) < high), high)
    return min(max(threshold, _SMALLEST), 1 - _SMALLEST), float(f1[best])


def flagged_and_caught(
    thresholds: Array, probabilities: Array, is_positive: Array, weights: Array | None
) -> tuple[Array, Array]:
    """The weight of the examples that reach each threshold, and of the positive ones that do."""
    # Engines compare in float32.
    thresholds, probabilities = thresholds.astype(np.float32), probabilities.astype(np.float32)

    def reaching(rows: Array | slice) -> Array:
        some = probabilities[rows]
        below = np.searchsorted(np.sort(some), thresholds)
        if weights is None:
            return np.asarray(len(some) - below)
        from_the_top = np.cumsum(weights[rows][np.argsort(-some)], dtype=np.float64)
        return np.asarray(np.append(0.0, from_the_top)[len(some) - below])

    return reaching(slice(None)), reaching(is_positive)
