"""The words that mattered most: Shapley values in a game that starts from an empty text."""

import functools
import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from milliner_models.spec import ngram_hashing as hashing
from milliner_models.spec.arrays import Array
from milliner_models.system.slices import checkpoint

MOST_WORDS = 10


class Effort(NamedTuple):
    players: int
    # Each is also taken in reverse.
    orders: int
    texts_at_once: int


# A sentence encoder takes a thousand times as long for a text as n-grams do.
FOR_NGRAMS, FOR_ENCODER = Effort(32, 16, 128), Effort(16, 3, 8)


def word_contributions(
    text: str,
    answers: Callable[[Sequence[str]], Array],
    scores: Callable[[Sequence[str]], Array],
    effort: Effort,
) -> dict[str, float]:
    """The largest first. A word is present or absent everywhere in the text, in any case.

    `answers` gives the answer for each of some texts in this one's place, and `scores` what the
    model makes of them before any other column has a say.
    """
    tokens = _word_pattern().findall(text)
    spellings: dict[str, str] = {}
    for token in tokens:
        spellings.setdefault(token.casefold(), token)
    if not (words := list(spellings.values())):
        return {}
    if len(words) > effort.players:
        # Those that say most by themselves play alone, and all the others as one more player.
        alone = _in_slices(scores, ["", *words], effort)
        strengths = np.abs(alone[1:] - alone[0]).sum(axis=1)
        words = [words[at] for at in np.argsort(-strengths, kind="stable")[: effort.players]]
    numbers = {word.casefold(): number for number, word in enumerate(words)}
    players = np.array([numbers.get(token.casefold(), len(words)) for token in tokens])

    times, kept = _times(int(players.max()) + 1, effort.orders), np.array(tokens, object)
    steps = range(1, times.shape[1])
    paths = [
        ["", *(" ".join(kept[taken < step].tolist()) for step in steps), text]
        for taken in times[:, players]
    ]
    distinct = list(dict.fromkeys(point for path in paths for point in path))
    known = dict(zip(distinct, _in_slices(answers, distinct, effort).tolist(), strict=True))
    gains = np.diff([[known[point] for point in path] for path in paths])
    credit = np.take_along_axis(gains, times, axis=1).mean(axis=0)[: len(words)]
    largest = np.argsort(-np.abs(credit), kind="stable")[:MOST_WORDS]
    return {words[at]: float(credit[at]) for at in largest if credit[at]}


def _times(players: int, orders: int) -> Array:
    """When each path takes each player, from 0. NumPy keeps this generator's numbers for ever."""
    times = np.random.RandomState(0).rand(orders, players).argsort(axis=1)
    return np.vstack([times, players - 1 - times])


def _in_slices(run: Callable[[Sequence[str]], Array], texts: list[str], effort: Effort) -> Array:
    parts = []
    for start in range(0, len(texts), effort.texts_at_once):
        checkpoint(len(texts) // (8 * effort.texts_at_once))
        parts.append(run(texts[start : start + effort.texts_at_once]))
    return np.concatenate(parts)


@functools.cache
def _word_pattern() -> re.Pattern[str]:
    """Words as n-grams have them, but whole across an apostrophe."""
    signs = dict.fromkeys(hashing.RANGE_CLASSES.tolist(), "")
    ranges = pairwise([*hashing.RANGE_STARTS.tolist(), 0x110000])
    for (start, end), kind in zip(ranges, hashing.RANGE_CLASSES.tolist(), strict=True):
        signs[kind] += rf"\U{start:08x}-\U{end - 1:08x}"
    letters = f"[{signs[hashing.LETTER]}]+"
    return re.compile(f"{letters}(?:'{letters})*|[{signs[hashing.ALONE]}]")
