"""Kernels that hash texts' n-grams, for training and for prediction alike.

Texts come as `code_points` gives them: one array, with a 0 after each text.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import types

from milliner_models.columns.text.code_points import code_points
from milliner_models.jit.compiling import int64, intrinsic, routine
from milliner_models.jit.kernel import kernel
from milliner_models.jit.pointers import pointer
from milliner_models.spec.arrays import Array
from milliner_models.spec.ngram_hashing import (
    AFTER_SQUARING,
    BEFORE_SQUARING,
    BIGRAM,
    BIGRAM_FACTORS,
    BLANK,
    BUCKETS,
    BUCKETS_A_KIND,
    CHARACTER_FACTORS,
    CHARACTERS,
    LETTER,
    PAIR,
    PAIR_FACTOR,
    PAIR_WINDOW,
    RANGE_CLASSES,
    RANGE_STARTS,
    SPACE,
    WORD,
    WORD_FACTOR,
    WORD_HASHES,
)

# A word of one character has the most n-grams for its length: 3 of characters, itself, a bigram
# and its pairs. One more is for its hash.
ROOM_A_CHARACTER = 5 + PAIR_WINDOW + 1
TEXTS_AT_ONCE = 512

_TABLED = 0x600
_CLASSES = RANGE_CLASSES[RANGE_STARTS.searchsorted(np.arange(_TABLED), "right") - 1].astype(np.int8)
_BUCKETS_AN_ENTRY = 32


def bucket_table(buckets: Array) -> Array:
    """Finds a bucket's place among these rising ones. Each entry covers 32 buckets:

    | how many are kept before them (high 32 bits) | a bit for each that is kept (low 32 bits) |
    """
    entry, bit = np.divmod(buckets.astype(np.int64), _BUCKETS_AN_ENTRY)
    entries = BUCKETS // _BUCKETS_AN_ENTRY
    counts, bits = np.bincount(entry, None, entries), np.bincount(entry, 1 << bit, entries)
    return np.asarray((counts.cumsum() - counts) << 32 | bits.astype(np.int64))


def chunks_of(texts: Array) -> Iterator[tuple[slice, Array]]:
    """Some rows at a time, with their code points."""
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        rows = slice(start, start + TEXTS_AT_ONCE)
        yield rows, code_points(texts[rows].tolist())


def ngram_scorer(
    buckets: Array, idf: Array, weights: Array, units: Array
) -> Callable[[Array, Array], Array]:
    """A function that adds the scores of a column of texts to `[rows, outputs]` float64.

    It gives the share of each text's n-grams that are in none of the buckets, as `[rows, 1]`.
    """
    table = bucket_table(buckets)

    def add_scores(texts: Array, scores: Array) -> Array:
        unknown = np.empty((len(texts), 1))
        for rows, points in chunks_of(texts):
            _add_scores(points, table, idf, weights, units, scores[rows], unknown[rows])
        return unknown

    return add_scores


@kernel()
def _add_scores(
    points: Array,
    table: Array,
    idf: Array,
    weights: Array,
    units: Array,
    scores: Array,
    unknown: Array,
) -> None:
    """The sums are of integers, so they do not depend on their order."""
    found = np.empty(ROOM_A_CHARACTER * longest_text(points), np.int32)
    seen, sums = np.zeros(len(idf) // 8 + 1, np.uint8), np.empty(len(units), np.int64)
    at, width = 0, len(units)
    for row in range(len(scores)):
        at, count = hash_text(points, at, found)
        sums[:], squares = 0, 0
        kept = to_places(found, count, table)
        unknown[row, 0] = (count - kept) / max(count, 1)
        for entry in range(to_distinct(found, kept, seen)):
            place = found[entry]
            value, own = int64(idf[place]), pointer(weights) + place * width
            squares += value * value
            for output in range(width):
                pointer(sums)[output] += value * own[output]
        length = np.sqrt(max(squares, 1))
        for output in range(width):
            scores[row, output] += sums[output] / length * units[output]


@routine()
def longest_text(points: Array) -> int:
    longest, length = 0, 0
    for point in points:
        length = length + 1 if point else 0
        longest = max(longest, length)
    return longest


@routine()
def hash_text(points: Array, at: int, found: Array) -> tuple[int, int]:
    """Writes to `found` the buckets of the text that starts `at`, repeats included.

    Returns where the next text starts, and how many buckets there are.
    """
    count, word_count, text, out = 0, 0, pointer(points), pointer(found)
    words = out + (len(found) - len(found) // ROOM_A_CHARACTER)
    while text[at]:
        kind, end = _class_of(text[at]), at + 1
        if kind != SPACE:
            while kind == LETTER and _class_of(text[end]) == LETTER:
                end += 1
            count, words[word_count] = _hash_word(text + at, end - at, out, count)
            word_count += 1
        at = end
    for place in range(word_count):
        word = int64(words[place])
        out[count] = _bucket(WORD, word * WORD_FACTOR)
        count += 1
        if place:
            both = words[place - 1] * BIGRAM_FACTORS[0] + word * BIGRAM_FACTORS[1]
            out[count] = _bucket(BIGRAM, both)
            count += 1
        for earlier in range(max(place - PAIR_WINDOW, 0), place):
            out[count] = _bucket(PAIR, (words[earlier] + word) * PAIR_FACTOR)
            count += 1
    return at + 1, count


@routine(inline=True)
def _hash_word(letters: Array, length: int, out: Array, count: int) -> tuple[int, int]:
    """Writes the n-grams of 2 to 4 characters of the word between blanks, from `out[count]` on.

    Each character, and the last blank, extends the hashes of those that end just before it.
    Returns the new count, and the word's own hash.
    """
    first, second, third, fourth = CHARACTER_FACTORS
    one, two, three, word = BLANK * first, 0, 0, 0
    for place in range(length + 1):
        point = int64(letters[place]) if place < length else BLANK
        four, three, two = three + point * fourth, two + point * third, one + point * second
        one = point * first
        out[count] = _bucket(CHARACTERS, two)
        count += 1
        if place >= 1:
            out[count] = _bucket(CHARACTERS, three)
            count += 1
            # Not `** 2`, which some releases of numba round to a double.
            root = three // BEFORE_SQUARING % WORD_HASHES
            word += root * root // AFTER_SQUARING % WORD_HASHES
        if place >= 2:
            out[count] = _bucket(CHARACTERS, four)
            count += 1
    return count, word % WORD_HASHES


@routine(inline=True)
def _bucket(kind: int, hashed: int) -> int:
    return kind * BUCKETS_A_KIND + hashed // BUCKETS_A_KIND % BUCKETS_A_KIND


@routine(inline=True)
def _class_of(point: int) -> int:
    if point < _TABLED:
        return int64(_CLASSES[point])
    at = len(RANGE_STARTS) - 1
    while RANGE_STARTS[at] > point:
        at -= 1
    return int64(RANGE_CLASSES[at])


@routine()
def to_places(found: Array, count: int, table: Array) -> int:
    """Turns buckets into the places of those that are kept, and counts them.

    Adding flags to the count saves branches that cannot be predicted.
    """
    values, kept = pointer(found), 0
    for at in range(count):
        entry = pointer(table)[values[at] // _BUCKETS_AN_ENTRY]
        bit = values[at] % _BUCKETS_AN_ENTRY
        values[kept] = (entry >> 32) + _count_bits(entry & ((1 << bit) - 1))
        kept += entry >> bit & 1
    return kept


@routine()
def to_distinct(found: Array, count: int, seen: Array) -> int:
    """Keeps each place once. `seen` has a bit for each, and is all zeros before and after."""
    values, marks, distinct = pointer(found), pointer(seen), 0
    for at in range(count):
        place = values[at]
        values[distinct] = place
        distinct += ~marks[place >> 3] >> (place & 7) & 1
        marks[place >> 3] |= 1 << (place & 7)
    for at in range(distinct):
        marks[values[at] >> 3] = 0
    return distinct


@intrinsic
def _count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(arguments[0])
