"""Samples -> a WAV file."""

import io
import wave

import numpy as np

from milliner_models.spec.arrays import Array


def encode_wav(samples: Array, rate: int) -> bytes:
    """16-bit mono. Samples beyond -1 and 1 are scaled to fit."""
    file, fitted = io.BytesIO(), samples / max(1, np.abs(samples).max(initial=0))
    with wave.open(file, "wb") as recording:
        recording.setparams((1, 2, rate, 0, "NONE", ""))
        recording.writeframes((fitted * 32767).astype(np.int16).tobytes())
    return file.getvalue()
