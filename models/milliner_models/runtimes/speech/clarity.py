"""How clearly a voice stands out of a sound."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from milliner_models.runtimes.speech.pauses import HOP
from milliner_models.spec.arrays import Array

_WINDOW, _PADDED = 2 * HOP, 1024
# Periods of up to 260 samples, which is 62 Hz; and the bins of the hum below that.
_LAGS, _HUM_BINS = 260, 4
_SHORTEST_LAG = 8
_LOUD, _PERIODIC = 0.05, 0.6


def clarity(sound: Array) -> tuple[float, float]:
    """The share of its loud frames that have a pitch, and the decibels between loud and quiet.

    A pitch shows in a frame's autocorrelation, divided by its window's (Boersma 1993).
    """
    frames = sliding_window_view(np.pad(sound, (0, _WINDOW)), _WINDOW)[::HOP]
    energies, taper = (frames**2).sum(axis=1), np.hanning(_WINDOW)
    powers = np.abs(np.fft.rfft(frames[energies >= _LOUD * energies.max()] * taper, _PADDED)) ** 2
    powers[:, :_HUM_BINS] = 0
    own = np.fft.irfft(np.abs(np.fft.rfft(taper, _PADDED)) ** 2)
    lags = (np.fft.irfft(powers) / own)[:, :_LAGS]
    is_peak = (lags[:, 1:-1] > lags[:, :-2]) & (lags[:, 1:-1] >= lags[:, 2:])
    peaks = (lags[:, 1:-1] * is_peak)[:, _SHORTEST_LAG - 1 :].max(axis=1)
    # The silence that pads a sound is none of its own.
    quiet, loud = np.quantile(
        np.r_[energies[energies > 0][:-2], 1e-12 + energies.max()], [0.1, 0.9]
    )
    return float((peaks > _PERIODIC * lags[:, 0]).mean()), 10 * math.log10(loud / quiet)
