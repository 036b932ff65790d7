"""A request's body -> its tensors, each still as it was sent, and the outputs that it asks for."""

import contextlib
import math
import struct
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.spec.arrays import Array
from milliner_models.spec.tensors import DTYPES, as_tensor, bad_tensor
from milliner_models.system.memory import reserve
from milliner_service.codecs.json_parsing import FEW_VALUES, count_values, parse_few, parse_json
from milliner_service.settings import MAX_VALUES

# JSON of this size cannot hold too many values.
_SMALL_JSON = 2 * FEW_VALUES
# What Python spends on a string, as bytes and as text.
_STRING_BYTES = 128
_LENGTH, _NULL = struct.Struct("<I"), Raw(b"null")

_Count = Annotated[int, Meta(ge=0, lt=2**31)]
_Data = TypeVar("_Data")


class _Parameters(Struct, frozen=True):
    binary_data_size: _Count | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False
    classification: int = 0


class _Input(Struct, Generic[_Data]):
    name: str
    shape: Annotated[list[_Count], Meta(max_length=16)]
    datatype: str
    parameters: _Parameters | None = None
    data: _Data = None  # type: ignore[assignment]


class _Output(Struct):
    name: str
    parameters: _Parameters | None = None


class _Head(Struct, Generic[_Data]):
    inputs: list[_Input[_Data]]
    id: str | None = None
    parameters: _Parameters | None = None
    outputs: list[_Output] | None = None


_HEADS = msgspec.json.Decoder(_Head[Raw])


class Requested(NamedTuple):
    """What the caller asked for: `outputs` says for each name whether it goes as binary."""

    id: str | None
    outputs: dict[str, bool]
    binary: bool


class Sent(Struct):
    """A tensor. Its `data` is a memoryview if it is binary, and else JSON, raw or parsed."""

    name: str
    datatype: str
    shape: list[int]
    data: Any

    def array(self) -> Array:
        if isinstance(self.data, memoryview):
            flat = self._strings() if self.datatype == "BYTES" else self._numbers()
        elif isinstance(self.data, Raw):
            flat = self._parsed(bytes(self.data))
        else:
            flat = as_tensor(self.data, self.datatype, self.name)
        try:
            return flat.reshape(self.shape)
        except ValueError:
            raise bad_tensor(self.name, f"has {flat.size:,} values for {self.shape}") from None

    def _parsed(self, text: bytes) -> Array:
        if len(text) <= _SMALL_JSON or b'"' in text or text.rfind(b"[") != 0:
            return as_tensor(parse_json(text), self.datatype, self.name)
        # A long flat list goes in pieces, each small enough for the quick parser.
        pieces, start = [], 1
        while start:
            end = text.find(b",", start + FEW_VALUES)
            piece = parse_few(b"[%b]" % text[start:end])
            pieces.append(as_tensor(piece, self.datatype, self.name))
            reserve(2 * pieces[-1].nbytes, "its tensors")
            start = end + 1
        return np.concatenate(pieces)

    def _numbers(self) -> Array:
        dtype, size = DTYPES[self.datatype], len(self.data)
        if size % dtype.itemsize:
            raise bad_tensor(self.name, f"has {size:,} bytes, which are not whole values")
        # The JSON before it has any length, so the values are copied to an aligned place.
        reserve(size, "its tensors")
        return np.frombuffer(self.data, np.uint8 if dtype.kind == "b" else dtype).astype(dtype)

    def _strings(self) -> Array:
        reserve(2 * len(self.data) + _STRING_BYTES * math.prod(self.shape), "its strings")
        items, end, content = [], 0, bytes(self.data)
        with contextlib.suppress(struct.error):
            for _ in range(math.prod(self.shape)):
                start = end + 4
                end = start + _LENGTH.unpack_from(content, end)[0]
                items.append(content[start:end])
        if end != len(content):
            raise bad_tensor(self.name, "holds strings whose lengths do not add up to its size")
        return np.array(items, object)


def decode(body: bytes, header: bytes | None) -> tuple[dict[str, Sent], Requested]:
    """`header` is the length of the JSON that starts the body, if binary tensors follow it."""
    length = json_length(body, header)
    head, rest = _head(body[:length]), memoryview(body)[length:]
    tensors: dict[str, Sent] = {}
    strings = 0
    for given in head.inputs:
        name, data = given.name, given.data
        if name in tensors:
            raise bad_tensor(name, "is given twice")
        if given.datatype not in DTYPES:
            raise bad_tensor(name, f"has a datatype other than {', '.join(DTYPES)}")
        if given.datatype == "BYTES" and (strings := strings + math.prod(given.shape)) > MAX_VALUES:
            raise TooLarge(f"The request has more than the limit of {MAX_VALUES:,} strings.")
        size = given.parameters.binary_data_size if given.parameters else None
        if size is not None:
            if size > len(rest):
                raise bad_tensor(name, f"has {size:,} bytes, but only {len(rest):,} are left")
            data, rest = rest[:size], rest[size:]
        elif data is None or data == _NULL:
            raise bad_tensor(name, "has neither `data` nor a `binary_data_size`")
        tensors[name] = Sent(name, given.datatype, given.shape, data)
    if rest:
        raise InvalidInput(f"{len(rest):,} bytes belong to no tensor.", code="invalid_body")
    return tensors, _requested(head)


def json_length(body: bytes, header: bytes | None) -> int:
    if header is None:
        return len(body)
    if not (header.isdigit() and len(header) < 12 and 0 < int(header) <= len(body)):
        message = (
            f"Inference-Header-Content-Length must be from 1 to the body's {len(body):,} bytes."
        )
        raise InvalidInput(message, code="invalid_body")
    return int(header)


def _head(text: bytes) -> _Head[Any]:
    if len(text) > _SMALL_JSON:
        # Only its data can be long, and that is kept as it was sent.
        containers = count_values(text)[1]
        reserve(2 * len(text) + _STRING_BYTES * containers, "its JSON")
    # Whatever this refuses, NaN included, gets a second look and the usual message below.
    with contextlib.suppress(ValueError, RecursionError):
        return _HEADS.decode(text)
    try:
        head = msgspec.convert(parse_json(text), _Head[Any])
        (head.id or "").encode()
    except (msgspec.ValidationError, UnicodeError) as error:
        message = f"The body is not an inference request: {str(error)[:200]}."
        raise InvalidInput(message, code="invalid_body") from None
    return head


def _requested(head: _Head[Any]) -> Requested:
    binary = bool(head.parameters and head.parameters.binary_data_output)
    outputs = {}
    for output in head.outputs or ():
        own = output.parameters or _Parameters()
        if own.classification:
            raise bad_tensor(output.name, "asks for the classification extension, which is absent")
        outputs[output.name] = binary if own.binary_data is None else own.binary_data
    return Requested(head.id, outputs, binary)
