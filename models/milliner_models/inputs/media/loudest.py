"""The part of a recording that a classifier stored by 0.2.0 hears."""

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.system.memory import reserved

# Many windows hold the whole of a short sound. Any with this fraction of the peak energy is a tie.
_AS_LOUD = 0.99
_BLOCK = 128


def loudest_part(samples: Array, length: int) -> Array:
    """The `length` samples that hold the most sound, centred, with silence where there are none."""
    # At worst, two copies of the samples as they are and two in float64.
    with reserved(6 * samples.nbytes, "the recording's samples"):
        return _loudest_part(samples, length)


def _loudest_part(samples: Array, length: int) -> Array:
    margin = (length // _BLOCK + 2) * _BLOCK
    padded = np.zeros(2 * margin + len(samples) + -len(samples) % _BLOCK, np.float32)
    # Some microphones add a constant, so the mean is subtracted.
    np.subtract(samples, samples.sum() / len(samples), padded[margin : margin + len(samples)])
    first, last = _loud_starts(padded, length)

    # As a window slides, it gains a sample and loses one.
    changes = np.square(padded[first + length : last + length], dtype=np.float64)
    changes -= np.square(padded[first:last], dtype=np.float64)
    opening = padded[first : first + length]
    energy = changes.cumsum(out=changes)
    energy += np.vecdot(opening, opening)
    start = first + 1 + _middle_of_peak(energy)
    return padded[start : start + length].copy()


def _loud_starts(padded: Array, length: int) -> tuple[int, int]:
    """A span in which every window that may be as loud as the loudest starts, judged by blocks."""
    blocks, spanned = padded.reshape(-1, _BLOCK), length // _BLOCK + 2
    cumulative = np.vecdot(blocks, blocks).cumsum(dtype=np.float64)
    # A window that starts in block n + 1 ends by block n + spanned.
    upper_bounds = cumulative[spanned:] - cumulative[:-spanned]
    # A window can cover this many whole blocks, so the loudest has at least their energy.
    covered = max(spanned - 2, 0)
    lower_bound = (cumulative[covered:] - cumulative[: len(cumulative) - covered]).max()
    (loud,) = (upper_bounds >= _AS_LOUD * lower_bound).nonzero()
    return (int(loud[0]) + 1) * _BLOCK - 1, (int(loud[-1]) + 2) * _BLOCK - 1


def _middle_of_peak(energy: Array) -> int:
    """The middle of the run of windows that tie with the loudest, which centres a short sound."""
    best = int(energy.argmax())
    quieter = energy < _AS_LOUD * energy[best]
    before, after = (
        int(side.argmax()) if side.any() else len(side)
        for side in (quieter[best::-1], quieter[best:])
    )
    return best + (after - before) // 2
