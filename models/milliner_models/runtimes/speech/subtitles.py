"""A transcript as SubRip or WebVTT."""

import html
import math
import textwrap
from collections.abc import Iterator

from milliner_models.runtimes.speech.transcript import Transcript

_LINE = 42


def to_srt(transcript: Transcript) -> str:
    return "".join(
        f"{number}\n{_clock(start, ',')} --> {_clock(end, ',')}\n{text}\n\n"
        for number, (start, end, text) in enumerate(_cues(transcript), 1)
    )


def to_vtt(transcript: Transcript) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_clock(start, '.')} --> {_clock(end, '.')}\n{html.escape(text, quote=False)}\n\n"
        for start, end, text in _cues(transcript)
    )


def _cues(transcript: Transcript) -> Iterator[tuple[float, float, str]]:
    """Two lines at most. The cues of a longer segment share its time by their lengths."""
    for segment in transcript.segments:
        lines = _even_lines(segment.text)
        pace = (segment.end - segment.start) / sum(map(len, lines))
        start = segment.start
        for first in range(0, len(lines), 2):
            pair = lines[first : first + 2]
            end = start + pace * sum(map(len, pair))
            yield start, end, "\n".join(pair)
            start = end


def _even_lines(text: str) -> list[str]:
    """As narrow as they can be without needing more, so that no word is left on its own."""
    count = len(textwrap.wrap(text, _LINE))
    longest_word = min(_LINE, max(map(len, text.split())))
    widths = range(max(longest_word, math.ceil(len(text) / count) - 1), _LINE + 1)
    return next(lines for width in widths if len(lines := textwrap.wrap(text, width)) <= count)


def _clock(seconds: float, decimal_mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return (
        f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"
    )
