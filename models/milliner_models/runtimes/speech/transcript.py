"""What was said, and when."""

from msgspec import Struct


class Segment(Struct, frozen=True):
    """The speech between two pauses. Times are in seconds from the start of the recording."""

    start: float
    end: float
    text: str
    tokens: tuple[int, ...]
    mean_log_probability: float
    no_speech_probability: float


class Transcript(Struct, frozen=True):
    """`language` is None when it was to be detected and nobody spoke."""

    text: str
    language: str | None
    duration: float
    segments: tuple[Segment, ...]
