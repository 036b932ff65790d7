"""Telling free text from categories, which recur, and from codes, which are not words."""

import re
import statistics
import unicodedata

import polars as pl

from milliner_models.columns.inference import (
    FEW_LEVELS,
    IDENTIFIER_NAME,
    TypedColumn,
    spread,
    values_among,
)

_EXAMINED_TEXTS, _EXAMINED_CHARACTERS = 200, 200
_PHRASE_WORDS, _SENTENCE_WORDS = 2, 4
# The fraction of rows with a text of their own is the chance that a caller's is new (Good-Turing).
# From this much on, categories would waste too many phrases, sentences, or rows of a tiny table.
_NEW_PHRASES, _NEW_SENTENCES, _NEW_IF_FEW = 0.2, 0.02, 0.5
# No list of answers has more sentences than this, however often each occurs.
_MOST_ANSWERS = 50
# Scripts with no spaces, by the characters in a usual word: Chinese and Japanese; Thai and its
# neighbours.
_UNSPACED = {
    2: re.compile("[\u3040-\u30ff\u3400-\u9fff]"),
    4: re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]"),
}


def is_free_text(typed: TypedColumn) -> bool:
    cells = typed.cells
    if typed.type != "category" or typed.obstacle is not None or cells.dtype != pl.String:
        return False
    if IDENTIFIER_NAME.search(cells.name) or (words := _usual_words(cells)) < _PHRASE_WORDS:
        return False
    counts = cells.filter(cells != "").unique_counts()
    new = int((counts == 1).sum()) / int(counts.sum())
    if words < _SENTENCE_WORDS:
        return len(counts) > FEW_LEVELS and new >= _NEW_PHRASES
    least = _NEW_SENTENCES if len(counts) > FEW_LEVELS else _NEW_IF_FEW
    return new >= least or len(counts) > _MOST_ANSWERS


def has_sentences(cells: pl.Series) -> bool:
    """Shorter texts may be the names of people or things."""
    return _usual_words(cells.cast(pl.String)) >= _SENTENCE_WORDS


def _usual_words(cells: pl.Series) -> float:
    texts = values_among(spread(cells.filter(cells != "")))
    some = texts[:: len(texts) // _EXAMINED_TEXTS + 1]
    return statistics.median(map(_count_words, some)) if some else 0


def _count_words(text: str) -> float:
    text = text[:_EXAMINED_CHARACTERS]
    spaced = sum(map(_is_word, text.split()))
    if text.isascii():
        return spaced
    return max(spaced, *(len(script.findall(text)) / size for size, script in _UNSPACED.items()))


def _is_word(token: str) -> bool:
    """Mostly letters, their marks or emoji."""
    if token.isalpha():
        return True
    kinds = map(unicodedata.category, token)
    return 2 * sum(kind[0] in "LM" or kind == "So" for kind in kinds) > len(token)
