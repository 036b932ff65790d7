"""What a two-class model catches and wrongly flags as its threshold moves."""

from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification, Target
from milliner_training.core.examples import Examples
from milliner_training.core.f1_threshold import best_threshold, flagged_and_caught
from milliner_training.core.held_out import weights_of
from milliner_training.core.metrics import positive_class


class PrecisionRecallCurve(NamedTuple):
    # The class, and how many examples it has.
    positive: int
    positives: int
    thresholds: Array
    # NaN where nothing is flagged.
    precision: Array
    recall: Array
    # The threshold with the highest F1.
    best: float


def precision_recall_curve(
    scores: Array, examples: Examples, output: Target
) -> PrecisionRecallCurve | None:
    """For a two-class model's positive class, or else the rarer one."""
    if not isinstance(output, Classification) or output.width != 2:
        return None
    counts = np.bincount(examples.y, minlength=2)
    positive = positive_class(output, examples.y)
    if not counts.all():
        return None
    ranked = scores[:, positive], examples.y == positive, examples.weights
    best, _ = best_threshold(*ranked)
    thresholds = np.unique([*np.arange(1, 100) / 100, best, output.threshold or 0.5])
    flagged, caught = flagged_and_caught(thresholds, *ranked)
    precision = caught / np.where(flagged > 0, flagged, np.nan)
    recall = caught / weights_of(examples)[examples.y == positive].sum()
    return PrecisionRecallCurve(
        positive, int(counts[positive]), thresholds, precision, recall, best
    )
