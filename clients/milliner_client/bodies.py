"""Examples -> request bodies that fit the server's limits."""

import contextlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import orjson
from msgspec import Struct, msgpack
from urllib3 import encode_multipart_formdata

from milliner_models.columns.cells import is_array, plain_cell
from milliner_models.errors import InvalidInput
from milliner_models.inputs.forms import file_content, is_file
from milliner_models.inputs.frames.adapter import as_frame
from milliner_models.spec.headers import JSON_LENGTH
from milliner_models.spec.hints import Hints
from milliner_models.spec.schema import AnyInput, TableInput, Tensors

# Every server's limit for one request.
MOST_FILES = 64
FILE = "application/octet-stream"
_PACKED_INFINITY = re.compile(rb"\xcb[\x7f\xff]\xf0\0{6}")


class Limits(Struct, frozen=True):
    body_bytes: int
    rows: int


class Body(NamedTuple):
    content: bytes
    content_type: str = "application/json"
    # For a request by the Open Inference Protocol, the length of the JSON that starts it.
    json_length: int | None = None

    def headers(self) -> dict[str, str]:
        length = {JSON_LENGTH: str(self.json_length)} if self.json_length else {}
        return {"Content-Type": self.content_type, **length}


def are_files(examples: Any) -> bool:
    return isinstance(examples, list) and bool(examples) and all(map(is_file, examples))


def are_texts(examples: Any, source: AnyInput) -> bool:
    """Whether what could be paths is the model's input itself, and so must never be opened."""
    takes_texts = isinstance(source, Tensors) or (
        isinstance(source, TableInput) and source.is_one_text
    )
    return takes_texts and any(isinstance(example, str) for example in examples)


def pieces(
    examples: Any, limits: Limits, encode: Callable[[Any], Body]
) -> Iterator[tuple[int, Body]]:
    """Each with its first row. A single row over the limit is sent for the server to refuse."""
    start, count = 0, min(limits.rows, len(examples))
    while True:
        whole = count == len(examples)
        rows = examples if whole else _slice(examples, start, start + count)
        body = encode(rows)
        if len(body.content) > limits.body_bytes and count > 1:
            count = min(count, len(examples) - start)
            count = max(1, int(0.9 * count * limits.body_bytes / len(body.content)))
            continue
        yield start, body
        start += count
        if start >= len(examples):
            return


def _slice(examples: Any, start: int, stop: int) -> Any:
    return frame.slice(start, stop) if (frame := as_frame(examples)) else examples[start:stop]


def form_body(recording: bytes, fields: Mapping[str, str]) -> Body:
    return Body(*encode_multipart_formdata({**fields, "file": ("recording", recording)}))


def hint_fields(hints: Hints) -> dict[str, str]:
    fields = {"terms": ",".join(hints.terms), "prompt": hints.prompt}
    return {name: text for name, text in fields.items() if text}


def file_body(file: Any) -> Body:
    """Raw, which is a quarter smaller than base64."""
    return Body(file_content(file), FILE)


def json_body(rows: Any) -> Body:
    """Infinity goes as text. JSON's writers make it null, a gap, which LightGBM tells from it."""
    if frame := as_frame(rows):
        written = frame.json_rows()
        if written and not (b"null" in written and any(map(_has_infinite_cell, frame.native))):
            return Body(b'{"instances":%b}' % written)
        rows = _records([str(name) for name in frame.names], frame.rows())
    content = as_json({"instances": rows})
    if b"null" in content and _may_hold_infinity(rows):
        content = as_json({"instances": _with_infinity_as_text(rows)})
    return Body(content)


def _has_infinite_cell(column: Any) -> bool:
    """Of a Polars frame, which is the one kind that writes its own JSON."""
    return bool(column.dtype.is_float() and column.is_infinite().any())


def _may_hold_infinity(rows: Any) -> bool:
    """MessagePack keeps a float's bits, and is written far sooner than Python visits each cell."""
    try:
        return bool(_PACKED_INFINITY.search(msgpack.encode(rows, enc_hook=_plain)))
    except (TypeError, ValueError, OverflowError):
        return True


def _with_infinity_as_text(value: Any) -> Any:
    if is_array(value) and value.ndim:
        return list(map(_with_infinity_as_text, value))
    if isinstance(value, Mapping):
        return {key: _with_infinity_as_text(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_infinity_as_text, value))
    return str(float(value)) if isinstance(value, Real) and abs(value) == math.inf else value


def rows_of(columns: Mapping[Any, Any]) -> list[dict[str, Any]]:
    if len(set(map(len, columns.values()))) > 1:
        raise InvalidInput("The columns are not all of one length.")
    return _records([str(name) for name in columns], zip(*columns.values(), strict=True))


def as_json(content: object) -> bytes:
    try:
        return orjson.dumps(content, _plain, orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError as error:
        if "surrogates" in str(error):
            # The standard library escapes half a pair, which the server then replaces.
            with contextlib.suppress(TypeError, ValueError):
                return json.dumps(content, default=_plain).encode()
        raise InvalidInput(f"The rows cannot be sent as JSON: {error}.") from error


def _records(names: list[str], rows: Any) -> list[dict[str, Any]]:
    if len(set(names)) < len(names):
        raise InvalidInput("The table has two columns of one name.")
    return [dict(zip(names, row, strict=True)) for row in rows]


def _plain(value: Any) -> object:
    """For what orjson does not know: pandas' gaps and times, named tuples, strided arrays."""
    if isinstance(value, tuple | Mapping):
        return list(value) if isinstance(value, tuple) else dict(value)
    if is_array(value) and value.ndim:
        return value.tolist()
    plain = plain_cell(value)
    return float(value) if plain is value else plain
