"""A result -> the body of an inference response."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import msgspec
import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.predictions import Notice
from milliner_models.spec.result import Field
from milliner_models.spec.tensors import DATATYPES, bad_tensor
from milliner_service.codecs.json_writing import (
    VALUES_AT_ONCE,
    Body,
    body_of,
    write_json,
    write_large_json,
)
from milliner_service.codecs.v2.requests import Requested
from milliner_service.codecs.v2.signature import as_parameters

# A body, and the length of the JSON that starts it if binary tensors follow.
Encoded: TypeAlias = tuple[Body, int | None]


class ReplyWriter:
    """Writes a result's declared fields. What is the same in every reply is worked out once."""

    def __init__(self, name: str, version: int, fields: Sequence[Field]) -> None:
        self._about = {"model_name": name, "model_version": str(version)}
        self._fields = fields
        self._by_default = [field for field in fields if not field.on_request]
        self._parameters = {field.name: as_parameters(field.constants) for field in fields}

    def write(self, outputs: Outputs, warnings: Sequence[Notice], requested: Requested) -> Encoded:
        about: dict[str, Any] = self._about
        if warnings:
            about = about | {"parameters": {"warnings": msgspec.json.encode(warnings).decode()}}
        fields = self._by_default
        if requested.outputs:
            fields = [f for f in self._fields if not f.on_request or f.name in requested.outputs]
        tensors = {field.name: field.to_tensor(outputs[field.name]) for field in fields}
        return encode(about, tensors, requested, self._parameters)


class ImportedReplyWriter(ReplyWriter):
    """Writes whichever tensors an imported file gives. A map for each row becomes a matrix."""

    def write(self, outputs: Outputs, warnings: Sequence[Notice], requested: Requested) -> Encoded:
        tensors, parameters = dict(outputs), {}
        for name, maps in outputs.items():
            if isinstance(maps, list):
                classes = list(maps[0]) if maps else []
                cells = [row[label] for row in maps for label in classes]
                tensors[name] = np.array(cells, np.float32).reshape(len(maps), len(classes))
                parameters[name] = as_parameters({"classes": classes})
        return encode(self._about, tensors, requested, parameters)


def encode(
    about: dict[str, Any],
    tensors: Mapping[str, Array],
    requested: Requested,
    parameters: Mapping[str, dict[str, str]],
) -> Encoded:
    """`parameters` are those of each output that has any."""
    outputs: list[dict[str, Any]] = []
    buffers: list[bytes | memoryview] = []
    values = 0
    for name, binary in (requested.outputs or dict.fromkeys(tensors, requested.binary)).items():
        if (array := tensors.get(name)) is None:
            raise bad_tensor(name, f"is not one of the outputs: {', '.join(tensors)}")
        values += array.size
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
    identity = {} if requested.id is None else {"id": requested.id}
    content = about | identity | {"outputs": outputs}
    if values <= VALUES_AT_ONCE:
        head = write_json(content)
        return (b"".join([head, *buffers]), len(head)) if buffers else (head, None)
    pieces = write_large_json(content, sum(map(len, buffers)))
    return body_of(pieces + buffers), sum(map(len, pieces)) if buffers else None


def _to_bytes(array: Array) -> bytes | memoryview:
    if array.dtype != object:
        return (
            array.tobytes() if array.size <= VALUES_AT_ONCE else array.ravel().view(np.uint8).data
        )
    texts = array.ravel().tolist()
    spelled = {text: text.encode() for text in set(texts)}
    framed = {text: len(data).to_bytes(4, "little") + data for text, data in spelled.items()}
    return b"".join(map(framed.__getitem__, texts))
