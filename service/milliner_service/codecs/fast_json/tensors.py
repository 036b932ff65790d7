"""The kernels that scan one tensor of the Open Inference Protocol.

A tensor may hold only some of the columns. `places` has the place of each, and the rest of
`values` is left as it is. Each kernel gives the number of deferred cells, or GAVE_UP.
"""

import numpy as np

from milliner_models.jit.compiling import int64
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import pointer
from milliner_models.spec.arrays import Array
from milliner_service.codecs.fast_json.cells import read_json_cell, read_raw_number, read_raw_text
from milliner_service.codecs.fast_json.decimals import NAN
from milliner_service.codecs.fast_json.records import GAVE_UP, Schema, defer
from milliner_service.codecs.fast_json.tokens import (
    CLOSE_LIST,
    COMMA,
    NO_MATCH,
    OPEN_LIST,
    QUOTE,
    skip_space,
)
from milliner_service.codecs.fast_json.words import byte_at, word_at

_START_OF_NULL = ord("n")
_LENGTH_BYTES = 4


@lean_kernel
def scan_json_tensor(
    text: bytes, of_strings: bool, places: Array, schema: Schema, values: Array, deferred: Array
) -> int:
    """Reads a tensor's `data`, which is valid JSON: one flat list, or a list for each row.

    Apart from nulls, it must hold only strings if it is `of_strings`, and otherwise none.
    """
    if byte_at(text, 0) != OPEN_LIST:
        return GAVE_UP
    at, n_deferred = skip_space(text, 1), 0
    is_nested = byte_at(text, at) == OPEN_LIST
    for row in range(len(values)):
        if is_nested:
            if byte_at(text, at) != OPEN_LIST:
                return GAVE_UP
            at = skip_space(text, at + 1)
        row_values = pointer(values) + row * schema.width
        for field in range(len(places)):
            if field > 0:
                if byte_at(text, at) != COMMA:
                    return GAVE_UP
                at = skip_space(text, at + 1)
            place, first_byte = places[field], byte_at(text, at)
            if (first_byte == QUOTE) != of_strings and first_byte != _START_OF_NULL:
                return GAVE_UP
            end, value, is_plain = read_json_cell(text, at, schema, place)
            if end == NO_MATCH:
                return GAVE_UP
            if not is_plain:
                n_deferred = defer(deferred, n_deferred, row, place, at, end)
            row_values[place] = value
            at = skip_space(text, end)
        if is_nested:
            if byte_at(text, at) != CLOSE_LIST:
                return GAVE_UP
            at = skip_space(text, at + 1)
        expected = COMMA if row < len(values) - 1 else CLOSE_LIST
        if byte_at(text, at) != expected or n_deferred > len(deferred):
            return GAVE_UP
        at = skip_space(text, at + 1)
    # With no rows, nothing above has shown that the list is empty.
    return n_deferred if len(values) else GAVE_UP


@lean_kernel
def scan_binary_strings(
    text: bytes, size: int, places: Array, schema: Schema, values: Array, deferred: Array
) -> int:
    """Reads the first `size` bytes, in which each string follows its length as a uint32.

    | 03 00 00 00 | R e d | 00 00 00 00 | 02 00 00 00 | 1 2 |  holds "Red", "" and "12".
    """
    at, n_deferred = 0, 0
    for row in range(len(values)):
        row_values = pointer(values) + row * schema.width
        for field in range(len(places)):
            place, start = places[field], at + _LENGTH_BYTES
            end = start + int64(word_at(text, at, start))
            if end > size:
                return GAVE_UP
            number_end, value = read_raw_number(text, start, schema, place)
            if end != number_end or value != value:
                value, is_plain = read_raw_text(text, start, end, schema, place)
                if not is_plain:
                    n_deferred = defer(deferred, n_deferred, row, place, start, end)
            row_values[place] = value
            at = end
        if n_deferred > len(deferred):
            return GAVE_UP
    return n_deferred if at == size else GAVE_UP


@lean_kernel
def scan_matrix(
    matrix: Array, places: Array, schema: Schema, values: Array, deferred: Array
) -> int:
    """Reads a matrix of floats, and never gives up. A span here is of the flattened matrix.

    It writes the cells that it defers too, with NaN for infinity. So unless a column may refuse a
    number, nothing but warnings is lost if `deferred` has no room for them all.
    """
    n_deferred = 0
    for row in range(len(values)):
        row_values = pointer(values) + row * schema.width
        for field in range(len(places)):
            place = places[field]
            column = schema.columns[place]
            value = np.float32(matrix[row, field] - column.offset)
            if not ((value >= column.low) & (value <= column.high)):
                is_expected_gap = value != value and column.had_gaps
                if not is_expected_gap:
                    at = row * len(places) + field
                    n_deferred = defer(deferred, n_deferred, row, place, at, at + 1)
                if not abs(value) < np.inf:
                    value = NAN
            row_values[place] = value
    return n_deferred
