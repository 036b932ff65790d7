"""The kernel that scans `{"instances": [...]}`, whose rows are objects or lists."""

from collections.abc import Mapping

from milliner_models.inputs.rows import MAX_WARNINGS, ROW_KEYS
from milliner_models.jit.compiling import int64, routine
from milliner_models.jit.kernel import lean_kernel
from milliner_models.jit.pointers import Pinned, pointer
from milliner_models.spec.arrays import Array
from milliner_service.codecs.fast_json.cells import read_json_cell
from milliner_service.codecs.fast_json.decimals import NAN
from milliner_service.codecs.fast_json.hash_table import NOT_FOUND, HashTable, build_table, look_up
from milliner_service.codecs.fast_json.records import GAVE_UP, TOO_MANY_ROWS, Schema, defer
from milliner_service.codecs.fast_json.tokens import (
    BACKSLASH,
    CLOSE_LIST,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    NO_MATCH,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    SPACE,
    closing_quote,
    skip_space,
)
from milliner_service.codecs.fast_json.words import byte_at
from milliner_service.codecs.scanner import IGNORED

# The scopes in the table of keys.
_ROW_KEYS, _BODY_KEYS = 0, 1
# The code of a key that the table lacks. Unlike an IGNORED key, it may be a misspelt column.
_UNKNOWN = -2
_LAST_PRINTABLE = ord("~")


def key_table(places: Mapping[str, int]) -> Pinned[HashTable]:
    row_keys = [(_ROW_KEYS, key, place) for key, place in places.items()]
    return Pinned(build_table([(_BODY_KEYS, "instances", 0), *row_keys]))


@lean_kernel
def scan_instances(
    text: bytes, keys: HashTable, times_given: Array, schema: Schema, values: Array, deferred: Array
) -> tuple[int, int]:
    """Gives the number of rows, or GAVE_UP or TOO_MANY_ROWS, and the number of deferred cells.

    `times_given` has room for a count for each column and one more, which `_read_row` keeps.
    """
    for place in range(schema.width + 1):
        times_given[place] = 0
    n_rows, n_deferred, has_instances = 0, 0, False
    at = skip_space(text, 0)
    if byte_at(text, at) != OPEN_OBJECT:
        return GAVE_UP, 0
    while True:
        at, key = _read_key(text, skip_space(text, at + 1), keys, _BODY_KEYS)
        if at == NO_MATCH:
            return GAVE_UP, 0
        if key == _UNKNOWN:
            # A string may stand beside the instances, as TensorFlow Serving's `signature_name`
            # does. It is deferred so that Python checks its escapes.
            start = at
            at = closing_quote(text, at + 1) if byte_at(text, at) == QUOTE else NO_MATCH
            if at == NO_MATCH:
                return GAVE_UP, 0
            n_deferred = defer(deferred, n_deferred, 0, IGNORED, start, at + 1)
        else:
            if has_instances or byte_at(text, at) != OPEN_LIST:
                return GAVE_UP, 0
            has_instances = True
            at = skip_space(text, at + 1)
            has_more = byte_at(text, at) != CLOSE_LIST
            while has_more:
                if n_rows == len(values):
                    return TOO_MANY_ROWS, 0
                row_values = pointer(values) + n_rows * schema.width
                at, n_deferred = _read_row(
                    text,
                    at,
                    keys,
                    pointer(times_given),
                    schema,
                    n_rows,
                    row_values,
                    deferred,
                    n_deferred,
                )
                if at == NO_MATCH or n_deferred > len(deferred):
                    return GAVE_UP, 0
                n_rows += 1
                has_more = byte_at(text, at) == COMMA
                if has_more:
                    at = skip_space(text, at + 1)
            if byte_at(text, at) != CLOSE_LIST:
                return GAVE_UP, 0
        at = skip_space(text, at + 1)
        if byte_at(text, at) != COMMA:
            break
    is_closed = byte_at(text, at) == CLOSE_OBJECT and skip_space(text, at + 1) == len(text)
    if not is_closed or not has_instances or n_deferred > len(deferred):
        return GAVE_UP, 0
    return n_rows, n_deferred


