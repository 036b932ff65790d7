"""Whisper's 30 s window at a fraction of its cost.

Whisper learned with silence after every clip, and repeats itself if that is cut off. But silent
frames differ only in their positions, so a sample of them can stand in for the rest: each keeps its
position, and attention counts it once for every frame that it replaces.
"""

import numpy as np

from milliner_models.runtimes.speech.settings import Window
from milliner_models.spec.arrays import Array

# The silent frames next to the speech are all kept.
_KEPT = 25
_STAND_INS = 175
# Even steps would beat against the sine waves that encode a position.
_OFFSETS = np.random.RandomState(0).random_sample(_STAND_INS)


def windowed(samples: Array, window: Window, thinned: bool) -> dict[str, Array]:
    """The encoder's inputs."""
    kept = len(samples) // window.frame_samples + _KEPT
    positions, counts = np.arange(window.frames), np.ones(window.frames)
    if thinned and kept + _STAND_INS < window.frames:
        edges = np.linspace(kept, window.frames, _STAND_INS + 1).astype(int)
        positions = np.r_[positions[:kept], edges[:-1] + (np.diff(edges) * _OFFSETS).astype(int)]
        counts = np.r_[counts[:kept], np.diff(edges)]
    return {
        "audio": np.pad(samples, (0, len(positions) * window.frame_samples - len(samples)))[None],
        "frame_positions": positions[None].astype(np.int64),
        "frame_bias": np.log(counts, dtype=np.float32),
    }
