"""A hash table from the bytes of a key or a category to its code, for kernels to search.

Each text belongs to a scope, such as its column, so that one table serves a whole schema. The
search is by linear probing, from the slot that the hash names to the first empty one.

    slots      entries                                      words
    | EMPTY |    | scope | length | first_word | code |       | "Red"      |
    |   1   |  0 |   4   |    3   |      0     |  0   |       | "Light bl" |
    | EMPTY |  1 |   4   |   10   |      1     |  1   |       | "ue"       |
    |   0   |

An entry's text is padded with zeros to whole words, so that it is compared eight bytes at a time.
"""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy import uint64 as u64

from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array
from milliner_service.codecs.fast_json.words import WORD_BYTES, word_at

ENTRY = np.dtype(
    [
        ("scope", np.int32),
        ("length", np.int32),
        ("first_word", np.int32),
        ("code", np.int32),
        # The bytes hold escapes, so they spell the text only inside a JSON string.
        ("is_escaped", np.bool_),
        # The bytes are a whole number, `true` or `false`, which JSON may give without quotes.
        ("is_literal", np.bool_),
    ],
    align=True,
)
EMPTY = NOT_FOUND = -1

_LITERAL = re.compile(r"true|false|0|-?[1-9][0-9]*")
# With so few slots in use, a search seldom looks at a second.
_SLOTS_PER_ENTRY = 8
# This is 2 ** 64 over the golden ratio, as in Fibonacci hashing.
_MULTIPLIER, _HALF_WORD = u64(0x9E3779B97F4A7C15), u64(32)


class HashTable(NamedTuple):
    # The number of slots is a power of two, and this is one less.
    slot_mask: int
    slots: Array
    entries: Array
    words: Array


def build_table(texts: Iterable[tuple[int, str, int]]) -> HashTable:
    """From each text's scope, the text and its code."""
    entries, hashes, words = [], [], bytearray()
    for scope, text, code in texts:
        # Encoders write what is not ASCII either as it is or as escapes.
        for spelling in {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}:
            encoded, first_word = spelling.encode(), len(words) // WORD_BYTES
            is_escaped, is_literal = spelling != text, bool(_LITERAL.fullmatch(text))
            entries.append((scope, len(encoded), first_word, code, is_escaped, is_literal))
            padded = encoded + bytes(WORD_BYTES - len(encoded) % WORD_BYTES)
            hashes.append(_hash_of(padded, len(encoded), scope))
            words += padded
    slots = [EMPTY] * (_SLOTS_PER_ENTRY << len(entries).bit_length())
    slot_mask = len(slots) - 1
    for entry, slot in enumerate(hashes):
        while slots[slot & slot_mask] != EMPTY:
            slot += 1
        slots[slot & slot_mask] = entry
    return HashTable(
        slot_mask, np.array(slots, np.int32), np.array(entries, ENTRY), np.frombuffer(words, u64)
    )


@routine(inline=True)
def look_up(table: HashTable, scope: int, text: bytes, start: int, end: int) -> int:
    """The index of the entry for `text[start:end]` in this scope, or NOT_FOUND."""
    slot = _hash(text, start, end, scope)
    while True:
        index = int64(table.slots[slot & table.slot_mask])
        if index == EMPTY:
            return NOT_FOUND
        entry = table.entries[index]
        if entry.scope == scope and entry.length == end - start:
            at, word = start, int64(entry.first_word)
            while at < end and word_at(text, at, end) == table.words[word]:
                at += WORD_BYTES
                word += 1
            if at >= end:
                return index
        slot += 1


@routine(inline=True)
def _hash(text: bytes, start: int, end: int, scope: int) -> int:
    """A product is best mixed in its high half, so each step folds that half into the low one."""
    mixed = u64(scope) * _MULTIPLIER
    while start < end:
        mixed = (mixed ^ (mixed >> _HALF_WORD) ^ word_at(text, start, end)) * _MULTIPLIER
        start += WORD_BYTES
    return int64(((mixed ^ (mixed >> _HALF_WORD)) * _MULTIPLIER) >> _HALF_WORD)


@lean_kernel
def _hash_of(text: bytes, length: int, scope: int) -> int:
    """`_hash`, for Python to call."""
    return _hash(text, 0, length, scope)
