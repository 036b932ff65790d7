"""When to believe a model: it may invent words for a noise, miss speech after one, or loop."""

import contextlib
from collections.abc import Iterator

import numpy as np

from milliner_models.inputs.media.audio import stream_audio
from milliner_models.runtimes.speech.pauses import HOP, Passage, Piece, passages
from milliner_models.runtimes.speech.recogniser import Hypothesis, Recogniser
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.runtimes.speech.transcript import Segment, Transcript
from milliner_models.spec.arrays import Array
from milliner_models.system.memory import reserved

# These lengths are in frames of 20 ms.
_SHORTEST_TO_CUT = 200
# The length of a stretch that is tried by itself, to see whether it holds speech.
_PROBE = 60


def transcribe(recogniser: Recogniser, content: bytes, language: str | None) -> Transcript:
    """With no language, it is that of the longest piece of speech.

    Only one passage is held at a time, so the language is taken from the first that has
    speech. In the rare case that a longer piece belies it, the recording is read again.
    """
    heard: list[tuple[Piece, Hypothesis]] = []
    used, likeliest, longest = language, language, 0
    with contextlib.ExitStack() as memory:
        for number, (passage, pieces) in enumerate(passages(stream_audio(content, SAMPLE_RATE))):
            if number == 0:
                # Making the next passage takes three copies of it, beside this one.
                memory.enter_context(reserved(4 * passage.nbytes, "the recording's samples"))
            transcriber = _Transcriber(recogniser, passage, used)
            for piece in sorted(pieces, key=lambda piece: piece.start - piece.stop):
                found = sorted(transcriber.recognise(piece))
                heard += found
                if found and piece.stop - piece.start > longest:
                    longest, likeliest = piece.stop - piece.start, found[0][1].likeliest_language
            used, end = transcriber.language, passage.end
    if language is None and likeliest != used:
        return transcribe(recogniser, content, likeliest)
    segments = tuple(
        Segment(
            start=piece.start * HOP / SAMPLE_RATE,
            end=min(piece.stop * HOP, end) / SAMPLE_RATE,
            text=text,
            tokens=tuple(hypothesis.tokens),
            mean_log_probability=hypothesis.mean_log_probability,
            no_speech_probability=hypothesis.no_speech_probability,
        )
        for piece, hypothesis in sorted(heard)
        if (text := recogniser.text(hypothesis.tokens))
    )
    whole = " ".join(segment.text for segment in segments)
    return Transcript(whole, used, end / SAMPLE_RATE, segments)


class _Transcriber:
    """Runs the recogniser over the pieces of one passage. The first with speech sets `language`."""

    def __init__(self, recogniser: Recogniser, passage: Passage, language: str | None) -> None:
        self._recogniser, self._passage, self.language = recogniser, passage, language

    def recognise(self, piece: Piece) -> Iterator[tuple[Piece, Hypothesis]]:
        has_window = self._recogniser.settings.window is not None
        hypothesis = (
            self._whisper_hypothesis(piece) if has_window else self._moonshine_hypothesis(piece)
        )
        if hypothesis is None:
            return
        if not hypothesis.finished and piece.stop - piece.start >= _SHORTEST_TO_CUT:
            # The decoder looped and never reached the end. Shorter pieces seldom loop alike.
            for part in self._passage.cut(piece):
                yield from self.recognise(part)
            return
        self.language = hypothesis.language
        stop = piece.start + hypothesis.stop // HOP
        if piece.start + _PROBE // 2 <= stop <= piece.stop - _PROBE:
            # Whisper takes a noise for the end of the recording.
            yield from self.recognise(Piece(stop, piece.stop))
            piece = Piece(piece.start, stop)
        yield piece, hypothesis

    def _whisper_hypothesis(self, piece: Piece) -> Hypothesis | None:
        sound = self._sound(piece)
        hypothesis = self._recogniser.recognise(sound, self.language, quick=True)
        doubtful = not hypothesis.finished or hypothesis.mean_log_probability < -1
        if doubtful and not _is_invented(hypothesis):
            hypothesis = self._recogniser.recognise(sound, self.language, quick=False)
        return None if _is_invented(hypothesis) else hypothesis

    def _moonshine_hypothesis(self, piece: Piece) -> Hypothesis | None:
        """Moonshine judges a piece by its start, so a rejected piece is probed further on."""
        hypothesis = self._recogniser.recognise(self._sound(piece), self.language, quick=False)
        if hypothesis.no_speech_probability < 0.8:
            return hypothesis
        starts = range(piece.start + _PROBE // 4, piece.stop - _PROBE // 4, _PROBE // 2)
        probes = (self._sound(Piece(start, min(start + _PROBE, piece.stop))) for start in starts)
        speaks = any(self._recogniser.no_speech_probability(probe) < 0.2 for probe in probes)
        return hypothesis if speaks else None

    def _sound(self, piece: Piece) -> Array:
        """Without a microphone's offset, and raised to a usual level if it is faint."""
        samples = self._passage.samples(piece)
        sound: Array = samples - samples.mean()
        sound *= max(1, 0.1 / (np.abs(sound).max() + 1e-6))
        return sound


def _is_invented(hypothesis: Hypothesis) -> bool:
    """Whisper answers noise with a word or two, or with a sentence that it thinks unlikely."""
    if hypothesis.no_speech_probability > 0.6:
        return len(hypothesis.tokens) < 8 or hypothesis.mean_log_probability < -0.7
    return hypothesis.no_speech_probability > 0.3 and hypothesis.mean_log_probability < -1.7
