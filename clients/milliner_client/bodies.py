"""Examples -> request bodies that fit the server's limits."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import orjson
from msgspec import Struct

from milliner_models.errors import InvalidInput
from milliner_models.inputs import file_content, is_array, is_file, is_frame


class Limits(Struct, frozen=True):
    body_bytes: int
    rows: int


class Body(NamedTuple):
    first_row: int
    content: bytes
    content_type: str = "application/json"


def file_bodies(files: list[Any]) -> Iterator[Body]:
    """A request for each file, raw, which is a quarter smaller than base64."""
    for row, file in enumerate(files):
        yield Body(row, file_content(file), "application/octet-stream")


def are_files(examples: Any) -> bool:
    return isinstance(examples, list) and bool(examples) and all(map(is_file, examples))


def row_bodies(examples: Any, limits: Limits) -> Iterator[Body]:
    """Consecutive pieces. A single row over the limit is sent for the server to refuse."""
    start, count = 0, limits.rows
    while True:
        content = encode_rows(getattr(examples, "iloc", examples)[start : start + count])
        if len(content) > limits.body_bytes and count > 1:
            count = min(count, len(examples) - start)
            count = max(1, int(0.9 * count * limits.body_bytes / len(content)))
            continue
        yield Body(start, content)
        start += count
        if start >= len(examples):
            return


def encode_rows(rows: Any) -> bytes:
    if hasattr(rows, "write_json"):
        return b'{"instances":%b}' % rows.write_json().encode()
    if is_frame(rows):
        names = [str(name) for name in rows.columns]
        if len(set(names)) < len(names):
            raise InvalidInput("The data frame has two columns of one name.")
        columns = [column.tolist() for _, column in rows.items()]
        rows = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    try:
        return orjson.dumps({"instances": rows}, _plain, orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError as error:
        raise InvalidInput(f"The rows cannot be sent as JSON: {error}.") from error


def _plain(value: Any) -> object:
    """For what orjson does not know: pandas' gaps and times, named tuples, strided arrays."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, tuple | Mapping):
        return list(value) if isinstance(value, tuple) else dict(value)
    if is_array(value):
        return value.tolist()
    return value.isoformat() if hasattr(value, "isoformat") else float(value)
