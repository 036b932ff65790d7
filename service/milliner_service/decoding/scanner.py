"""Scans `{"instances": [...]}` straight into float32, with no Python object for a value.

It settles only what is plain: numbers, categories spelled as in training, and expected gaps.
Other single values it lists as odd cells for `RowDecoder`. At anything else it gives up.
"""

import json
from collections.abc import Iterator

import numpy as np
from numba import types
from numpy import uint64 as u64

from milliner_models.arrays import Array
from milliner_models.jit import kernel
from milliner_models.schema import TableInput
from milliner_service.decoding.tokens import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    i64,
    look_up,
    number_at,
    skip_space,
    string_end,
    text_hash,
    word_at,
)

GAVE_UP, TOO_MANY_ROWS = -1, -2

_NUMBER, _HAD_GAPS, _OPTIONAL = 1, 2, 4
# In the table, a category's owner is its column's place. These own the rest.
_NAMES, _ENVELOPE = -1, -2
_NULL, _TRUE, _FALSE = (
    u64(int.from_bytes(word, "little")) for word in (b"null", b"true", b"false")
)
_TEXT = types.Bytes(types.uint8, 1, "C", readonly=True)


class Scanner:
    def __init__(self, table: TableInput) -> None:
        self._traits = np.array(
            [
                (
                    _NUMBER * (c.type == "number")
                    + _HAD_GAPS * c.had_gaps
                    + _OPTIONAL * c.optional,
                    c.offset,
                )
                for c in table.columns
            ],
            np.float64,
        )
        self._table = _lay_out(list(_spellings(table)))
        self._width = len(table.columns)
        self._least_row_bytes = 2 * max(1, sum(not column.optional for column in table.columns))
        # Called directly, which saves numba's look at the arguments' types.
        arrays = types.float64[:, ::1], types.int64[::1], types.float32[:, ::1], types.int64[:, ::1]
        self._scan = _scan.compile((_TEXT, *arrays))  # type: ignore[attr-defined]

    def scan(self, body: bytes, max_rows: int, odd: Array) -> tuple[int, Array, int]:
        """The number of rows or why there is none, their values, and how much of `odd` is filled.

        An odd cell is its row, its column (-1 for a value to ignore) and its span in `body`, which
        is empty for null.
        """
        room = len(body) // self._least_row_bytes
        values = np.empty((room if room < max_rows else max_rows, self._width), np.float32)
        rows, count = self._scan(body, self._traits, self._table, values, odd)
        return GAVE_UP if rows == TOO_MANY_ROWS and room < max_rows else rows, values[:rows], count


def _spellings(table: TableInput) -> Iterator[tuple[int, bytes, int]]:
    """Encoders write what is not ASCII either as it is or as escapes."""
    owned = [(_ENVELOPE, ["instances"]), (_NAMES, [column.name for column in table.columns])]
    for owner, texts in (*owned, *enumerate(column.categories for column in table.columns)):
        for value, text in enumerate(texts):
            for spelling in {json.dumps(text), json.dumps(text, ensure_ascii=False)}:
                yield owner, spelling[1:-1].encode(), value


def _lay_out(entries: list[tuple[int, bytes, int]]) -> Array:
    """The table that `look_up` reads."""
    size = 8 << len(entries).bit_length()
    table = [size - 1] + [0] * size
    for owner, text, value in entries:
        padded = text + bytes(8 - len(text) % 8)
        place = text_hash(padded, 0, len(text), owner)
        while table[1 + place % size]:
            place += 1
        table[1 + place % size] = len(table)
        table += [owner, len(text), value, *np.frombuffer(padded, "<i8").tolist()]
    return np.array(table, np.int64)


@kernel()
def _scan(text: bytes, traits: Array, table: Array, values: Array, odd: Array) -> tuple[int, int]:
    # For each column, one more than the last row that gave it.
    given = np.zeros(len(traits), np.int64)
    at, rows, count = _open(text, table), i64(0), i64(0)
    while at >= 0 and (rows or text[u64(at)] != CLOSE_LIST):
        if rows == len(values):
            return TOO_MANY_ROWS, 0
        at, count = _row(text, at, traits, table, values, odd, count, given, rows)
        rows += 1
        if at < 0 or text[u64(at)] != COMMA:
            break
        at = skip_space(text, at + 1)
    if at >= 0 and text[u64(at)] == CLOSE_LIST:
        at = skip_space(text, at + 1)
        if text[u64(at)] == CLOSE_OBJECT and skip_space(text, at + 1) == len(text):
            return rows, count
    return GAVE_UP, 0


