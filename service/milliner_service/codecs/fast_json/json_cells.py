"""Kernels that scan JSON straight into float32. An odd cell's span is empty for null."""

import numpy as np
from numpy import uint64 as u64

from milliner_models.jit.compiling import routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array
from milliner_service.codecs.fast_json.hash_table import BARE, NUMBER_BITS, look_up
from milliner_service.codecs.fast_json.tokens import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    number_at,
    skip_space,
    string_end,
    word_at,
)
from milliner_service.codecs.fast_json.traits import (
    GAVE_UP,
    HAD_GAPS,
    NUMBER,
    OPTIONAL,
    TOO_MANY_ROWS,
    note,
)

# The owners in the table of keys.
ROW_KEYS, BODY_KEYS = 0, 1

_NULL, _TRUE, _FALSE = (
    u64(int.from_bytes(word, "little")) for word in (b"null", b"true", b"false")
)
_LETTER_F, _LETTER_N = b"fn"


@lean_kernel
def scan_instances(
    text: bytes, given: Array, keys: Array, traits: Array, table: Array, values: Array, odd: Array
) -> tuple[int, int]:
    """Reads `{"instances": [...]}`. Gives the number of rows, or why not, and of odd cells.

    In `keys`, the number after the last column's marks a key that nearly spells no column. A value
    that is ignored has the column -1, and is odd if it has yet to be shown valid. `given` starts
    as zeros, and holds for each column one more than the last row that gave it.
    """
    at, opener, rows, count = skip_space(text, 0), OPEN_OBJECT, GAVE_UP, 0
    while text[u64(at)] == opener:
        at, key = _key(text, skip_space(text, at + 1), BODY_KEYS, keys)
        if at < 0 or count == len(odd) or (key >= 0 and (rows >= 0 or text[u64(at)] != OPEN_LIST)):
            return GAVE_UP, 0
        if key < 0:
            # Such as TensorFlow Serving's `signature_name`.
            start, at = at, string_end(text, at + 1) if text[u64(at)] == QUOTE else -1
            count = note(odd, count, 0, key, start, at + 1)
        else:
            at, rows = skip_space(text, at + 1), 0
            while rows or text[u64(at)] != CLOSE_LIST:
                if rows == len(values):
                    return TOO_MANY_ROWS, 0
                at, count = _row(text, at, traits, table, keys, values, odd, count, given, rows)
                rows += 1
                if at < 0 or text[u64(at)] != COMMA:
                    break
                at = skip_space(text, at + 1)
        if at < 0 or (key >= 0 and text[u64(at)] != CLOSE_LIST):
            return GAVE_UP, 0
        at, opener = skip_space(text, at + 1), COMMA
    whole = text[u64(at)] == CLOSE_OBJECT and skip_space(text, at + 1) == len(text)
    return rows if whole else GAVE_UP, count


@lean_kernel
def scan_list(
    text: bytes, quoted: bool, places: Array, traits: Array, table: Array, values: Array, odd: Array
) -> int:
    """Reads a tensor's `data`, flat or by row, into the columns at `places`. Counts the odd cells.

    `text` is valid JSON, and what is not null in it must be strings if `quoted`, or else not.
    """
    at, count = skip_space(text, 1), 0
    by_row = text[u64(at)] == OPEN_LIST
    for row in range(len(values) if text[0] == OPEN_LIST else 0):
        if by_row and text[u64(at)] != OPEN_LIST:
            return GAVE_UP
        at = skip_space(text, at + by_row)
        for number in range(len(places)):
            start, column, byte = at, places[number], text[u64(at)]
            at, value, settled = _value(text, at, column, traits, table)
            if at < 0 or count == len(odd) or ((byte == QUOTE) != quoted and byte != _LETTER_N):
                return GAVE_UP
            if not settled:
                count = note(odd, count, row, column, start, at)
            values[u64(row), u64(column)] = value
            at, row_ends = skip_space(text, at), number == len(places) - 1
            if by_row and row_ends:
                if text[u64(at)] != CLOSE_LIST:
                    return GAVE_UP
                at = skip_space(text, at + 1)
            if row_ends and row == len(values) - 1:
                return count if text[u64(at)] == CLOSE_LIST else GAVE_UP
            if text[u64(at)] != COMMA:
                return GAVE_UP
            at = skip_space(text, at + 1)
    return GAVE_UP


