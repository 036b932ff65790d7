"""A hash table from the bytes of a name or a category to its number, for kernels to search."""

import json
import re
from collections.abc import Iterable, Iterator

import numpy as np
from numpy import uint64 as u64

from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array
from milliner_service.codecs.fast_json.tokens import word_at

# Beside its number, an entry says whether only a JSON string spells it so, and whether JSON may
# also give it without quotation marks.
ESCAPED, BARE = 1 << 32, 1 << 33
NUMBER_BITS = ESCAPED - 1

_BARE_TEXT = re.compile(r"true|false|0|-?[1-9][0-9]*")
_MIXER = u64(0x9E3779B97F4A7C15)


def lay_out(texts: Iterable[tuple[int, str, int]]) -> Array:
    """The table that `look_up` reads, from each text's owner, the text and its number."""
    entries = [(owner, *spelt) for owner, text, number in texts for spelt in _spelt(text, number)]
    size = 8 << len(entries).bit_length()
    table = [size - 1] + [0] * size
    for owner, text, value in entries:
        padded = text + bytes(8 - len(text) % 8)
        place = _hash_of(padded, len(text), owner)
        while table[1 + place % size]:
            place += 1
        table[1 + place % size] = len(table)
        table += [owner, len(text), value, *np.frombuffer(padded, "<i8").tolist()]
    return np.array(table, np.int64)


def _spelt(text: str, number: int) -> Iterator[tuple[bytes, int]]:
    """Encoders write what is not ASCII either as it is or as escapes."""
    number |= BARE * bool(_BARE_TEXT.fullmatch(text))
    for spelling in {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}:
        yield spelling.encode(), number | ESCAPED * (spelling != text)


@routine(inline=True)
def _hash(text: bytes, start: int, end: int, owner: int) -> int:
    mixed = u64(owner) * _MIXER
    while start < end:
        mixed = (mixed ^ (mixed >> u64(32)) ^ word_at(text, start, end)) * _MIXER
        start += 8
    return int64(((mixed ^ (mixed >> u64(32))) * _MIXER) >> u64(32))


@lean_kernel
def _hash_of(text: bytes, end: int, owner: int) -> int:
    return _hash(text, 0, end, owner)


@routine(inline=True)
def look_up(text: bytes, start: int, end: int, owner: int, table: Array) -> int:
    """The value that `table` has for this owner and these bytes, or -1.

    `table` is a mask, that many places and one more, and the entries to which the places point:
    each an owner, a length, a value and the bytes.
    """
    place = _hash(text, start, end, owner)
    while True:
        entry = table[u64(1 + (place & table[0]))]
        if entry == 0:
            return -1
        if table[u64(entry)] == owner and table[u64(entry + 1)] == end - start:
            at, held = start, entry + 3
            while at < end and word_at(text, at, end) == u64(table[u64(held)]):
                at, held = at + 8, held + 1
            if at >= end:
                return table[u64(entry + 2)]  # type: ignore[no-any-return]
        place += 1