@routine()
def _read_row(
    text: bytes,
    at: int,
    keys: HashTable,
    times_given: Array,
    schema: Schema,
    row: int,
    row_values: Array,
    deferred: Array,
    n_deferred: int,
) -> tuple[int, int]:
    """Gives the position of what follows the row, or NO_MATCH, and the new `n_deferred`.

    Every row adds one to each column's `times_given`. A count above `row` thus means that this row
    has given the column already, and nothing needs clearing between rows. The last count is of the
    rows that have spare keys and lack a column. As many are deferred as a reply has warnings.
    """
    is_object = byte_at(text, at) == OPEN_OBJECT
    if not is_object and byte_at(text, at) != OPEN_LIST:
        return NO_MATCH, 0
    closer = CLOSE_OBJECT if is_object else CLOSE_LIST
    start, n_given, has_spare_key, has_unknown_key = at, 0, False, False
    at = skip_space(text, at + 1)
    has_more = byte_at(text, at) != closer
    while has_more:
        place = n_given
        if is_object:
            at, place = _read_key(text, at, keys, _ROW_KEYS)
            if place == _UNKNOWN:
                place, has_unknown_key = IGNORED, True
            has_spare_key |= place == IGNORED
        if at == NO_MATCH or place == schema.width:
            return NO_MATCH, 0
        end, value, is_plain = read_json_cell(text, at, schema, place)
        if end == NO_MATCH:
            return NO_MATCH, 0
        if not is_plain:
            n_deferred = defer(deferred, n_deferred, row, place, at, end)
        if place != IGNORED:
            if times_given[place] > row:
                return NO_MATCH, 0
            times_given[place] = row + 1
            row_values[place] = value
            n_given += 1
        at = skip_space(text, end)
        has_more = byte_at(text, at) == COMMA
        if has_more:
            at = skip_space(text, at + 1)
    if byte_at(text, at) != closer:
        return NO_MATCH, 0

    if n_given < schema.width:
        # Only an object may leave columns out, and an unknown key may be a misspelling of one.
        if not is_object or has_unknown_key:
            return NO_MATCH, 0
        if has_spare_key and times_given[schema.width] < MAX_WARNINGS:
            times_given[schema.width] += 1
            n_deferred = defer(deferred, n_deferred, row, ROW_KEYS, start, at + 1)
        for place in range(schema.width):
            if times_given[place] == row:
                if not schema.columns[place].optional:
                    return NO_MATCH, 0
                times_given[place] = row + 1
                row_values[place] = NAN
                if not schema.columns[place].had_gaps:
                    # This gap earns a warning. An empty span stands for null.
                    n_deferred = defer(deferred, n_deferred, row, place, at, at)
    return skip_space(text, at + 1), n_deferred


@routine(inline=True)
def _read_key(text: bytes, at: int, keys: HashTable, scope: int) -> tuple[int, int]:
    """Reads `"key":`. Gives where its value starts, or NO_MATCH, and its code, or _UNKNOWN."""
    start = at + 1
    end = closing_quote(text, start) if byte_at(text, at) == QUOTE else NO_MATCH
    if end == NO_MATCH:
        return NO_MATCH, _UNKNOWN
    found = look_up(keys, scope, text, start, end)
    if found == NOT_FOUND:
        code = _UNKNOWN
        # Anything but plain ASCII may be invalid, or another way to write a key that is known.
        while start < end:
            byte = byte_at(text, start)
            if byte < SPACE or byte > _LAST_PRINTABLE or byte == BACKSLASH:
                return NO_MATCH, _UNKNOWN
            start += 1
    else:
        code = int64(keys.entries[found].code)
    at = skip_space(text, end + 1)
    if byte_at(text, at) != COLON:
        return NO_MATCH, _UNKNOWN
    return skip_space(text, at + 1), code
