"""The clips that a sound model learns from: every window of a recording that can be heard."""

import math
from dataclasses import replace

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples


class TrainingWindows:
    """`examples` has a row for each window, whose `X` is its number for `clips`."""

    def __init__(self, examples: Examples) -> None:
        length, recordings = examples.X.shape[1], examples.recordings
        # Views, so that nothing is copied.
        self._clips: list[Array] = []
        rows: list[int] = []
        shares: list[float] = []
        for row, clip in enumerate(examples.X):
            if recordings is None or (recording := recordings[row]) is None:
                clips, weights = [clip], [1.0]
            else:
                starts, weights = _audible_windows(*recording.layout)
                clips = [recording.samples[start : start + length] for start in starts]
            self._clips += clips
            rows += [row] * len(clips)
            shares += weights
        taken = replace(examples, X=np.arange(len(examples)), recordings=None).take(np.array(rows))
        self.examples = replace(taken, X=np.arange(len(rows)))
        if len(rows) > len(examples):
            given = 1.0 if taken.weights is None else taken.weights
            self.examples = replace(self.examples, weights=given * np.array(shares))

    def __len__(self) -> int:
        return len(self._clips)

    def clips(self, numbers: Array) -> Array:
        return np.stack([self._clips[number] for number in numbers])


def _audible_windows(starts: Array, weights: Array, audible: Array) -> tuple[Array, list[float]]:
    """Half of a recording's weight goes as in its answer, and half evenly to all that is heard.

    A long recording counts for more than a short one, though not in proportion to its length.
    """
    shares = (weights + audible / max(audible.sum(), 1)) / 2
    kept = audible > 0
    kept[shares.argmax()] = True
    distinct, places = np.unique(starts[kept], return_inverse=True)
    shares = np.bincount(places, shares[kept])
    # Windows overlap by half.
    total = math.sqrt(max(len(distinct) / 2, 1))
    return distinct, (shares * total / shares.sum()).tolist()
