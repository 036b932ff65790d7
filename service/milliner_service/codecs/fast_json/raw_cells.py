"""Kernels that scan CSV and binary tensors straight into float32."""

import numpy as np
from numpy import uint64 as u64

from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array
from milliner_service.codecs.fast_json.hash_table import ESCAPED, NUMBER_BITS, look_up
from milliner_service.codecs.fast_json.tokens import COMMA, QUOTE, number_at, word_at
from milliner_service.codecs.fast_json.traits import GAVE_UP, HAD_GAPS, NUMBER, note

_RETURN, _NEW_LINE = b"\r\n"


@lean_kernel
def scan_csv(
    text: bytes, at: int, places: Array, traits: Array, table: Array, values: Array, odd: Array
) -> tuple[int, int]:
    """Reads the lines from `at` on. Gives the number of rows, or GAVE_UP, and of odd cells.

    `places` has each cell's column, or -1. Quotation marks may only surround a cell that needs
    none, and a line with fewer than two values may be a note or spacing, so both are given up.
    """
    row, count = 0, 0
    while at < len(text):
        filled = 0
        for number in range(len(places)):
            column, quoted = places[number], text[u64(at)] == QUOTE
            start = at + quoted
            end, value = _number(text, start, column, traits)
            number_end = end = max(start, end)
            while text[u64(end)] >= 32 and text[u64(end)] != COMMA and text[u64(end)] != QUOTE:
                end += 1
            if row == len(values) or count == len(odd) or quoted != (text[u64(end)] == QUOTE):
                return GAVE_UP, 0
            if column >= 0:
                if end != number_end or value != value:
                    value, settled = _text(text, start, end, column, traits, table)
                    count = count if settled else note(odd, count, row, column, start, end)
                values[u64(row), u64(column)] = value
            at, filled = end + quoted, filled + (end > start and text[u64(start)] != 32)
            if number < len(places) - 1:
                if text[u64(at)] != COMMA:
                    return GAVE_UP, 0
                at += 1
        at += text[u64(at)] == _RETURN
        if filled < 2 or (at < len(text) and text[u64(at)] != _NEW_LINE):
            return GAVE_UP, 0
        at, row = at + 1, row + 1
    return row, count


@lean_kernel
def scan_strings(
    text: bytes, size: int, places: Array, traits: Array, table: Array, values: Array, odd: Array
) -> int:
    """Reads `size` bytes of strings, each after its length, into the columns at `places`."""
    end, count = 0, 0
    for row in range(len(values)):
        for number in range(len(places)):
            column, start = places[number], end + 4
            end = start + int64(word_at(text, end, start))
            if end > size or count == len(odd):
                return GAVE_UP
            number_end, value = _number(text, start, column, traits)
            if end != number_end or value != value:
                value, settled = _text(text, start, end, column, traits, table)
                count = count if settled else note(odd, count, row, column, start, end)
            values[u64(row), u64(column)] = value
    return count if end == size else GAVE_UP


@lean_kernel
def scan_numbers(matrix: Array, places: Array, traits: Array, values: Array, odd: Array) -> int:
    """Reads a matrix into the columns at `places`. Its odd cells are only gaps that earn a
    warning, so those that `odd` has no room for are passed over. Each starts at its flat index.
    """
    count = 0
    for row in range(len(values)):
        for number in range(len(places)):
            column = u64(places[number])
            value = np.float32(matrix[row, number] - traits[column, 1])
            if not abs(value) < np.inf:
                if count < len(odd) and (value == value or not int(traits[column, 0]) & HAD_GAPS):
                    at = row * len(places) + number
                    count = note(odd, count, row, places[number], at, at)
                value = np.float32(np.nan)
            values[row, column] = value
    return count


@routine(inline=True)
def _number(text: bytes, at: int, column: int, traits: Array) -> tuple[int, np.float32]:
    if column >= 0 and int(traits[u64(column), 0]) & NUMBER:
        return number_at(text, at, traits[u64(column), 1])
    return -1, np.float32(np.nan)


@routine(inline=True)
def _text(
    text: bytes, start: int, end: int, column: int, traits: Array, table: Array
) -> tuple[np.float32, bool]:
    """What an engine sees for a cell that is no plain number, and whether that is settled."""
    found = look_up(text, start, end, column, table)
    if found >= 0 and not found & ESCAPED:
        return np.float32(found & NUMBER_BITS), True
    return np.float32(np.nan), start == end and int(traits[u64(column), 0]) & HAD_GAPS != 0
