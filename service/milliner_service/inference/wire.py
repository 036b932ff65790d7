"""Request bodies -> named arrays, and named arrays -> reply bodies."""

import contextlib
import math
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import orjson
from msgspec import Meta, Struct

from milliner_models.arrays import Array
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.tensors import DATATYPES, DTYPES, as_tensor, bad_tensor
from milliner_service.decoding.instances import parse_json
from milliner_service.messages import Reply
from milliner_service.settings import MAX_VALUES

HEADER = "inference-header-content-length"

# Up to this size a parser cannot hold up other threads for long, or be sent too many values.
_SMALL_JSON = 256 * 1024

_Count = Annotated[int, Meta(ge=0, lt=2**31)]


class _Parameters(Struct, frozen=True):
    binary_data_size: _Count | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False
    classification: int = 0


class _Input(Struct):
    name: str
    shape: Annotated[list[_Count], Meta(max_length=16)]
    datatype: str
    parameters: _Parameters | None = None
    data: Any = None


class _Output(Struct):
    name: str
    parameters: _Parameters | None = None


class _Head(Struct):
    inputs: list[_Input]
    id: str | None = None
    parameters: _Parameters | None = None
    outputs: list[_Output] | None = None


class Wanted(NamedTuple):
    """What the caller asked for: `outputs` says for each name whether it goes as binary."""

    id: str | None
    outputs: dict[str, bool]
    binary: bool


def decode(
    body: bytes, header: bytes | None, most_strings: int = MAX_VALUES
) -> tuple[dict[str, Array], Wanted]:
    """`header` is the length of the JSON that starts the body, if binary tensors follow it."""
    length = json_length(body, header)
    head, rest = _head(body[:length]), memoryview(body)[length:]
    tensors: dict[str, Array] = {}
    allowance = most_strings
    for given in head.inputs:
        if given.name in tensors:
            raise bad_tensor(given.name, "is given twice")
        if given.datatype not in DTYPES:
            raise bad_tensor(given.name, f"has a datatype other than {', '.join(DTYPES)}")
        if given.datatype == "BYTES" and (allowance := allowance - math.prod(given.shape)) < 0:
            raise TooLarge(f"The request has more than the limit of {most_strings:,} strings.")
        size = given.parameters.binary_data_size if given.parameters else None
        if size is None:
            flat = as_tensor(_data(given), given.datatype, given.name)
        elif size > len(rest):
            raise bad_tensor(given.name, f"has {size:,} bytes, but only {len(rest):,} are left")
        else:
            flat, rest = _from_bytes(given, rest[:size]), rest[size:]
        try:
            tensors[given.name] = flat.reshape(given.shape)
        except ValueError:
            raise bad_tensor(given.name, f"has {flat.size:,} values for {given.shape}") from None
    if rest:
        raise InvalidInput(f"{len(rest):,} bytes belong to no tensor.", code="invalid_body")
    return tensors, _wanted(head)


def json_length(body: bytes, header: bytes | None) -> int:
    if header is None:
        return len(body)
    if not (header.isdigit() and len(header) < 12 and 0 < int(header) <= len(body)):
        message = (
            f"Inference-Header-Content-Length must be from 1 to the body's {len(body):,} bytes."
        )
        raise InvalidInput(message, code="invalid_body")
    return int(header)


def encode(
    about: dict[str, Any],
    results: Mapping[str, Array],
    wanted: Wanted,
    parameters: Mapping[str, dict[str, str]],
) -> Reply:
    """`parameters` are those of each output that has any."""
    outputs: list[dict[str, Any]] = []
    buffers = []
    for name, binary in (wanted.outputs or dict.fromkeys(results, wanted.binary)).items():
        if (array := results.get(name)) is None:
            raise bad_tensor(name, f"is not one of the outputs: {', '.join(results)}")
        entry: dict[str, Any] = {
            "name": name,
            "datatype": DATATYPES[array.dtype],
            "shape": array.shape,
        }
        extra: dict[str, Any] = {**parameters.get(name, {})}
        if binary:
            buffers.append(_to_bytes(array))
            extra["binary_data_size"] = len(buffers[-1])
        else:
            entry["data"] = array.ravel().tolist() if array.dtype == object else array.ravel()
        outputs.append(entry | {"parameters": extra} if extra else entry)
    identity = {} if wanted.id is None else {"id": wanted.id}
    head = orjson.dumps(about | identity | {"outputs": outputs}, None, orjson.OPT_SERIALIZE_NUMPY)
    if not buffers:
        return Reply(head)
    headers = [(HEADER, str(len(head)))]
    return Reply(b"".join([head, *buffers]), 200, "application/octet-stream", headers)


def _head(text: bytes) -> _Head:
    if len(text) <= _SMALL_JSON:
        # Whatever this refuses, NaN included, gets a second look and the usual message below.
        with contextlib.suppress(orjson.JSONDecodeError, msgspec.ValidationError):
            return msgspec.convert(orjson.loads(text), _Head)
    try:
        head = msgspec.convert(parse_json(text), _Head)
        (head.id or "").encode()
    except (msgspec.ValidationError, UnicodeError) as error:
        message = f"The body is not an inference request: {str(error)[:200]}."
        raise InvalidInput(message, code="invalid_body") from None
    return head


def _wanted(head: _Head) -> Wanted:
    binary = bool(head.parameters and head.parameters.binary_data_output)
    outputs = {}
    for output in head.outputs or ():
        own = output.parameters or _Parameters()
        if own.classification:
            raise bad_tensor(output.name, "asks for the classification extension, which is absent")
        outputs[output.name] = binary if own.binary_data is None else own.binary_data
    return Wanted(head.id, outputs, binary)


def _data(given: _Input) -> Any:
    if given.data is None:
        raise bad_tensor(given.name, "has neither `data` nor a `binary_data_size`")
    return given.data


def _from_bytes(given: _Input, data: memoryview) -> Array:
    dtype = DTYPES[given.datatype]
    if dtype.kind != "O":
        if len(data) % dtype.itemsize:
            raise bad_tensor(given.name, f"has {len(data):,} bytes, which are not whole values")
        # The JSON before it has any length, so the values are copied to an aligned place.
        return np.frombuffer(data, np.uint8 if dtype.kind == "b" else dtype).astype(dtype)
    items, end, content = [], 0, bytes(data)
    for _ in range(min(math.prod(given.shape), len(data) // 4)):
        start = end + 4
        end = start + int.from_bytes(content[end:start], "little")
        items.append(content[start:end])
    if end != len(data):
        raise bad_tensor(given.name, "holds strings whose lengths do not add up to its size")
    return np.array(items, object)


def _to_bytes(array: Array) -> bytes:
    if array.dtype != object:
        return array.tobytes()
    texts = array.ravel().tolist()
    spelled = {text: text.encode() for text in set(texts)}
    framed = {text: len(data).to_bytes(4, "little") + data for text, data in spelled.items()}
    return b"".join(map(framed.__getitem__, texts))
