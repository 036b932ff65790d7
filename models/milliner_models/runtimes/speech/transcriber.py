"""When to believe a model: it may invent words for a noise, miss speech after one, or loop."""

from collections.abc import Iterator

import numpy as np

from milliner_models.runtimes.speech.pauses import HOP, Loudness, Piece
from milliner_models.runtimes.speech.recogniser import Reading, Recogniser
from milliner_models.spec.arrays import Array

# These lengths are in frames of 20 ms.
_SHORTEST_TO_CUT = 200
# The length of a stretch that is tried by itself, to see whether it holds speech.
_PROBE = 60


class Transcriber:
    """Runs the recogniser over one recording, piece by piece."""

    def __init__(self, recogniser: Recogniser, samples: Array, language: str | None) -> None:
        self._recogniser, self._samples, self.language = recogniser, samples, language
        self._loudness = Loudness(samples)

    def readings(self) -> list[tuple[Piece, Reading]]:
        """In the order of the recording. The longest piece is read first, to tell the language."""
        pieces = sorted(self._loudness.pieces(), key=lambda piece: piece.start - piece.stop)
        return sorted(found for piece in pieces for found in self._read(piece))

    def _read(self, piece: Piece) -> Iterator[tuple[Piece, Reading]]:
        has_window = self._recogniser.settings.window is not None
        reading = self._whisper_reading(piece) if has_window else self._moonshine_reading(piece)
        if reading is None:
            return
        if not reading.finished and piece.stop - piece.start >= _SHORTEST_TO_CUT:
            # The decoder looped and never reached the end. Shorter pieces seldom loop alike.
            for part in self._loudness.cut(piece):
                yield from self._read(part)
            return
        self.language = reading.language
        stop = piece.start + reading.stop // HOP
        if piece.start + _PROBE // 2 <= stop <= piece.stop - _PROBE:
            # Whisper takes a noise for the end of the recording.
            yield from self._read(Piece(stop, piece.stop))
            piece = Piece(piece.start, stop)
        yield piece, reading

    def _whisper_reading(self, piece: Piece) -> Reading | None:
        sound = self._sound(piece)
        reading = self._recogniser.read(sound, self.language, hasty=True)
        doubtful = not reading.finished or reading.mean_log_probability < -1
        if doubtful and not _is_invented(reading):
            reading = self._recogniser.read(sound, self.language, hasty=False)
        return None if _is_invented(reading) else reading

    def _moonshine_reading(self, piece: Piece) -> Reading | None:
        """Moonshine judges a piece by its start, so a rejected piece is probed further on."""
        reading = self._recogniser.read(self._sound(piece), self.language, hasty=False)
        if reading.no_speech_probability < 0.8:
            return reading
        starts = range(piece.start + _PROBE // 4, piece.stop - _PROBE // 4, _PROBE // 2)
        probes = (self._sound(Piece(start, min(start + _PROBE, piece.stop))) for start in starts)
        speaks = any(self._recogniser.no_speech_probability(probe) < 0.2 for probe in probes)
        return reading if speaks else None

    def _sound(self, piece: Piece) -> Array:
        """Without a microphone's offset, and raised to a usual level if it is faint."""
        samples = self._samples[piece.start * HOP : piece.stop * HOP]
        sound: Array = samples - samples.mean()
        sound *= max(1, 0.1 / (np.abs(sound).max() + 1e-6))
        return sound


def _is_invented(reading: Reading) -> bool:
    """Whisper answers noise with a word or two, or with a sentence that it thinks unlikely."""
    if reading.no_speech_probability > 0.6:
        return len(reading.tokens) < 8 or reading.mean_log_probability < -0.7
    return reading.no_speech_probability > 0.3 and reading.mean_log_probability < -1.7
