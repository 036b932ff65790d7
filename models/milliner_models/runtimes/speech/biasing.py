"""Favours a caller's names and jargon.

Decoding is left alone. Afterwards, words that are spelled much like a term give way to it if the
model, asked about that very sound, finds the term nearly as likely. So a term that was not said has
two tests to fail.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from milliner_models.runtimes.speech.greedy_decoding import log_sum_exp
from milliner_models.runtimes.speech.network import Network, State
from milliner_models.runtimes.speech.terms import Terms
from milliner_models.runtimes.speech.vocabulary import Vocabulary
from milliner_models.spec.arrays import Array
from milliner_models.spec.hints import Hints

# The most terms that are tried for one word, which bounds the work.
_TRIED = 4
_SURE = math.log(0.9)
# In nats, the most that a term may be less likely than the words that it replaces. A model that has
# seldom seen a word pays for each further token of it, whatever the sound.
_BONUS, _BONUS_A_TOKEN, _MOST_BONUS = 6.5, 5.0, 28.0


class Replacement(NamedTuple):
    """The tokens from `first` up to `last` give way to `tokens`, which is `gain` nats better."""

    gain: float
    first: int
    last: int
    tokens: list[int]


class Biasing:
    def __init__(self, network: Network, vocabulary: Vocabulary, hints: Hints) -> None:
        self._network, self._vocabulary = network, vocabulary
        self.terms = Terms(hints, lambda word: f" {word.lower()}".encode() in vocabulary.tokens)
        self._bonuses: dict[str, float] = {}

    def replacements(
        self, prompted: State, tokens: list[int], log_probabilities: Array, settled: int
    ) -> list[Replacement]:
        """In order, and none overlapping. `prompted` is the decoder before the first token."""
        spans = [span for span in self._vocabulary.words(tokens) if span[0] >= settled]
        ended = [*tokens, self._network.settings.end]
        found: list[Replacement] = []
        state, position = prompted, 0
        for number, (first, _) in enumerate(spans):
            candidates = sorted(self._candidates(tokens, spans[number:]), reverse=True)
            for bonus, last, after, term in candidates[:_TRIED]:
                heard = self._vocabulary.text(tokens[first:last])
                if _is_spelled(heard.strip(), term):
                    found.append(Replacement(math.inf, first, last, tokens[first:last]))
                    break
                if position < first:
                    state, position = self._network.step(state, tokens[position:first]), first
                if last - first == 1 and log_probabilities[first] > _SURE:
                    bonus /= 2  # A common word that was plainly heard is seldom another.
                least = float(log_probabilities[first : after + 1].sum()) - bonus
                space = " " if heard[:1].isspace() else ""
                for spelling in dict.fromkeys([term, term[0].upper() + term[1:]]):
                    text, following = (space + spelling).encode(), ended[last : after + 1]
                    if path := self._best_path(state, text, following, least):
                        found.append(Replacement(path[0] - least, first, last, path[1]))
        chosen: list[Replacement] = []
        for one in sorted(found, reverse=True):
            if all(one.last <= other.first or other.last <= one.first for other in chosen):
                chosen.append(one)
        changes = (one for one in chosen if one.tokens != tokens[one.first : one.last])
        return sorted(changes, key=lambda one: one.first)

    def _candidates(
        self, tokens: list[int], spans: list[tuple[int, int]]
    ) -> Iterator[tuple[float, int, int, str]]:
        """For runs of these words from the first: a bonus, where they end, and a term.

        They end twice: without the marks that follow them, and with those.
        """
        text, first = self._vocabulary.text, spans[0][0]
        for start, after in spans:
            last = self._vocabulary.stem_end(tokens, start, after)
            heard = text(tokens[first:last])
            if len(heard) > 2 * self.terms.longest + 2:
                return
            for term, likeness in self.terms.like(heard):
                yield likeness * self._bonus(term), last, after, term

    def _bonus(self, term: str) -> float:
        if term not in self._bonuses:
            rest, count = f" {term}".encode(), 0
            while rest and (fitting := self._fitting(rest)):
                rest, count = rest[len(self._vocabulary.spellings[fitting[0]]) :], count + 1
            self._bonuses[term] = min(_BONUS + _BONUS_A_TOKEN * (count - 1), _MOST_BONUS)
        return self._bonuses[term]

    def _fitting(self, text: bytes) -> list[int]:
        """The tokens with which the text can begin, longest first."""
        known = self._vocabulary.tokens
        return [known[text[:size]] for size in range(len(text), 0, -1) if text[:size] in known]

    def _best_path(
        self, state: State, text: bytes, following: list[int], least: float
    ) -> tuple[float, list[int]] | None:
        """The likeliest tokens that spell the text, if with `following` they score over `least`."""
        scores = state.logits + self._vocabulary.bias
        scores -= log_sum_exp(scores)
        if text:
            fitting = self._fitting(text)
            # A tokenizer takes long pieces, but the model may know the word by others.
            choices = list(dict.fromkeys(fitting and [fitting[0], max(fitting, key=scores.item)]))
        else:
            choices, following = following[:1], following[1:]
        best = None
        for token in choices:
            score, rest = float(scores[token]), text[len(self._vocabulary.spellings[token]) :]
            if score <= least:
                continue
            path: tuple[float, list[int]] | None = 0.0, []
            if rest or following:
                onward = self._network.step(state, [token])
                path = self._best_path(onward, rest, following, least - score)
            if path:
                best = least, _ = score + path[0], ([token] if text else []) + path[1]
        return best


def _is_spelled(heard: str, term: str) -> bool:
    """A term with no capitals may take one, as at the start of a sentence."""
    return heard == term or heard.lower() == term
