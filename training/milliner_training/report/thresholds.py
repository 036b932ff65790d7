"""What a two-class model catches and wrongly flags as its threshold moves."""

from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification, Target
from milliner_training.core.examples import Examples


class PrecisionRecallCurve(NamedTuple):
    # The class, and how many examples it has.
    positive: int
    positives: int
    thresholds: Array
    # NaN where nothing is flagged.
    precision: Array
    recall: Array

    @property
    def best(self) -> int:
        """The place of the threshold with the highest F1; of several, the nearest to a half."""
        with np.errstate(invalid="ignore"):
            f1 = np.nan_to_num(self.precision * self.recall / (self.precision + self.recall))
        return int(np.lexsort((np.abs(self.thresholds - 0.5), -f1))[0])

    def place_of(self, threshold: float) -> int:
        return int(np.abs(self.thresholds - threshold).argmin())


def precision_recall_curve(
    scores: Array, examples: Examples, output: Target
) -> PrecisionRecallCurve | None:
    """For a two-class model's positive class, or else the rarer one."""
    if not isinstance(output, Classification) or output.width != 2:
        return None
    counts = np.bincount(examples.y, minlength=2)
    positive = int(counts[1] <= counts[0]) if output.positive is None else output.positive
    if not counts.all():
        return None
    thresholds = np.unique([*np.arange(1, 100) / 100, 0.001, 0.002, 0.005, output.threshold or 0.5])
    probabilities = scores[:, positive].astype(np.float32)
    flagged, caught = (
        len(part) - np.searchsorted(np.sort(part), thresholds.astype(np.float32))
        for part in (probabilities, probabilities[examples.y == positive])
    )
    precision = np.where(flagged > 0, caught / np.maximum(flagged, 1), np.nan)
    return PrecisionRecallCurve(
        positive, int(counts[positive]), thresholds, precision, caught / counts[positive]
    )
