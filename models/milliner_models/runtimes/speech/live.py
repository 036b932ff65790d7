"""Speech that is still going on -> text that is never taken back.

Every `INTERVAL`, the last few seconds are read again, with the words that were sent forced on the
decoder. A new word is sent once enough sound has followed it. That is little if the model is sure
of it and of its neighbours, and seconds if not, since what follows a word often shows what it was.

    since                    settled until                now
    |-- words already sent --|-- ready --|-- held back --|
"""

import math
from collections.abc import Iterator
from statistics import fmean

from milliner_models.runtimes.speech import verdicts
from milliner_models.runtimes.speech.pauses import HOP, LONG_PAUSE, Passage, Piece
from milliner_models.runtimes.speech.reader import SURELY_SPEECH, Reader
from milliner_models.runtimes.speech.recogniser import Hypothesis
from milliner_models.runtimes.speech.transcript import Segment

# These lengths are in frames of 20 ms.
INTERVAL = 20
# The least and the most sound that must follow a word, and what its doubt adds.
_LOOK_AHEAD, _PATIENCE, _FRAMES_A_DOUBT = 10, 260, 480
# A window that has grown this long is cut back to this much of what was sent.
_WINDOW, _CONTEXT = 400, 225
# How many of the words before one count as its neighbours.
_NEIGHBOURS = 8


class LiveReader:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        # Where the window starts, and the frame at which it is next worth a look.
        self.since = self.due = 0
        # Whether the open piece has been found to hold speech.
        self.hears_speech = False
        # The tokens that were sent of the window, and those that the last look held back.
        self._settled: list[int] = []
        self._held: list[int] = []
        self._settled_until = self._finished_until = 0
        # For the last words that were sent, the probability that each was wrong.
        self._doubts: list[float] = []

    @property
    def goes_on(self) -> bool:
        """Whether the next text may be the rest of a word, or its marks."""
        return bool(self._settled)

    def next_sound(self, passage: Passage, pause: int) -> Piece | None:
        """What is not yet finished, up to a pause of this length."""
        start = max(self.since, self._finished_until)
        found = next(iter(passage.pieces(start, pause)), None)
        if self._settled_until > self._finished_until:
            return Piece(start, max(found.stop if found else 0, self._settled_until + 1))
        # As in a file, the words before a short pause help with those after it.
        if (found.start if found else passage.end // HOP) > self._finished_until + LONG_PAUSE // 2:
            self.forget()
        return found

    def forget(self) -> None:
        """What was sent is no longer read again."""
        self.skip_to(max(self.since, self._settled_until))

    def skip_to(self, frame: int) -> None:
        self.since = self._settled_until = self._finished_until = frame
        self._settled, self._held, self.hears_speech = [], [], False

    def finish(self, passage: Passage, sound: Piece) -> list[Segment]:
        piece = self._window(sound)
        segments = list(self.reader.read(passage, piece, self._settled))
        settled = self._settled + [token for segment in segments for token in segment.tokens]
        self.skip_to(piece.stop)
        is_whole = len(segments) == 1 and segments[0].text and not segments[0].doubt
        if is_whole and piece.stop - piece.start <= _WINDOW:
            self.since, self._settled = piece.start, settled
        return segments

    def look(self, passage: Passage, sound: Piece) -> Iterator[Segment]:
        """At a sound that may yet go on."""
        now, piece = passage.end // HOP, self._window(sound)
        self.due = max(self.due, sound.start + INTERVAL)
        if now < self.due:
            return
        self.due, reader, first = now + INTERVAL, self.reader, len(self._settled)
        heard = reader.hear(passage, piece, self._settled)
        is_speech = first or verdicts.noise_odds(reader.recogniser, heard) < SURELY_SPEECH
        self.hears_speech = bool(is_speech) and len(heard.tokens) > first
        frames = (piece.start + heard.starts // HOP).clip(max=piece.stop - 1).tolist()
        last = first
        if is_speech and not reader.is_language_in_doubt(heard, first):
            last = self._ready(heard, frames, now)
        self._held = heard.tokens[last:]
        if last > first:
            reader.language = heard.language
            yield reader.segment(passage, piece, heard, first, last)
            self.since, self._settled = piece.start, heard.tokens[:last]
            self._settled_until = max(frames[last], self._finished_until + 1)
            if piece.stop - piece.start > _WINDOW:
                self._shorten(passage, frames)
        unsent = Piece(max(self._settled_until, sound.start), sound.stop)
        if unsent.stop - unsent.start > _WINDOW:
            # It is noise or another language, which only a finished piece is judged to be.
            yield from self.finish(passage, Piece(sound.start, passage.cut(unsent)[0].stop))

    def _window(self, sound: Piece) -> Piece:
        return Piece(self.since, sound.stop) if self._settled else sound

    def _ready(self, heard: Hypothesis, frames: list[int], now: int) -> int:
        """How many of the tokens can be sent. A word's marks wait for what follows them."""
        vocabulary, tokens = self.reader.recogniser.vocabulary, heard.tokens
        ready, before = len(self._settled), self._settled + self._held
        stems = [(a, vocabulary.stem_end(tokens, a, b)) for a, b in vocabulary.words(tokens)]
        stems = [(start, end) for start, end in stems if end > ready]
        doubts = [1 - math.exp(heard.log_probabilities[start:end].sum()) for start, end in stems]
        for number, (_, end) in enumerate(stems):
            around = fmean(self._doubts + doubts[number : number + 2])
            # A word that was read the same way last time is half as doubtful.
            doubt = (
                doubts[number] * min(0.2 + 4 * around, 1.5) / (1 + (before[:end] == tokens[:end]))
            )
            wait = frames[end] + min(_LOOK_AHEAD + _FRAMES_A_DOUBT * doubt, _PATIENCE) - now
            if wait > 0:
                self.due += INTERVAL * (wait > 3 * INTERVAL and before[:end] == tokens[:end])
                break
            ready, self._doubts = end, [*self._doubts, doubts[number]][-_NEIGHBOURS:]
        return ready

    def _shorten(self, passage: Passage, frames: list[int]) -> None:
        """To the quietest start of a word, since a word that is cut in two is misread."""
        latest = self._settled_until - _CONTEXT
        starts = [start for start, _ in self.reader.recogniser.vocabulary.words(self._settled)]
        early = [start for start in starts[1:] if frames[start] <= latest]
        near = [start for start in early if frames[start] >= latest - _CONTEXT // 2]
        dips = {start: passage.quietest(frames[start]) for start in near or early[-1:]}
        if dips:
            start = min(dips, key=dips.__getitem__)
            self.since, self._settled = dips[start][1], self._settled[start:]
