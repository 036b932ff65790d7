"""Reading one cell. These routines decide which cells are plain."""

import numpy as np
from numpy import uint64 as u64

from milliner_models.jit.compiling import routine
from milliner_service.codecs.fast_json.decimals import NAN, NINE, read_number
from milliner_service.codecs.fast_json.hash_table import NOT_FOUND, look_up
from milliner_service.codecs.fast_json.records import Schema
from milliner_service.codecs.fast_json.tokens import NO_MATCH, QUOTE, closing_quote
from milliner_service.codecs.fast_json.words import byte_at, word_at
from milliner_service.codecs.scanner import IGNORED

_NULL, _TRUE, _FALSE = (
    u64(int.from_bytes(word, "little")) for word in (b"null", b"true", b"false")
)
_NULL_BYTES, _TRUE_BYTES, _FALSE_BYTES = map(len, (b"null", b"true", b"false"))


@routine(inline=True)
def read_json_cell(
    text: bytes, at: int, schema: Schema, place: int
) -> tuple[int, np.float32, bool]:
    """Where a single JSON value ends, or NO_MATCH; what an engine sees; and whether it is plain.

    An IGNORED value is plain if it is surely valid JSON. A string's escapes are not checked here.
    """
    offset, takes_numbers, had_gaps = 0.0, True, True
    low, high = np.float32(-np.inf), np.float32(np.inf)
    if place != IGNORED:
        column = schema.columns[place]
        offset, takes_numbers, had_gaps = column.offset, column.takes_numbers, column.had_gaps
        low, high = column.low, column.high

    first_byte = byte_at(text, at)
    is_string = first_byte == QUOTE
    if is_string:
        at += 1
        end = closing_quote(text, at)
    elif first_byte <= NINE:  # The minus sign sorts below the digits, and letters above them.
        end, value = read_number(text, at, offset)
        if takes_numbers:
            return end, value, (value >= low) & (value <= high)
    elif word_at(text, at, at + _NULL_BYTES) == _NULL:
        return at + _NULL_BYTES, NAN, had_gaps
    elif word_at(text, at, at + _TRUE_BYTES) == _TRUE:
        end = at + _TRUE_BYTES
    elif word_at(text, at, at + _FALSE_BYTES) == _FALSE:
        end = at + _FALSE_BYTES
    else:
        end = NO_MATCH
    if end == NO_MATCH:
        return NO_MATCH, NAN, False

    after = end + 1 if is_string else end
    if place == IGNORED:
        return after, NAN, not is_string
    found = look_up(schema.exact_texts, place, text, at, end)
    if found == NOT_FOUND:
        return after, NAN, False
    entry = schema.exact_texts.entries[found]
    return after, np.float32(entry.code), is_string or entry.is_literal


@routine(inline=True)
def read_raw_number(text: bytes, at: int, schema: Schema, place: int) -> tuple[int, np.float32]:
    """Where a number in a text ends, or NO_MATCH; and its value, or NaN unless it is plain."""
    column = schema.columns[place]
    if not column.takes_plain_texts:
        return NO_MATCH, NAN
    end, value = read_number(text, at, column.offset)
    return end, value if (value >= column.low) & (value <= column.high) else NAN


@routine(inline=True)
def read_raw_text(
    text: bytes, start: int, end: int, schema: Schema, place: int
) -> tuple[np.float32, bool]:
    """What an engine sees for a text that has no escapes, and whether it is plain.

    The caller has already tried it as a number.
    """
    found = look_up(schema.exact_texts, place, text, start, end)
    if found != NOT_FOUND:
        entry = schema.exact_texts.entries[found]
        return np.float32(entry.code), not entry.is_escaped
    return NAN, start == end and schema.columns[place].had_gaps
