"""A piece of a recording -> segments that can be believed.

A model may invent words for a noise or for another language, miss speech after a noise, or loop.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from milliner_models.runtimes.speech import verdicts
from milliner_models.runtimes.speech.alignment import token_peaks
from milliner_models.runtimes.speech.biasing import Biasing
from milliner_models.runtimes.speech.pauses import HOP, Passage, Piece
from milliner_models.runtimes.speech.recogniser import Hypothesis, Languages, Recogniser
from milliner_models.runtimes.speech.segments import segment_of
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.runtimes.speech.transcript import Segment
from milliner_models.spec.arrays import Array
from milliner_models.spec.hints import Hints
from milliner_models.spec.predictions import LOW_CONFIDENCE, OTHER_LANGUAGE

# These lengths are in frames of 20 ms.
_SHORTEST_TO_CUT = 200
# The length of a stretch that is tried by itself, to see whether it holds speech.
_PROBE = 60
# A piece has one probe, and another for each stretch of this length past 4.5 seconds.
_FRAMES_A_PROBE = 75
# Moonshine loops on a short piece that ends abruptly, so that gets this much quiet after it.
_SHORT, _QUIET_END = 100, 8
# A piece's second chance needs log odds of noise below this, or barks would pass too.
SURELY_SPEECH = -2.5
# A mean log probability below the first is grounds for a second look, and then for a warning.
_UNLIKELY, _LIKELY = -1.0, -0.3


class Reader:
    """For one recording or one session. The first speech that it reads sets `language`."""

    def __init__(self, recogniser: Recogniser, hints: Hints, is_live: bool) -> None:
        self.recogniser, self._allowed = recogniser, hints.languages
        self.language = hints.languages[0] if len(hints.languages) == 1 else None
        self._is_whisper = recogniser.settings.window is not None
        # A live word is judged with little after it, and second thoughts make up for that. They
        # would slow a file down, and cannot follow Whisper's timestamps.
        self._thoughts = 2 if is_live and not self._is_whisper else 0
        self._biasing = None
        if hints.terms or hints.prompt:
            biasing = Biasing(recogniser.network, recogniser.vocabulary, hints)
            self._biasing = biasing if biasing.terms.texts else None

    def read(
        self, passage: Passage, piece: Piece, settled: Sequence[int] = ()
    ) -> Iterator[Segment]:
        """In order. The first leaves out the tokens that are `settled`, with which it begins."""
        heard = self.hear(passage, piece, settled)
        if not settled and (odds := verdicts.noise_odds(self.recogniser, heard)) > 0:
            if (speech := self._speech_within(passage, piece, heard)) is None:
                if odds < -SURELY_SPEECH:
                    # It may have been speech all the same, which must not be lost in silence.
                    doubt = self._english_doubt(heard, 0, len(heard.tokens)) or LOW_CONFIDENCE
                    yield Segment(*passage.span(piece), "", doubt=doubt)
                return
            piece, heard = speech, self.hear(passage, speech)
        likelihood = heard.log_probabilities[len(settled) :].mean()
        if self._is_whisper and (not heard.finished or likelihood < _UNLIKELY):
            heard = self.hear(passage, piece, settled, whole_window=True)
        if middle := self._reason_to_cut(passage, piece, heard, len(settled)):
            yield from self.read(passage, Piece(piece.start, middle), settled)
            yield from self.read(passage, Piece(middle, piece.stop))
            return
        stop = piece.start + self._stop(heard) // HOP
        # Whisper takes a noise for the end of the recording.
        stops_early = piece.start + _PROBE // 2 <= stop <= piece.stop - _PROBE
        part = Piece(piece.start, stop) if stops_early else piece
        yield self.segment(passage, part, heard, len(settled), len(heard.tokens))
        if stops_early:
            yield from self.read(passage, Piece(stop, piece.stop))

    def hear(
        self,
        passage: Passage,
        piece: Piece,
        settled: Sequence[int] = (),
        whole_window: bool = False,
    ) -> Hypothesis:
        sound = self._sound(passage, piece)
        # Words that were sent hold the rest to their language.
        choose = partial(self._language_for, 0 if settled else len(sound))
        quick = self._is_whisper and not whole_window
        return self.recogniser.recognise(
            sound, choose, settled, self._biasing, quick=quick, second_thoughts=self._thoughts
        )

    def _speech_within(self, passage: Passage, piece: Piece, heard: Hypothesis) -> Piece | None:
        """Where speech begins in a piece that seems to be noise: a model judges by the start.

        The moments to which the tokens attend most sharply are tried by themselves.
        """
        text = self.recogniser.vocabulary.text
        places = [n for n, token in enumerate(heard.tokens) if any(map(str.isalnum, text([token])))]
        peaks = token_peaks(heard.attention.mean(axis=0))[places]
        peaks = piece.start + peaks * len(heard.sound) // heard.attention.shape[2] // HOP
        sharpness = heard.attention.max(axis=2).mean(axis=0)[places]
        sharpness *= np.exp(heard.log_probabilities[places] / 2)
        tried: list[int] = []
        for peak in peaks[np.argsort(-sharpness)].tolist():
            if any(abs(peak - other) < _PROBE for other in tried):
                continue
            tried.append(peak)
            start = max(peak - _PROBE // 4, piece.start)
            probe = self.hear(passage, Piece(start, min(peak + _PROBE, piece.stop)))
            if verdicts.noise_odds(self.recogniser, probe) < SURELY_SPEECH:
                return Piece(max(int(peaks.min()) - _PROBE // 4, piece.start), piece.stop)
            if len(tried) + 2 >= (piece.stop - piece.start) // _FRAMES_A_PROBE:
                break
        return None

    def segment(
        self, passage: Passage, piece: Piece, heard: Hypothesis, first: int, last: int
    ) -> Segment:
        """Of the tokens from `first` up to `last`."""
        doubt = self._english_doubt(heard, first, last)
        if doubt == OTHER_LANGUAGE:
            start = piece.start + (int(heard.starts[first]) // HOP if first else 0)
            return Segment(*passage.span(Piece(start, piece.stop)), "", doubt=OTHER_LANGUAGE)
        self.language = self.language or heard.language
        echoes = verdicts.echoes(self.recogniser, heard, first)
        places = [place for place in range(first, last) if place not in echoes]
        if verdicts.is_in_another(heard.languages, heard.language, len(heard.sound)):
            doubt = OTHER_LANGUAGE
        elif not first and places and heard.log_probabilities[places].mean() < _UNLIKELY:
            doubt = LOW_CONFIDENCE
        return segment_of(self.recogniser.vocabulary, passage, piece, heard, places, doubt)

    def is_language_in_doubt(self, heard: Hypothesis, first: int) -> bool:
        """For the tokens from `first` on, of a piece that may yet go on."""
        if self._is_whisper and not first and len(self._allowed) != 1:
            is_short = len(heard.sound) < verdicts.LANGUAGE_SECONDS * SAMPLE_RATE
            return is_short and (not self.language or heard.languages.get(self.language, 1) < 0.5)
        return self._english_doubt(heard, first, len(heard.tokens)) is not None

    def _english_doubt(self, heard: Hypothesis, first: int, last: int) -> str | None:
        if self._is_whisper:
            return None
        entropies = heard.entropies[first : last + (last == len(heard.tokens))]
        sound = heard.sound[heard.starts[first] : heard.starts[last] + _PROBE // 4 * HOP]
        return verdicts.english_doubt(entropies, sound)

    def _language_for(self, samples: int, languages: Languages) -> str:
        """A few words are too little to go on, so they keep to the language of the rest."""
        if not languages:
            return "en"
        allowed = {code: languages[code] for code in self._allowed or languages}
        total = sum(allowed.values())
        shares = {code: probability / total for code, probability in allowed.items()}
        if self.language and not verdicts.is_in_another(shares, self.language, samples):
            return self.language
        return max(shares, key=shares.__getitem__)

    def _stop(self, heard: Hypothesis) -> int:
        """The sample at which the text stops. A timestamp may be early, and words read twice."""
        vocabulary = self.recogniser.vocabulary
        ends = [vocabulary.stem_end(heard.tokens, *w) for w in vocabulary.words(heard.tokens)[-1:]]
        return int(heard.starts[ends].max(initial=heard.stop))

    def _reason_to_cut(
        self, passage: Passage, piece: Piece, heard: Hypothesis, settled: int
    ) -> int | None:
        """The frame at which to cut a piece that cannot be read as one."""
        after = piece.start + int(heard.starts[settled]) // HOP if settled else piece.start
        if not heard.finished and piece.stop - after >= _SHORTEST_TO_CUT:
            # The decoder looped and never reached the end. Shorter pieces seldom loop alike.
            return passage.cut(Piece(after, piece.stop))[0].stop
        edges = passage.breaths(piece, int(verdicts.LANGUAGE_SECONDS * SAMPLE_RATE) // HOP)
        limits = [0, *((edge - piece.start) * HOP for edge in edges), len(heard.sound)]
        odd = [self._is_odd(heard, *stretch) for stretch in pairwise(limits)] if edges else []
        changes = (edge for edge, (a, b) in zip(edges, pairwise(odd), strict=True) if a != b)
        return next((edge for edge in changes if edge >= after), None)

    def _is_odd(self, heard: Hypothesis, start: int, stop: int) -> bool:
        """Whether the sound between these samples was passed over, or is in another language."""
        first, last = np.searchsorted(heard.starts[:-1], [start, stop]).tolist()
        if first == last:
            return True
        if self._is_whisper:
            # Asking costs a step, and Whisper is seldom this sure of a translation.
            is_sure = heard.log_probabilities[first:last].mean() > _LIKELY
            if is_sure and heard.languages.get(heard.language, 1) > 0.9:
                return False
            languages = self.recogniser.languages_within(heard, start, stop)
            return verdicts.is_in_another(languages, heard.language, stop - start)
        return self._english_doubt(heard, first, last) == OTHER_LANGUAGE

    def _sound(self, passage: Passage, piece: Piece) -> Array:
        """Without a microphone's offset, and raised to a usual level if it is faint."""
        samples = passage.samples(piece)
        sound: Array = samples - samples.mean()
        sound *= max(1, 0.1 / (np.abs(sound).max() + 1e-6))
        if self._is_whisper or piece.stop - piece.start >= _SHORT:
            return sound
        return np.pad(sound, (0, max(_QUIET_END - passage.quiet_end(piece), 0) * HOP))
