"""Greedy decoding: from the scores of each step, the token that comes next."""

import math
from collections.abc import Sequence

import numpy as np

from milliner_models.runtimes.speech.settings import SpeechSettings
from milliner_models.runtimes.speech.vocabulary import BANNED
from milliner_models.spec.arrays import Array

# A timestamp within this many frames of the end leaves no room for a word.
_AT_THE_END = 20
_NEGLIGIBLE = -30
_CLOSE, _WORTH_A_TRY = math.log(0.9), math.log(0.1)


class GreedyDecoder:
    """Whisper's timestamps come around each phrase: opening, text, closing, opening, text..."""

    def __init__(
        self, settings: SpeechSettings, bias: Array, frames: int, settled: Sequence[int] = ()
    ) -> None:
        """The text goes on from the tokens that are `settled`."""
        self.text = list(settled)
        # For each new token of the text, and for its end if the model chose that.
        self.log_probabilities: list[float] = []
        self.entropies: list[float] = []
        # The next best at the last choice, with its log probability, if it came close.
        self.rival: tuple[int, float] | None = None
        # The frame at which the text stops, if a timestamp has followed it.
        self.stop: int | None = None
        self._end, self._bias, self._frames = settings.end, bias, frames
        self._timestamps = settings.window.first_timestamp if settings.window else len(bias)
        self._earliest = self._timestamps
        self._in_a_row = 0 if settled else 2

    def choose(self, logits: Array) -> int:
        scores, end = logits[: self._timestamps] + self._bias[: self._timestamps], self._end
        self.rival = None
        if not self.text:  # a model often ends at once after a quiet start, whatever follows
            scores[end] = BANNED
        token = end if self._in_a_row == 1 else int(scores.argmax())
        times = logits[self._earliest :]
        # Many timestamps are nearly right, so they compete with the text as one.
        if self._in_a_row < 2 and len(times) and log_sum_exp(times) > scores[token]:
            self._earliest += int(times.argmax())
            self._in_a_row += 1
            if self._in_a_row == 1:
                self.stop = self._earliest - self._timestamps
            return end if self._frames - (self.stop or 0) <= _AT_THE_END else self._earliest
        if self._in_a_row != 1:
            below = _within_reach(scores, scores[token])
            weights = np.exp(below)
            total = float(weights.sum())
            self.log_probabilities.append(-math.log(total))
            self.entropies.append(math.log(total) - float((weights * below).sum()) / total)
            if self.log_probabilities[-1] < _CLOSE:
                scores[token], best = BANNED, scores[token]
                rival = int(scores.argmax())
                if (likelihood := float(scores[rival] - best) - math.log(total)) > _WORTH_A_TRY:
                    self.rival = rival, likelihood
        if token != end:
            self.text.append(token)
            self.stop, self._in_a_row = None, 0
        return token


def loop_start(tokens: list[int], times: int) -> int | None:
    """Where the repeats begin, if the tokens end with a phrase of three or more, `times` over."""
    for period in range(1, len(tokens) // times + 1):
        span = times * max(period, 3)
        if span <= len(tokens) and tokens[-span:-period] == tokens[period - span :]:
            start = len(tokens) - span + period
            while start > period and tokens[start - 1] == tokens[start - 1 - period]:
                start -= 1
            return start
    return None


def log_sum_exp(logits: Array) -> float:
    highest = logits.max()
    return float(highest) + math.log(np.exp(_within_reach(logits, highest)).sum())


def _within_reach(scores: Array, highest: float) -> Array:
    """Less the highest, and with a floor, since the CPU is slow with the tiniest numbers."""
    below: Array = np.maximum(scores - highest, _NEGLIGIBLE)
    return below
