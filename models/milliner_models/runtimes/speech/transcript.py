"""What was said, and when. Times are in seconds from the start of the recording."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from milliner_models.spec.predictions import NO_SPEECH, OTHER_LANGUAGE, Recording


class Word(Struct, frozen=True):
    """With the marks around it. `confidence` is the model's probability for all its tokens."""

    word: str
    start: float
    end: float
    confidence: float


class Segment(Struct, frozen=True):
    """The speech between two pauses. It has no text if that could only have been invented."""

    start: float
    end: float
    text: str
    tokens: tuple[int, ...] = ()
    mean_log_probability: float = 0.0
    no_speech_probability: float = 0.0
    language: str | None = None
    words: tuple[Word, ...] = ()
    # Each token's bytes, with the logarithm of its probability.
    log_probabilities: tuple[tuple[bytes, float], ...] = ()
    # The code of a warning.
    doubt: str | None = None

    @property
    def confidence(self) -> float:
        return math.exp(self.mean_log_probability)


class Transcript(Struct, frozen=True):
    """`language` is the one most spoken, and None when it was to be detected and nobody spoke."""

    text: str
    language: str | None
    duration: float
    segments: tuple[Segment, ...]
    # Codes, as in a reply's `warnings`.
    warnings: tuple[str, ...] = ()

    @property
    def words(self) -> list[Word]:
        return [word for segment in self.segments for word in segment.words]

    @property
    def languages(self) -> list[str]:
        """The most spoken comes first."""
        return _languages(self.segments)

    @property
    def confidence(self) -> float | None:
        """The geometric mean of the tokens' probabilities. None if there is no text."""
        count = sum(len(segment.tokens) for segment in self.segments)
        total = sum(len(part.tokens) * part.mean_log_probability for part in self.segments)
        return math.exp(total / count) if count else None

    def details(self) -> Recording:
        """As a reply to `:predict` has it."""
        return {
            "language": self.language,
            "duration": round(self.duration, 3),
            "confidence": self.confidence and round(self.confidence, 3),
            "segments": [
                {
                    "start": segment.start,
                    "end": segment.end,
                    "text": segment.text,
                    "language": segment.language,
                    "confidence": round(segment.confidence, 3),
                    "words": [
                        {"word": w.word, "start": w.start, "end": w.end, "confidence": w.confidence}
                        for w in segment.words
                    ],
                }
                for segment in self.segments
            ],
        }


def transcript_of(heard: Sequence[Segment], duration: float, language: str | None) -> Transcript:
    """`language` stands if nobody spoke."""
    segments = tuple(segment for segment in heard if segment.text)
    doubts = tuple(dict.fromkeys(segment.doubt for segment in heard if segment.doubt))
    return Transcript(
        " ".join(segment.text for segment in segments),
        next(iter(_languages(segments)), language),
        duration,
        segments,
        doubts if segments else (OTHER_LANGUAGE if OTHER_LANGUAGE in doubts else NO_SPEECH,),
    )


def _languages(segments: Iterable[Segment]) -> list[str]:
    seconds: defaultdict[str, float] = defaultdict(float)
    for segment in segments:
        if segment.language:
            seconds[segment.language] += segment.end - segment.start
    return sorted(seconds, key=seconds.__getitem__, reverse=True)
