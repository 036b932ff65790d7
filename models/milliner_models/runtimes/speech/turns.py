"""A session's sound, as it arrives -> turns and their text."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from msgspec import structs

from milliner_models.runtimes.speech.live import INTERVAL, LiveReader
from milliner_models.runtimes.speech.pauses import HOP, LONG_PAUSE, Passage, Piece
from milliner_models.runtimes.speech.reader import Reader
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.runtimes.speech.transcript import Segment, Transcript, transcript_of
from milliner_models.spec.arrays import Array
from milliner_models.spec.predictions import OTHER_LANGUAGE

# The most sound for one call, which keeps a piece within the length that a model can take.
MOST_SAMPLES = 8 * SAMPLE_RATE
# In frames: what is kept from before the window, to know the background by.
_HISTORY = 100
# Speech may have begun this long before it shows against the background.
_ONSET = 75
_MARKS = " ,.;:!?。，、"


class SpeechStarted(NamedTuple):
    """Times are in seconds from the start of the session."""

    start: float


class Delta(NamedTuple):
    """More of the turn's text, with the space before it."""

    text: str
    segment: Segment


class TurnEnded(NamedTuple):
    """The transcript's text is all the turn's deltas, joined."""

    end: float
    transcript: Transcript


TurnEvent: TypeAlias = SpeechStarted | Delta | TurnEnded


class Listener:
    """Call it from one thread at a time. With no `silence`, only `commit` ends a turn."""

    # The turn so far: the frames at which it could begin, its speech did, and sound last ended.
    _began: int
    _turn_start: int | None
    _last_sound: int
    _segments: list[Segment]
    _text: str

    def __init__(self, reader: Reader, silence: float | None) -> None:
        self._live, self._silence = LiveReader(reader), _frames(silence)
        self._samples, self._first = np.empty(0, np.float32), 0
        # How many more samples are worth a call of `hear`.
        self.wanted = INTERVAL * HOP
        self._begin_turn(0)

    def configure(self, reader: Reader, silence: float | None) -> Iterator[TurnEvent]:
        """Another model cannot go on with this one's tokens, so it begins a turn of its own."""
        before = self._live.reader
        if reader.recogniser is not before.recogniser:
            yield from self.hear(self._samples[:0], commit=self.in_turn)
            self._live.forget()
        elif self._live.goes_on:
            reader.language = reader.language or before.language
        self._live.reader, self._silence = reader, _frames(silence)

    @property
    def in_turn(self) -> bool:
        return self._turn_start is not None

    def hear(self, samples: Array, commit: bool = False) -> Iterator[TurnEvent]:
        """Takes `MOST_SAMPLES` at most. With `commit`, the turn ends after them."""
        self._samples = np.concatenate([self._samples, samples], dtype=np.float32)
        if commit:
            # So that the next turn begins with a frame.
            self._samples = np.pad(self._samples, (0, HOP - len(self._samples) % HOP))
        elif len(self._samples) < HOP:
            return
        live, pause = self._live, min(self._silence or LONG_PAUSE, LONG_PAUSE)
        # Else a hiss that sets in after the speech would pass for more of it, for 1.5 seconds.
        steady = max(pause, LONG_PAUSE // 2) if self._silence and not commit else 0
        passage = Passage(self._samples, self._first, steady)
        now = passage.end // HOP
        while piece := live.next_sound(passage, pause):
            sounding = passage.sounding(piece)
            yield from self._end_if_silent(sounding.start)
            self._last_sound, goes_on = sounding.stop, live.goes_on
            if commit or now - sounding.stop >= pause:
                yield from self._events(live.finish(passage, piece), sounding, goes_on)
            else:
                yield from self._events(list(live.look(passage, piece)), sounding, goes_on)
                break
        else:
            if commit or not live.goes_on:
                live.skip_to(max(live.since, now if commit else now - _ONSET))
            if commit:
                yield self._end_turn(now, by_silence=False)
            else:
                yield from self._end_if_silent(now)
        due = [live.due if piece else now + INTERVAL // 2]
        due += [self._last_sound + wait for wait in (pause, self._silence) if wait]
        waits = (frame - now for frame in due if frame > now)
        self.wanted = min(waits, default=INTERVAL // 2) * HOP
        first = max(self._first, live.since - _HISTORY)
        self._samples, self._first = self._samples[(first - self._first) * HOP :], first

    def hear_all(self, blocks: Iterable[Array]) -> Iterator[TurnEvent]:
        """Blocks of any length, and a commit after the last."""
        waiting = self._samples[:0]
        for block in blocks:
            waiting = np.concatenate([waiting, block])
            while len(waiting) >= self.wanted:
                yield from self.hear(waiting[:MOST_SAMPLES])
                waiting = waiting[MOST_SAMPLES:]
        yield from self.hear(waiting, commit=True)

    def clear(self, unheard: int) -> None:
        """Drops the turn so far, and counts these further samples as gone by."""
        self._first += -(-(len(self._samples) + unheard) // HOP)
        self._samples = self._samples[:0]
        self._live.skip_to(self._first)
        self._begin_turn(self._first)

    def _events(self, found: list[Segment], sounding: Piece, goes_on: bool) -> Iterator[TurnEvent]:
        is_speech = self._live.hears_speech or any(
            any(map(str.isalnum, s.text)) or s.doubt == OTHER_LANGUAGE for s in found
        )
        if is_speech and self._turn_start is None:
            self._turn_start = sounding.start
            yield SpeechStarted(sounding.start * HOP / SAMPLE_RATE)
        for segment in found if self.in_turn else ():
            self._segments.append(segment)
            if segment.text:
                spelled = self._live.reader.recogniser.vocabulary.text(segment.tokens)
                is_joined = goes_on and not spelled[:1].isspace()
                text = segment.text if is_joined else f" {segment.text}"
                # The marks that end one turn may only be read with the next.
                if text := text if self._text else text.lstrip(_MARKS):
                    self._text += text
                    yield Delta(text, segment)
            goes_on = False

    def _end_if_silent(self, until: int) -> Iterator[TurnEnded]:
        if self.in_turn and self._silence and until - self._last_sound >= self._silence:
            yield self._end_turn(self._last_sound + self._silence, by_silence=True)

    def _end_turn(self, end: int, by_silence: bool) -> TurnEnded:
        start = self._turn_start if by_silence and self._turn_start is not None else self._began
        whole = transcript_of(
            self._segments, (end - start) * HOP / SAMPLE_RATE, self._live.reader.language
        )
        ended = TurnEnded(end * HOP / SAMPLE_RATE, structs.replace(whole, text=self._text))
        self._begin_turn(end)
        return ended

    def _begin_turn(self, frame: int) -> None:
        self._began = self._last_sound = frame
        self._turn_start, self._segments, self._text = None, [], ""


def _frames(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * SAMPLE_RATE / HOP)
