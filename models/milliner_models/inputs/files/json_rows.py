"""JSON Lines, a JSON array, or objects one after another -> chunks of rows."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from milliner_models.columns.table import Habits, Table, Wanted
from milliner_models.errors import InvalidInput
from milliner_models.inputs import limits
from milliner_models.inputs.files import text
from milliner_models.inputs.files.json_document import as_records, header_of, rows_in
from milliner_models.inputs.frames.tables import records_table
from milliner_models.spec.arrays import Array
from milliner_models.spec.strings import well_formed
from milliner_models.system.garbage_collection import collector_paused

STARTS_AS_JSON = re.compile(rb'((//|#|```).*\n){0,20}\s*(\{\s*["}]|\[\s*(\{\s*["}]|\[|\]\s*\Z))')
_TWO_LINES = re.compile(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*[^\s,}\]]")
_BETWEEN_VALUES = re.compile(r"[\s,\x1a]*")
_BETWEEN_OBJECTS = re.compile(r"\}\s*,\s*\{")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NEAR_CHARACTERS = 1 << 14
_RECORD = msgspec.json.Decoder(dict[str, Any])
# Unlike msgspec, it says where a value ends, and reads the NaN that Python programs write.
_LENIENT = json.JSONDecoder()


def json_chunks(
    first: bytes, rest: Iterator[bytes], wanted: Wanted, habits: Habits
) -> Iterator[Table]:
    """Each chunk has the columns of those before it."""
    habits.explicit_rows, blocks = True, chain([first], rest)
    names: list[str] = []
    if _TWO_LINES.match(first):
        batches = _lines(text.whole_lines(blocks))
    else:
        batches = ((records, None) for records in _records(blocks, first, wanted))
    while True:
        # The records are gone again before the collector would look them over.
        with collector_paused():
            if (batch := next(batches, None)) is None:
                return
            table, lines = records_table(batch[0], names), batch[1]
            batch[0].clear()
        names = table.names
        yield replace(table, habits=habits, lines=lines)


def _lines(blocks: Iterator[bytes]) -> Iterator[tuple[list[Any], Array | None]]:
    first_line = 1
    for block in blocks:
        lines = block.splitlines()
        try:
            records, numbers = list(map(_RECORD.decode, lines)), np.arange(len(lines))
        except (ValueError, RecursionError):
            numbers = np.flatnonzero([bool(line.strip()) for line in lines])
            records = [_record(lines[at], first_line + at) for at in numbers.tolist()]
        yield records, first_line + numbers
        first_line += len(lines)


def _record(line: bytes, number: int) -> dict[str, Any]:
    try:
        return _RECORD.decode(line)
    except (ValueError, RecursionError):
        try:
            record, end = _value(content := line.decode().strip(), 0)
        except ValueError:
            record = None
    if not isinstance(record, dict) or end < len(content):
        raise InvalidInput(
            f"Line {number} is not a JSON object. JSON Lines has one whole object on each line.",
            code="unreadable_table",
        )
    return record


def _value(content: str, start: int) -> tuple[Any, int]:
    try:
        value, end = _LENIENT.raw_decode(content, start)
        if _SURROGATE.search(content, start, end):
            value = json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
    except json.JSONDecodeError:
        raise
    except (ValueError, RecursionError) as error:
        raise json.JSONDecodeError(str(error)[:100], content, start) from error
    return value, end


def _records(
    blocks: Iterator[bytes], first: bytes, wanted: Wanted
) -> Iterator[list[dict[str, Any]]]:
    """Of a file that is not JSON Lines. A lone object may hold the whole table."""
    is_array = first.lstrip().startswith(b"[")
    batches = _values(blocks, is_array)
    values = next(batches)
    if not is_array and len(values) == 1:
        more = next(batches, [])
        values = values + more if more else rows_in(values[0], wanted)
    header = header_of(values, wanted.names)
    yield as_records(values[1:] if header else values, header)
    yield from (as_records(values, header) for values in batches)


def _values(blocks: Iterator[bytes], is_array: bool) -> Iterator[list[Any]]:
    """An array's elements or a file's objects, a block at a time. Only the last may be empty."""
    content, line, depth, has_ended = "", 1, 0, False
    limit = limits.ROW_BYTES if is_array else limits.JSON_OBJECT_BYTES
    while not has_ended:
        # A value that is cut short is parsed again, so the text is doubled each time.
        pieces, size = [content], 0
        while size <= len(content) and not (has_ended := (block := next(blocks, None)) is None):
            pieces.append(block.decode())
            size += len(pieces[-1])
        content, values, start = "".join(pieces), list[Any](), 0
        try:
            while (start := next(_BETWEEN_VALUES.finditer(content, start)).end()) < len(content):
                if is_array and content[start] == "[]"[depth]:
                    depth, start = 1 - depth, start + 1
                    continue
                if depth and not values and (many := _leading_objects(content, start)):
                    values, start = many
                    continue
                value, start = _value(content, start)
                values.append(value)
            if has_ended and depth:
                raise json.JSONDecodeError("The array is never closed", content, start)
        except json.JSONDecodeError as error:
            is_cut = error.msg.startswith("Unterminated") or len(content) - error.pos < 20
            if has_ended or not is_cut:
                raise InvalidInput(
                    f"Line {line + error.lineno - 1} is not a JSON object or a part of one: "
                    f"{error.msg.removesuffix(' starting at').removesuffix(' at')}.",
                    code="unreadable_table",
                ) from error
        line, content = line + content.count("\n", 0, start), content[start:]
        limits.check(len(content), limit, "bytes in one JSON value")
        if values or has_ended:
            yield values


def _leading_objects(content: str, start: int) -> tuple[list[Any], int] | None:
    """Nearly all of an array's elements in one call, which is quicker, and where they end."""
    if not (seam := _BETWEEN_OBJECTS.search(content, max(start, len(content) - _NEAR_CHARACTERS))):
        return None
    end = seam.start() + 1
    try:
        return msgspec.json.decode(f"[{content[start:end]}]"), end
    except (ValueError, RecursionError):  # also if the seam lies within an element
        return None
