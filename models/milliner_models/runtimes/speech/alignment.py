"""When each token was said, from where the decoder attended as it chose the token."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from milliner_models.spec.arrays import Array


def token_peaks(attention: Array) -> Array:
    """From [tokens, frames], the frame that is most each token's own, whatever the others'."""
    own = np.pad(attention**2 / attention.sum(axis=0), [(0, 0), (2, 2)])
    peaks: Array = sliding_window_view(own, 5, axis=1).sum(axis=2).argmax(axis=1)
    return peaks


def token_starts(attention: Array) -> Array:
    """From [tokens, frames], the first frame of each token, by dynamic time warping.

    The frames are shared out among the tokens in order, so as to cover the most attention.
    """
    # Some frames draw every token's attention. This makes each frame count alike.
    weights = attention / np.sqrt((attention**2).sum(axis=0))
    totals = weights.cumsum(axis=1)
    best, entries = totals[0], []
    for row, total in zip(weights[1:], totals[1:], strict=True):
        # The best path that turns to this token at each frame, less this token's earlier frames.
        entries.append(best - total + row)
        best = np.maximum.accumulate(entries[-1]) + total
    starts = [attention.shape[1] - 1]
    for entry in reversed(entries):
        starts.append(int(entry[: starts[-1] + 1].argmax()))
    return np.array([0, *starts[:0:-1]])
