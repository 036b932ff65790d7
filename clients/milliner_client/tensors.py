"""Requests and replies by the Open Inference Protocol, in which numbers need not be spelled out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from milliner_client.bodies import MOST_FILES, Body, Limits, as_json, file_body, json_body
from milliner_client.frames import columns_at, numbers_of, texts_of
from milliner_client.transport import decoded
from milliner_models.columns.registry import tensor_blocks
from milliner_models.inputs.forms import file_content
from milliner_models.inputs.frames.adapter import as_frame
from milliner_models.spec.arrays import Array
from milliner_models.spec.predictions import Notice, Predictions
from milliner_models.spec.result import PREDICTION, Field, plain_constants, reply_fields
from milliner_models.spec.schema import AnyOutput, Column
from milliner_models.spec.tensors import DTYPES
from milliner_models.system.garbage_collection import collector_paused

# A size past which a request's own cost counts for nothing.
_ENOUGH_BYTES = 4 << 20
# More than the JSON before the files can take.
_JSON_BYTES = 512
# Every server's limit.
_MOST_TEXTS = 2_000_000


class _OutputParameters(Struct, frozen=True):
    binary_data_size: int | None = None


class _Output(Struct):
    name: str
    datatype: str
    shape: list[int]
    data: list[Any] = []
    parameters: _OutputParameters = _OutputParameters()


class _Parameters(Struct, frozen=True):
    warnings: str = "[]"


class _Reply(Struct):
    model_name: str
    model_version: str
    outputs: list[_Output]
    parameters: _Parameters = _Parameters()


def table_body(columns: Sequence[Column], output: AnyOutput, rows: Any) -> Body:
    """A frame or an array. It goes as JSON if its names or its types leave the server work."""
    if (found := _places(columns, rows)) is None:
        return json_body(rows)
    inputs, parts = [], []
    for name, block in tensor_blocks(columns).items():
        chosen = columns_at(rows, [found[place] for place in block.places])
        if (datatype := block.datatype) == "BYTES":
            data = texts_of(chosen, block.type.takes_scalars_as_text)
        else:
            data = numbers_of(chosen, DTYPES[datatype])
        if data is None:
            return json_body(rows)
        inputs.append(_binary(name, datatype, [len(rows), len(block.places)], len(data)))
        parts.append(data)
    return _body(inputs, output, parts)


def most_rows(columns: Sequence[Column]) -> int:
    """As many as a server's limit on the texts in one request allows."""
    blocks = tensor_blocks(columns).values()
    texts = sum(len(block.columns) for block in blocks if block.datatype == "BYTES")
    return _MOST_TEXTS // max(texts, 1)


def file_bodies(
    files: Iterable[Any], output: AnyOutput, limits: Limits
) -> Iterator[tuple[int, Body]]:
    """Several files in each, with the number of the first."""
    room = min(limits.body_bytes - _JSON_BYTES, _ENOUGH_BYTES)
    held: list[bytes] = []
    first = size = 0
    for row, content in enumerate(map(file_content, files)):
        size += 4 + len(content)
        if held and (size > room or len(held) == MOST_FILES):
            yield first, _files_body(held, output)
            held, first, size = [], row, 4 + len(content)
        held.append(content)
    yield first, _files_body(held, output)


def predictions_in(content: bytes, json_length: int, output: AnyOutput) -> Predictions:
    reply = decoded(content[:json_length], _Reply)
    tensors = _tensors(reply.outputs, memoryview(content)[json_length:])
    result: dict[str, Any] = {}
    with collector_paused():
        for field in reply_fields(output):
            result |= plain_constants(field)
            result[field.key] = field.tensor_to_plain(tensors[field.name])
    return Predictions(
        model=reply.model_name,
        version=int(reply.model_version),
        warnings=decoded(reply.parameters.warnings.encode(), list[Notice]),
        **result,
    )


def _tensors(outputs: list[_Output], binary: memoryview) -> dict[str, Array]:
    """`binary` holds the data of the outputs that have none in the JSON, in their order."""
    tensors = {}
    for output in outputs:
        if (size := output.parameters.binary_data_size) is None:
            flat = np.fromiter(output.data, object, len(output.data))
        else:
            flat, binary = np.frombuffer(binary[:size], DTYPES[output.datatype]), binary[size:]
        tensors[output.name] = flat.reshape(output.shape)
    return tensors


def _places(columns: Sequence[Column], rows: Any) -> Sequence[int] | None:
    """Where each of the model's columns is, if that is plain."""
    if (frame := as_frame(rows)) is None:
        fits = type(rows) is np.ndarray and rows.shape[1:] == (len(columns),)
        return range(len(columns)) if fits and rows.dtype.kind in "fiuUO" else None
    places = {name: place for place, name in enumerate(frame.names)}
    found = [places.get(column.name, -1) for column in columns]
    return found if len(places) == rows.shape[1] and -1 not in found else None


def _files_body(files: list[bytes], output: AnyOutput) -> Body:
    if len(files) == 1:
        return file_body(files[0])
    data = [part for file in files for part in (len(file).to_bytes(4, "little"), file)]
    return _body([_binary("file", "BYTES", [len(files)], sum(map(len, data)))], output, data)


def _binary(name: str, datatype: str, shape: Sequence[int], size: int) -> dict[str, Any]:
    parameters = {"binary_data_size": size}
    return {"name": name, "datatype": datatype, "shape": shape, "parameters": parameters}


def _body(inputs: list[dict[str, Any]], output: AnyOutput, data: Sequence[Any]) -> Body:
    outputs = [_requested(field) for field in reply_fields(output)]
    head = as_json({"inputs": inputs, "outputs": outputs})
    return Body(b"".join([head, *data]), "application/octet-stream", len(head))


def _requested(field: Field) -> dict[str, object]:
    """Predictions come as JSON, so that they read as those of `:predict` do, and so does text."""
    if field.name == PREDICTION or field.datatype == "BYTES":
        return {"name": field.name}
    return {"name": field.name, "parameters": {"binary_data": True}}
