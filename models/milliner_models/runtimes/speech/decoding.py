"""The decoder's steps through one piece: greedily, and then the other way at its close choices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliner_models.runtimes.speech.greedy_decoding import GreedyDecoder, loop_start
from milliner_models.runtimes.speech.network import Network, State
from milliner_models.runtimes.speech.vocabulary import Vocabulary
from milliner_models.spec.arrays import Array

# What a token usually costs, in nats. It is given back, or the shorter text would always win.
_A_TOKEN = 0.15


class _Rival(NamedTuple):
    """A token that was nearly chosen at this place, and the decoder before that."""

    place: int
    state: State
    token: int
    log_probability: float


class Text(NamedTuple):
    """The two lists also have an entry for its end, if the model chose that."""

    tokens: list[int]
    log_probabilities: list[float]
    entropies: list[float]
    # A token is aligned by the query that chose it: [layers, tokens + 1, width].
    queries: Array
    finished: bool = False
    # The frame at which it stops, if a timestamp has said so.
    stop: int | None = None
    rivals: Sequence[_Rival] = ()

    @property
    def score(self) -> float:
        return sum(self.log_probabilities) + _A_TOKEN * len(self.tokens)


class Decoding(NamedTuple):
    network: Network
    vocabulary: Vocabulary
    frames: int
    # A text ends at this position, or once a phrase has come this many times.
    last_position: int
    repeats: int
    # How many close choices are also tried the other way.
    second_thoughts: int

    def best_text(self, state: State, begun: Text) -> Text:
        """Goes on from `begun`, which `state` has read."""
        text = self._greedy(state, begun)
        for _ in range(self.second_thoughts):
            if text.rivals:
                other = self._with_rival(text, text.rivals[0])
                is_better = other.finished and other.score > text.score
                text = other if is_better else text._replace(rivals=text.rivals[1:])
        return text

    def _greedy(self, state: State, begun: Text) -> Text:
        settings, queries, rivals = self.network.settings, [begun.queries], []
        greedy = GreedyDecoder(settings, self.vocabulary.bias, self.frames, begun.tokens)
        while True:
            count, token = len(greedy.text), greedy.choose(state.logits)
            if self.second_thoughts and greedy.rival and self._differ(token, greedy.rival[0]):
                rivals.append(_Rival(count, state, *greedy.rival))
            loop = loop_start(greedy.text, self.repeats)
            if token == settings.end or loop or state.position >= self.last_position:
                break
            state = self.network.step(state, [token])
            if len(greedy.text) > count:
                queries.append(np.concatenate(state.queries))
        read = len(begun.tokens) + len(queries) - 1
        kept = max(min(loop or read, read), len(begun.tokens))
        return Text(
            greedy.text[:kept],
            begun.log_probabilities + greedy.log_probabilities,
            begun.entropies + greedy.entropies,
            np.concatenate(queries, axis=1)[:, : kept + 1],
            token == settings.end,
            greedy.stop,
            # The last token has nothing after it to judge it by.
            [rival for rival in rivals if rival.place < kept - 1],
        )

    def _differ(self, chosen: int, rival: int) -> bool:
        """By more than case, or a mark."""
        one, other = (self.vocabulary.text([token]).lower() for token in (chosen, rival))
        return one != other and any(map(str.isalnum, other))

    def _with_rival(self, text: Text, rival: _Rival) -> Text:
        place, state = rival.place, self.network.step(rival.state, [rival.token])
        begun = Text(
            [*text.tokens[:place], rival.token],
            [*text.log_probabilities[:place], rival.log_probability],
            text.entropies[: place + 1],
            np.concatenate([text.queries[:, : place + 1], np.concatenate(state.queries)], axis=1),
        )
        return self._greedy(state, begun)
