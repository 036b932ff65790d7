"""One piece of a recording -> tokens and their times, with what is needed to judge them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from milliner_models.runtimes.speech.alignment import token_starts
from milliner_models.runtimes.speech.biasing import Biasing
from milliner_models.runtimes.speech.decoding import Decoding, Text
from milliner_models.runtimes.speech.greedy_decoding import log_sum_exp
from milliner_models.runtimes.speech.network import Network, State
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.runtimes.speech.vocabulary import Vocabulary
from milliner_models.spec.arrays import Array

# English takes about 4 tokens a second, and scripts that are spelled in bytes up to 30.
_TOKENS_A_SECOND = 32
# People do say a phrase two or three times.
_SURELY_A_LOOP = 8

# The probability of each language. It is empty for a model of English alone.
Languages = dict[str, float]


class Hypothesis(NamedTuple):
    """The arrays have an entry for each token, and one more for the end of the text."""

    sound: Array
    encoded: State
    tokens: list[int]
    # Both are nought for a token that was settled beforehand.
    log_probabilities: Array
    entropies: Array
    # [heads, tokens, frames], and the sample at which each token starts.
    attention: Array
    starts: Array
    # The language that it was read in, and what it sounds like.
    language: str
    languages: Languages
    no_speech_probability: float
    # That the first token is text, and not the end or a bracket around the name of a sound.
    text_probability: float
    # Whether the model ended the text itself, and the sample at which it says that the text stops.
    finished: bool
    stop: int


class Recogniser:
    def __init__(self, network: Network) -> None:
        self.network, self.settings = network, network.settings
        self.vocabulary = Vocabulary(self.settings)

    def languages_within(self, hypothesis: Hypothesis, first: int, last: int) -> Languages:
        """What it sounds like between these samples, at the cost of one token."""
        network, length = self.network, len(hypothesis.sound)
        frames = network.frames(hypothesis.encoded, length)
        limits = (sample * frames // length for sample in (first, last, length))
        narrowed = network.narrowed(hypothesis.encoded, *limits)
        return self._languages(network.step(narrowed, [self.settings.start]))

    def recognise(
        self,
        sound: Array,
        choose_language: Callable[[Languages], str],
        settled: Sequence[int] = (),
        biasing: Biasing | None = None,
        *,
        quick: bool,
        second_thoughts: int = 0,
    ) -> Hypothesis:
        """With `quick`, the window is thinned, and decoding ends at the first repeated phrase."""
        network, settings = self.network, self.settings
        encoded = network.encode(sound, quick)
        # With no prompt between them, what is settled follows the start in the same step.
        opening = [] if settings.languages or settings.prompt else settled
        begun = state = network.step(encoded, [settings.start, *opening])
        languages = self._languages(begun)
        language = choose_language(languages)
        prompt = [*([settings.languages[language]] if languages else []), *settings.prompt]
        if prompt:
            state = network.step(begun, [*prompt, *settled])

        frames, repeats = network.frames(encoded, len(sound)), 2 if quick else _SURELY_A_LOOP
        most = 11 + len(prompt) + len(sound) * _TOKENS_A_SECOND // SAMPLE_RATE
        limits = frames, min(most, settings.max_tokens), repeats, second_thoughts
        noughts, queries = [0.0] * len(settled), _last_queries(begun, state, len(settled) + 1)
        text = Decoding(network, self.vocabulary, *limits).best_text(
            state, Text([*settled], noughts, noughts, queries)
        )
        if biasing:
            prompted = network.step(encoded, [settings.start, *prompt]) if settled else state
            text = self._biased(text, biasing, prompted, len(settled))
        attention = network.attention(encoded, list(text.queries))[..., :frames]
        return Hypothesis(
            sound=sound,
            encoded=encoded,
            tokens=text.tokens,
            log_probabilities=_with_end(text.log_probabilities, text),
            entropies=_with_end(text.entropies, text),
            attention=attention,
            starts=token_starts(attention.mean(axis=0)) * len(sound) // frames,
            language=language,
            languages=languages,
            no_speech_probability=0.0 if settled else self._no_speech(begun),
            text_probability=1.0 if settled else self._text_probability(state.logits),
            finished=text.finished,
            stop=len(sound) if text.stop is None else text.stop * len(sound) // frames,
        )

    def _biased(self, text: Text, biasing: Biasing, prompted: State, settled: int) -> Text:
        likelihoods = _with_end(text.log_probabilities, text)
        if not (changes := biasing.replacements(prompted, text.tokens, likelihoods, settled)):
            return text
        tokens = text.tokens.copy()
        measures = text.log_probabilities.copy(), text.entropies.copy()
        for _, first, last, term in reversed(changes):
            tokens[first:last] = term
            for values in measures:
                # The term is as doubtful as what it replaces.
                values[first:last] = [sum(values[first:last]) / (last - first)] * len(term)
        tokens = tokens[: self.settings.max_tokens - prompted.position]
        queries = _last_queries(prompted, self.network.step(prompted, tokens), len(tokens) + 1)
        return Text(tokens, *measures, queries, text.finished, text.stop)

    def _languages(self, begun: State) -> Languages:
        if not (tags := self.settings.languages):
            return {}
        scores = begun.logits[list(tags.values())]
        return dict(zip(tags, np.exp(scores - log_sum_exp(scores)).tolist(), strict=True))

    def _no_speech(self, begun: State) -> float:
        token = self.settings.no_speech
        score = begun.logits[self.settings.end if token is None else token]
        return math.exp(score - log_sum_exp(begun.logits))

    def _text_probability(self, logits: Array) -> float:
        scores = logits + self.vocabulary.bias
        scores[self.settings.end] = -np.inf
        return math.exp(log_sum_exp(scores) - log_sum_exp(logits))


def _last_queries(before: State, state: State, count: int) -> Array:
    """[layers, count, width]. If the newest step had too few, the one `before` has the rest."""
    queries = np.concatenate(state.queries)
    if queries.shape[1] < count:
        queries = np.concatenate([np.concatenate(before.queries), queries], axis=1)
    return queries[:, -count:]


def _with_end(values: list[float], text: Text) -> Array:
    """A text that a timestamp ended has nothing for its end."""
    return np.array([*values, 0.0][: len(text.tokens) + 1])