@kernel(_nrt=False)
def _open(text: bytes, table: Array) -> int:
    """Where the first row starts, or -1."""
    at = skip_space(text, i64(0))
    if len(text) < 8 or text[u64(at)] != OPEN_OBJECT:
        return -1
    at, found = _key(text, skip_space(text, at + 1), i64(_ENVELOPE), table)
    return skip_space(text, at + 1) if at >= 0 and found == 0 and text[u64(at)] == OPEN_LIST else -1


@kernel(_nrt=False, forceinline=True)
def _key(text: bytes, at: int, owner: int, table: Array) -> tuple[int, int]:
    """Where a key's value starts, or -1; and the key's number, or -1 if it is surely another."""
    end = string_end(text, at + 1) if text[u64(at)] == QUOTE else -1
    if end < 0:
        return -1, -1
    found = look_up(text, at + 1, end, owner, table)
    while found < 0 and at < end:
        if not 32 <= text[u64(at)] < 127 or text[u64(at)] == BACKSLASH:
            return -1, -1
        at += 1
    at = skip_space(text, end + 1)
    return skip_space(text, at + 1) if text[u64(at)] == COLON else -1, found


@kernel(_nrt=False)
def _row(
    text: bytes,
    at: int,
    traits: Array,
    table: Array,
    values: Array,
    odd: Array,
    count: int,
    given: Array,
    row: int,
) -> tuple[int, int]:
    """What follows a row, or -1; and the new count of odd cells."""
    width, opener, filled, others = len(traits), text[u64(at)], 0, 0
    if opener != OPEN_LIST and opener != OPEN_OBJECT:
        return -1, 0
    at, closer = skip_space(text, at + 1), opener + 2
    while filled + others or text[u64(at)] != closer:
        column = filled
        if opener == OPEN_OBJECT:
            at, column = _key(text, at, i64(_NAMES), table)
        if at < 0 or column >= width or (column >= 0 and given[u64(column)] > row):
            return -1, 0
        start = at
        at, value, settled = _value(text, at, column, traits, table)
        if at < 0 or (not settled and count == len(odd)):
            return -1, 0
        if not settled:
            count = _note(odd, count, row, column, start, at)
        if column >= 0:
            values[u64(row), u64(column)], given[u64(column)] = value, row + 1
            filled += 1
        else:
            others += 1
        at = skip_space(text, at)
        if text[u64(at)] != COMMA:
            break
        at = skip_space(text, at + 1)
    if text[u64(at)] != closer or (filled < width and (others or opener == OPEN_LIST)):
        return -1, 0
    for column in range(width if filled < width else 0):
        if given[u64(column)] <= row:
            flags = i64(traits[u64(column), 0])
            if not flags & _OPTIONAL or count == len(odd):
                return -1, 0
            values[u64(row), u64(column)] = np.nan
            if not flags & _HAD_GAPS:
                count = _note(odd, count, row, column, at, at)
    return skip_space(text, at + 1), count


@kernel(_nrt=False, forceinline=True)
def _value(
    text: bytes, at: int, column: int, traits: Array, table: Array
) -> tuple[int, np.float32, bool]:
    """Where a single value ends, or -1; what an engine sees for it; and whether that is settled."""
    flags, byte = i64(traits[u64(max(column, 0)), 0]), text[u64(at)]
    if byte == QUOTE:
        end = string_end(text, at + 1)
        code = look_up(text, at + 1, end, column, table) if min(end, column) >= 0 else -1
        return end + (end >= 0), np.float32(code), code >= 0
    if byte < OPEN_LIST:
        end, value = number_at(text, at, traits[u64(max(column, 0)), 1])
        return end, value, value == value and (column < 0 or flags & _NUMBER != 0)
    word = word_at(text, at, at + 4)
    if word == _NULL:
        return at + 4, np.float32(np.nan), column < 0 or flags & _HAD_GAPS != 0
    end = at + 4 if word == _TRUE else at + 5 if word_at(text, at, at + 5) == _FALSE else -1
    return end, np.float32(np.nan), column < 0


@kernel(_nrt=False, forceinline=True)
def _note(odd: Array, count: int, row: int, column: int, start: int, end: int) -> int:
    odd[u64(count), 0], odd[u64(count), 1] = row, column
    odd[u64(count), 2], odd[u64(count), 3] = start, end
    return count + 1
