"""The ways of asking for the same files' predictions, from Milliner and from the peer."""

import base64
import json
import struct
from collections.abc import Callable
from http.client import HTTPConnection
from typing import Any, TypeAlias
from urllib.parse import urlsplit

import requests
from urllib3 import encode_multipart_formdata

import milliner

# Gives the predictions.
Ask: TypeAlias = Callable[[], Any]

DOORS = ("raw body", "multipart", "base64", "v2 binary", "client")


def milliner_doors(url: str, model: str, files: list[bytes]) -> dict[str, Ask]:
    path, client = f"/v1/models/{model}:predict", milliner.Client(url)
    doors = {door: _posting(url, path, *request) for door, request in _requests(files).items()}
    return doors | {
        "v2 binary": _posting(url, f"/v2/models/{model}/infer", *_tensor_request(files)),
        "client": lambda: client.predict(model, files).predictions,
    }


def peer_doors(url: str, model: str, files: list[bytes]) -> dict[str, Ask]:
    """Its plainest door stands for the two that it lacks, and its client is `requests`."""
    bodies = _requests(files)
    paths = {door: f"/{model}/{door.split()[0]}" for door in bodies}
    doors = {door: _posting(url, paths[door], *bodies[door]) for door in bodies}
    plainest, session = next(iter(bodies)), requests.Session()
    body: dict[str, Any] = (
        {"data": files[0]} if len(files) == 1 else {"files": [("file", file) for file in files]}
    )
    return doors | {
        "v2 binary": doors[plainest],
        "client": lambda: session.post(url + paths[plainest], **body).json()["predictions"],
    }


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f}" if seconds >= 0.1 else f"{seconds * 1000:.3g}"


def against(seconds: float, peer_seconds: float) -> str:
    return f"{milliseconds(seconds)} ({peer_seconds / seconds:.2f}x)"


def _requests(files: list[bytes]) -> dict[str, tuple[bytes, dict[str, str]]]:
    form, form_type = encode_multipart_formdata([("file", ("name", file)) for file in files])
    instances = [{"b64": base64.b64encode(file).decode()} for file in files]
    raw = {"raw body": (files[0], {"Content-Type": "application/octet-stream"})}
    return (raw if len(files) == 1 else {}) | {
        "multipart": (form, {"Content-Type": form_type}),
        "base64": (_json({"instances": instances}), {"Content-Type": "application/json"}),
    }


def _tensor_request(files: list[bytes]) -> tuple[bytes, dict[str, str]]:
    cells = b"".join(struct.pack("<I", len(file)) + file for file in files)
    tensor = {"name": "file", "datatype": "BYTES", "shape": [len(files)]}
    head = _json({"inputs": [tensor | {"parameters": {"binary_data_size": len(cells)}}]})
    return head + cells, {"Inference-Header-Content-Length": str(len(head))}


def _json(content: object) -> bytes:
    return json.dumps(content).encode()


def _posting(url: str, path: str, body: bytes, headers: dict[str, str]) -> Ask:
    connection = HTTPConnection(urlsplit(url).netloc)

    def ask() -> Any:
        connection.request("POST", path, body, headers)
        reply = connection.getresponse()
        content = reply.read()
        if reply.status != 200:
            raise RuntimeError(f"{path} answered {reply.status}: {content!r}")
        answer = json.loads(content)
        return answer["outputs"][0]["data"] if "outputs" in answer else answer["predictions"]

    return ask
