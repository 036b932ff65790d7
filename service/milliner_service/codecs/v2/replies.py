"""Named arrays -> a reply's body."""

from collections.abc import Mapping
from typing import Any

from milliner_models.spec.arrays import Array
from milliner_models.spec.tensors import DATATYPES, bad_tensor
from milliner_service.codecs.v2.requests import HEADER, Wanted
from milliner_service.http.messages import Reply, json_reply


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
    head = json_reply(about | identity | {"outputs": outputs})
    if not buffers:
        return head
    headers = [(HEADER, str(len(head.body)))]
    return Reply(b"".join([head.body, *buffers]), 200, "application/octet-stream", headers)


def _to_bytes(array: Array) -> bytes:
    if array.dtype != object:
        return array.tobytes()
    texts = array.ravel().tolist()
    spelled = {text: text.encode() for text in set(texts)}
    framed = {text: len(data).to_bytes(4, "little") + data for text, data in spelled.items()}
    return b"".join(map(framed.__getitem__, texts))
