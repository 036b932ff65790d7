"""The kernel that scans the lines of a CSV body."""

from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import pointer
from milliner_models.spec.arrays import Array
from milliner_service.codecs.fast_json.cells import read_raw_number, read_raw_text
from milliner_service.codecs.fast_json.decimals import NAN
from milliner_service.codecs.fast_json.records import GAVE_UP, Schema, defer
from milliner_service.codecs.fast_json.tokens import COMMA, NEW_LINE, NO_MATCH, QUOTE, RETURN, SPACE
from milliner_service.codecs.fast_json.words import byte_at
from milliner_service.codecs.scanner import IGNORED

# A line with fewer values may be a note or spacing, which the table reader would pass over.
_MIN_FILLED_CELLS = 2


@lean_kernel
def scan_csv(
    text: bytes, at: int, places: Array, schema: Schema, values: Array, deferred: Array
) -> tuple[int, int]:
    """Reads the lines from `at` on. Gives the number of rows, or GAVE_UP, and of deferred cells.

    `places` has the place of each field of a line, or IGNORED. Quotation marks may only surround a
    cell that needs none.
    """
    row, n_deferred = 0, 0
    while at < len(text):
        if row == len(values):
            return GAVE_UP, 0
        row_values, n_filled = pointer(values) + row * schema.width, 0
        for field in range(len(places)):
            if field > 0:
                if byte_at(text, at) != COMMA:
                    return GAVE_UP, 0
                at += 1
            place, is_quoted = places[field], byte_at(text, at) == QUOTE
            start = at + 1 if is_quoted else at

            # The number is read first, so that the search for the cell's end can skip its bytes.
            number_end, value = NO_MATCH, NAN
            if place != IGNORED:
                number_end, value = read_raw_number(text, start, schema, place)
            end = max(start, number_end)
            byte = byte_at(text, end)
            while byte >= SPACE and byte != COMMA and byte != QUOTE:
                end += 1
                byte = byte_at(text, end)
            if is_quoted != (byte == QUOTE):
                return GAVE_UP, 0
            at = end + 1 if is_quoted else end

            if end > start and byte_at(text, start) != SPACE:
                n_filled += 1
            if place != IGNORED:
                if end != number_end or value != value:
                    value, is_plain = read_raw_text(text, start, end, schema, place)
                    if not is_plain:
                        n_deferred = defer(deferred, n_deferred, row, place, start, end)
                row_values[place] = value

        if byte_at(text, at) == RETURN:
            at += 1
        line_ends = at == len(text) or byte_at(text, at) == NEW_LINE
        if not line_ends or n_filled < _MIN_FILLED_CELLS or n_deferred > len(deferred):
            return GAVE_UP, 0
        at += 1
        row += 1
    return row, n_deferred