@routine(inline=True)
def _key(text: bytes, at: int, owner: int, keys: Array) -> tuple[int, int]:
    """Where a key's value starts, or -1; and the key's number, or -1 if it is surely another."""
    end = string_end(text, at + 1) if text[u64(at)] == QUOTE else -1
    if end < 0:
        return -1, -1
    found = look_up(text, at + 1, end, owner, keys)
    while found < 0 and at < end:
        if not 32 <= text[u64(at)] < 127 or text[u64(at)] == BACKSLASH:
            return -1, -1
        at += 1
    at = skip_space(text, end + 1)
    value_at = skip_space(text, at + 1) if text[u64(at)] == COLON else -1
    return value_at, found & NUMBER_BITS if found >= 0 else -1


@routine()
def _row(
    text: bytes,
    at: int,
    traits: Array,
    table: Array,
    keys: Array,
    values: Array,
    odd: Array,
    count: int,
    given: Array,
    row: int,
) -> tuple[int, int]:
    """What follows a row, or -1; and the new count of odd cells."""
    width, opener, filled, others = len(traits), text[u64(at)], 0, 0
    doubtful = False
    if opener != OPEN_LIST and opener != OPEN_OBJECT:
        return -1, 0
    at, closer = skip_space(text, at + 1), opener + 2
    while filled + others or text[u64(at)] != closer:
        column = filled
        if opener == OPEN_OBJECT:
            at, column = _key(text, at, ROW_KEYS, keys)
            doubtful |= column < 0
            column = -1 if column == width else column
        if at < 0 or column >= width or (column >= 0 and given[u64(column)] > row):
            return -1, 0
        start = at
        at, value, settled = _value(text, at, column, traits, table)
        if at < 0 or (not settled and count == len(odd)):
            return -1, 0
        if not settled:
            count = note(odd, count, row, column, start, at)
        if column >= 0:
            values[u64(row), u64(column)], given[u64(column)] = value, row + 1
            filled += 1
        else:
            others += 1
        at = skip_space(text, at)
        if text[u64(at)] != COMMA:
            break
        at = skip_space(text, at + 1)
    if text[u64(at)] != closer or (filled < width and (doubtful or opener == OPEN_LIST)):
        return -1, 0
    for column in range(width if filled < width else 0):
        if given[u64(column)] <= row:
            flags = int(traits[u64(column), 0])
            if not flags & OPTIONAL or count == len(odd):
                return -1, 0
            values[u64(row), u64(column)] = np.nan
            if not flags & HAD_GAPS:
                count = note(odd, count, row, column, at, at)
    return skip_space(text, at + 1), count


@routine(inline=True)
def _value(
    text: bytes, at: int, column: int, traits: Array, table: Array
) -> tuple[int, np.float32, bool]:
    """Where a single value ends, or -1; what an engine sees for it; and whether that is settled."""
    flags, byte = int(traits[u64(max(column, 0)), 0]), text[u64(at)]
    quoted = byte == QUOTE
    if quoted:
        end = string_end(text, at + 1)
    elif byte < OPEN_LIST:
        end, value = number_at(text, at, traits[u64(max(column, 0)), 1])
        if column < 0 or flags & NUMBER:
            return end, value, value == value
    elif word_at(text, at, at + 4) == _NULL:
        return at + 4, np.float32(np.nan), column < 0 or flags & HAD_GAPS != 0
    else:
        end = at + 4 + (byte == _LETTER_F)
        word = word_at(text, at, end)
        end = end if (word == _TRUE) | (word == _FALSE) else -1
    if end < 0:
        return -1, np.float32(np.nan), False
    if column < 0:
        return end + quoted, np.float32(np.nan), not quoted
    found = look_up(text, at + quoted, end, column, table)
    settled = (found >= 0) & (quoted | (found & BARE != 0))
    return end + quoted, np.float32(found & NUMBER_BITS), settled
