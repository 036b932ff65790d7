"""When to believe a model: it may invent words for a noise, miss speech after one, or loop."""

from collections.abc import Iterator

import numpy as np

from milliner_models.runtimes.speech.pauses import HOP, Loudness, Piece
from milliner_models.runtimes.speech.recogniser import Reading, Recogniser
from milliner_models.spec.arrays import Array

# In frames of 20 ms.
_SHORTEST_TO_CUT = 200
_GLANCE = 60


class Listener:
    """Reads one recording."""

    def __init__(self, recogniser: Recogniser, samples: Array, language: str | None) -> None:
        self._recogniser, self._samples, self.language = recogniser, samples, language
        self._loudness = Loudness(samples)

    def readings(self) -> list[tuple[Piece, Reading]]:
        """In the order of the recording. The longest piece is read first, to tell the language."""
        pieces = sorted(self._loudness.pieces(), key=lambda piece: piece.start - piece.stop)
        return sorted(heard for piece in pieces for heard in self._hear(piece))

    def _hear(self, piece: Piece) -> Iterator[tuple[Piece, Reading]]:
        has_window = self._recogniser.settings.window is not None
        reading = self._whisper_reading(piece) if has_window else self._moonshine_reading(piece)
        if reading is None:
            return
        if not reading.finished and piece.stop - piece.start >= _SHORTEST_TO_CUT:
            # What follows a loop is never reached, and a shorter piece seldom has the same one.
            for part in self._loudness.cut(piece):
                yield from self._hear(part)
            return
        self.language = reading.language
        stop = piece.start + reading.stop // HOP
        if piece.start + _GLANCE // 2 <= stop <= piece.stop - _GLANCE:
            # Whisper takes a noise for the end of the recording.
            yield from self._hear(Piece(stop, piece.stop))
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
        """Moonshine is sure about noise, but judges a piece by how it begins."""
        reading = self._recogniser.read(self._sound(piece), self.language, hasty=False)
        if reading.no_speech_probability < 0.8:
            return reading
        starts = range(piece.start + _GLANCE // 4, piece.stop - _GLANCE // 4, _GLANCE // 2)
        glances = (self._sound(Piece(start, min(start + _GLANCE, piece.stop))) for start in starts)
        speaks = any(self._recogniser.no_speech_probability(glance) < 0.2 for glance in glances)
        return reading if speaks else None

    def _sound(self, piece: Piece) -> Array:
        """Without a microphone's offset, and raised to a usual level if it is faint."""
        heard = self._samples[piece.start * HOP : piece.stop * HOP]
        sound: Array = heard - heard.mean()
        sound *= max(1, 0.1 / (np.abs(sound).max() + 1e-6))
        return sound


def _is_invented(reading: Reading) -> bool:
    """Whisper answers noise with a word or two, or with a sentence that it thinks unlikely."""
    if reading.no_speech_probability > 0.6:
        return len(reading.tokens) < 8 or reading.mean_log_probability < -0.7
    return reading.no_speech_probability > 0.3 and reading.mean_log_probability < -1.7
