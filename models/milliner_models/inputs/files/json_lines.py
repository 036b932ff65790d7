"""A JSON object on each line."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from milliner_models.columns.table import Habits, Table
from milliner_models.errors import InvalidInput
from milliner_models.inputs.frames.tables import records_table

_DECODER = msgspec.json.Decoder(dict[str, Any])


def json_chunks(blocks: Iterator[bytes]) -> Iterator[Table]:
    """Each chunk has the columns of those before it."""
    habits, first_line = Habits(explicit_rows=True), 1
    names: list[str] = []
    for block in blocks:
        lines = block.split(b"\n")
        numbers = [number for number, line in enumerate(lines, first_line) if line.strip()]
        table = records_table([_record(lines[n - first_line], n) for n in numbers], names)
        names, first_line = table.names, first_line + len(lines) - 1
        yield replace(table, habits=habits, lines=np.array(numbers, np.int64))


def _record(line: bytes, number: int) -> dict[str, Any]:
    try:
        try:
            return _DECODER.decode(line)
        except msgspec.DecodeError:
            # Python programs write NaN and Infinity, which strict JSON lacks.
            record = json.loads(line)
            msgspec.json.encode(record)  # refuses half a surrogate pair, which is not text
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InvalidInput(
            f"Line {number} is not a JSON object. JSON Lines has one whole object on each line.",
            code="unreadable_table",
        )
    return record
