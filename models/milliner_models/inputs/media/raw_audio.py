"""A microphone's or a telephone's bare samples, in pieces of any length -> float32 samples."""

from typing import Any, NamedTuple

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.inputs.media.resampling import Resampler
from milliner_models.spec.arrays import Array

# FFmpeg's names for 16-bit little-endian samples, and for G.711's two laws.
PCM, MU_LAW, A_LAW = "pcm_s16le", "pcm_mulaw", "pcm_alaw"
_LEAST_RATE, _MOST_RATE = 8000, 96_000


class RawFormat(NamedTuple):
    """Of one channel."""

    codec: str
    rate: int

    @property
    def width(self) -> int:
        return 2 if self.codec == PCM else 1

    def checked(self) -> "RawFormat":
        if not _LEAST_RATE <= self.rate <= _MOST_RATE:
            message = f"A sample rate is from {_LEAST_RATE:,} to {_MOST_RATE:,}, not {self.rate}."
            raise InvalidInput(message, field="rate")
        return self


class RawDecoder:
    def __init__(self, format: RawFormat, sample_rate: int) -> None:
        import av

        self._width, self._sample_rate = format.checked().width, sample_rate
        codec: Any = av.CodecContext.create(format.codec, "r")
        codec.sample_rate, codec.layout, self._codec = format.rate, "mono", codec
        self._resample: Resampler | None = None
        self._spare = b""

    def decode(self, content: bytes) -> Array:
        import av

        content = self._spare + content
        whole = len(content) - len(content) % self._width
        self._spare, blocks = content[whole:], [np.empty(0, np.float32)]
        for frame in self._codec.decode(av.Packet(content[:whole])) if whole else ():
            self._resample = self._resample or Resampler(frame, self._sample_rate)
            blocks += self._resample(frame)
        return np.concatenate(blocks)
