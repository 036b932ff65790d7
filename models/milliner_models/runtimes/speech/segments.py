"""A hypothesis's tokens -> a segment, with the time of each word."""

import math
from bisect import bisect
from itertools import pairwise

import numpy as np

from milliner_models.runtimes.speech.pauses import HOP, Passage, Piece
from milliner_models.runtimes.speech.recogniser import Hypothesis
from milliner_models.runtimes.speech.transcript import Segment, Word
from milliner_models.runtimes.speech.vocabulary import Vocabulary

# In frames. The closure of a p or a t is shorter.
_BETWEEN_WORDS = 8


def segment_of(
    vocabulary: Vocabulary,
    passage: Passage,
    piece: Piece,
    heard: Hypothesis,
    places: list[int],
    doubt: str | None,
) -> Segment:
    """Of the tokens at these places. Marks and notes of music by themselves are no text."""
    tokens = [heard.tokens[place] for place in places]
    text = " ".join(vocabulary.text(tokens).split())
    start, end = passage.span(piece)
    if not (any(map(str.isalnum, text)) or (text and places[0] > 0)):
        return Segment(start, end, "")
    frames = (piece.start + heard.starts // HOP).clip(max=piece.stop).tolist()
    spans = [
        span for span in vocabulary.words(tokens) if vocabulary.text(tokens[slice(*span)]).strip()
    ]
    edges = [*(frames[places[first]] for first, _ in spans), frames[places[-1] + 1]]
    words = []
    for (first, last), sound in zip(spans, pairwise(_at_pauses(passage, edges)), strict=True):
        word = " ".join(vocabulary.text(tokens[first:last]).split())
        confidence = round(math.exp(heard.log_probabilities[places[first:last]].sum()), 3)
        words.append(Word(word, *passage.span(passage.sounding(Piece(*sound))), confidence))
    likelihoods = heard.log_probabilities[places]
    spellings = (vocabulary.spellings[token] for token in tokens)
    return Segment(
        start,
        end,
        text,
        tuple(tokens),
        float(likelihoods.mean()),
        heard.no_speech_probability,
        heard.language,
        tuple(words),
        tuple(zip(spellings, likelihoods.tolist(), strict=True)),
        doubt,
    )


def _at_pauses(passage: Passage, edges: list[int]) -> list[int]:
    """No word has a pause inside it, so the nearer of its edges belongs there."""
    active, edges = passage.active(Piece(edges[0], edges[-1])), edges.copy()
    for place in np.flatnonzero(np.diff(active) > _BETWEEN_WORDS).tolist():
        pause = int(active[place]) + 1
        if 0 < (after := bisect(edges, pause)) < len(edges):
            first, last = np.searchsorted(active, edges[after - 1 : after + 1])
            edges[after - (place + 1 - first < last - place - 1)] = pause
    return edges
