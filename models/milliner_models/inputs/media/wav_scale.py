"""WAV samples that are not at the scale that their header implies, and so clip or vanish."""

import math
import struct
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.system.slices import checkpoint

_INTEGERS, _FLOATS, _EXTENSIBLE = 1, 3, 0xFFFE
# Tag, channels, bytes a frame, bits a sample, and the real tag of an extensible header.
_FORMAT = struct.Struct("<HH8xHH8xH")
_BITS_PLACE = 14
_GLANCE, _STEP = 1024, 1 << 20
# Float samples may pass 1 by a little, and are then just clipped.
_TOO_LOUD = 8
# Below this, a 16-bit recording would hold nothing at all.
_LAST_BIT = 2.0**-15
# Below this, samples are what rounding leaves of silence.
_RESIDUE = 2.0**-22


class Rescaling(NamedTuple):
    """Of `length` samples from the byte `start` of a file."""

    start: int
    length: int
    dtype: str
    gain: float
    # Where the header's bits a sample must become 32.
    bits_place: int | None = None

    def apply(self, part: memoryview, offset: int) -> None:
        """In place, to the file's bytes from `offset` on."""
        if self.bits_place is not None:
            struct.pack_into("<H", part, self.bits_place - offset, 32)
        samples = np.frombuffer(part, self.dtype, self.length, self.start - offset)
        for first in range(0, len(samples), _STEP):
            checkpoint()
            with np.errstate(all="ignore"):
                samples[first : first + _STEP] *= samples.dtype.type(self.gain)


def rescaling(content: bytes, header: int, start: int, stop: int) -> Rescaling | None:
    """For the samples from `start` to `stop`, which the `fmt ` chunk at `header` describes."""
    fields = content[header : header + _FORMAT.size].ljust(_FORMAT.size, b"\0")
    tag, channels, frame_bytes, bits, real_tag = _FORMAT.unpack(fields)
    if (real_tag if tag == _EXTENSIBLE else tag) == _FLOATS and bits in (32, 64):
        dtype = f"<f{bits // 8}"
        samples = np.frombuffer(content, dtype, (stop - start) * 8 // bits, start)
        gain = _float_gain(samples)
        return None if gain == 1 else Rescaling(start, len(samples), dtype, gain)
    if (tag, bits, frame_bytes) == (_INTEGERS, 24, 4 * channels) and header + 16 <= start:
        # ALSA's S24_LE leaves the top byte unused. FFmpeg takes it for Cool Edit's floats.
        samples = np.frombuffer(content, "<u4", (stop - start) // 4, start)
        if np.isin(_glance(samples) >> 24, (0, 255)).all():
            return Rescaling(start, len(samples), "<u4", 256, header + _BITS_PLACE)
    return None


def _glance(samples: Array) -> Array:
    """An odd step, so as not to see only one of two channels."""
    return samples[:: len(samples) // _GLANCE | 1]


def _float_gain(samples: Array) -> float:
    """Programs forget to divide integers by their range, or divide twice."""
    levels = np.abs(_glance(samples))
    if _LAST_BIT < levels.max(initial=0) <= _TOO_LOUD:
        return 1
    levels = np.sort(levels[np.isfinite(levels) & (levels > 0)])
    # Not the peak, since a few damaged samples must not turn all the others down.
    if len(levels) and levels[len(levels) * 9 // 10] > _TOO_LOUD:
        bits = math.ceil(math.log2(levels[len(levels) * 99 // 100]))
        if bits < 8:  # Too faint for integers: a float recorder whose gain was left high.
            return 2.0 ** -(bits + 1)
        return next((2.0**-width for width in (15, 23, 31) if bits <= width), 1)
    peak = 0.0
    for first in range(0, len(samples), _STEP):
        checkpoint()
        peak = max(peak, float(np.fmax.reduce(np.abs(samples[first : first + _STEP]))))
        if peak > _LAST_BIT:
            break
    return 1 / _LAST_BIT if _RESIDUE < peak <= _LAST_BIT else 1
