"""A recording's file -> its segments, in order, each as soon as it has been read."""

import contextlib
from collections.abc import Callable
from typing import TypeAlias

from milliner_models.inputs.media.audio import stream_audio
from milliner_models.runtimes.speech.pauses import Piece, passages
from milliner_models.runtimes.speech.reader import Reader
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.runtimes.speech.transcript import Segment, Transcript, transcript_of
from milliner_models.system.memory import reserved

# Gets each segment once it is read, and its text with the space before it.
OnSegment: TypeAlias = Callable[[str, Segment], object]


def transcribe(reader: Reader, content: bytes, on_segment: OnSegment | None = None) -> Transcript:
    """Only one passage is held at a time."""
    heard: list[Segment] = []
    space = ""
    with contextlib.ExitStack() as memory:
        for number, (passage, pieces) in enumerate(passages(stream_audio(content, SAMPLE_RATE))):
            if number == 0:
                # Making the next passage takes three copies of it, beside this one.
                memory.enter_context(reserved(4 * passage.nbytes, "the recording's samples"))
            # The longest speech tells the language best, so it is read first.
            ahead: dict[Piece, list[Segment]] = {}
            for piece in sorted(pieces, key=lambda piece: piece.start - piece.stop):
                if reader.language is None:
                    ahead[piece] = list(reader.read(passage, piece))
            for piece in pieces:
                for segment in ahead[piece] if piece in ahead else reader.read(passage, piece):
                    heard.append(segment)
                    if on_segment and segment.text:
                        on_segment(space + segment.text, segment)
                        space = " "
    return transcript_of(heard, passage.end / SAMPLE_RATE, reader.language)
