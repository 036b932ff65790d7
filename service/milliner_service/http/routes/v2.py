"""The Open Inference Protocol's routes, as Triton's and KServe's clients call them."""

import math
from functools import partial
from importlib import metadata

import flask
import numpy as np

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.runtimes.imported import NamedTensors
from milliner_models.runtimes.speech import Recordings
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.headers import JSON_LENGTH, MODEL_SHA256
from milliner_models.spec.schema import AudioInput, SpeechInput, Tensors
from milliner_models.spec.tensors import as_tensor, bad_tensor
from milliner_service.codecs.fast_json.scanner import QUICK_BYTES
from milliner_service.codecs.json_parsing import parse_json
from milliner_service.codecs.v2.requests import Requested, Sent, decode, json_length
from milliner_service.codecs.v2.signature import inputs_of, outputs_of
from milliner_service.core.served import Served
from milliner_service.http.messages import Call, Decoded, Queued, Reply, json_reply
from milliner_service.http.views import (
    current_call,
    current_service,
    find_model,
    on_queue,
    traits,
    visible_models,
)
from milliner_service.settings import MAX_FILES

blueprint = flask.Blueprint("v2", __name__)

# What the event loop parses in about a millisecond, should the scanner give up.
_QUICK_JSON_BYTES = 128 * 1024
_MOST_INDEX_VALUES = 100
_HEADER = JSON_LENGTH.encode()


@blueprint.get("/v2")
@blueprint.get("/v2/")
@traits(scopes=())
def server_metadata() -> Reply:
    about = {"name": "milliner", "version": metadata.version("milliner")}
    return json_reply(about | {"extensions": ["binary_tensor_data"]})


@blueprint.post("/v2/repository/index")
@traits()
def repository_index() -> Reply:
    routings, entries = current_service().catalog.models, []
    for name in (served.name for served in visible_models()):
        if routing := routings.get(name):
            states = {v: ("UNAVAILABLE", failure.reason) for v, failure in routing.failures.items()}
            states |= dict.fromkeys(routing.versions, ("READY", ""))
            entries += [
                {"name": name, "version": str(version), "state": state, "reason": reason}
                for version, (state, reason) in sorted(states.items())
            ]
    only_ready = parse_json(current_call().body or b"{}", _MOST_INDEX_VALUES) == {"ready": True}
    return json_reply([entry for entry in entries if entry["state"] == "READY" or not only_ready])


@blueprint.get("/v2/models/<name>")
@blueprint.get("/v2/models/<name>/versions/<int:version>")
@blueprint.get("/v2/models/<name>/versions/<version>")
@traits()
def model_metadata(name: str, version: int | str | None = None) -> Reply:
    served = find_model(name, version)
    return json_reply(
        {
            "name": served.name,
            "versions": [served.version_text],
            "platform": "onnx_onnxv1",
            "inputs": inputs_of(served.manifest.input),
            "outputs": outputs_of(served.manifest.output),
        }
    )


@blueprint.get("/v2/models/<name>/ready")
@blueprint.get("/v2/models/<name>/versions/<int:version>/ready")
@blueprint.get("/v2/models/<name>/versions/<version>/ready")
@traits()
def model_ready(name: str, version: int | str | None = None) -> Reply | Queued:
    served, ready = find_model(name, version), json_reply({"name": name, "ready": True})
    return ready if served.model else on_queue(served, lambda: ready)


def shortcut(call: Call, served: Served) -> Decoded | Queued:
    body, header, batch = call.body, call.headers.get(_HEADER), None
    small = len(body) <= QUICK_BYTES and json_length(body, header) <= _QUICK_JSON_BYTES
    if small and (served.readers or served.files):
        tensors, wanted = decode(body, header)
        if served.readers:
            batch = served.readers.tensors.scan(tensors, quickly=True)
        elif header:
            batch = _media_batch(served, tensors, quickly=True)
        if batch:
            return batch, partial(_answer, wanted)
    return on_queue(served, partial(_infer, call, served))


@blueprint.post("/v2/models/<name>/infer")
@blueprint.post("/v2/models/<name>/versions/<int:version>/infer")
@blueprint.post("/v2/models/<name>/versions/<version>/infer")
@traits(shortcut=shortcut)
def infer(name: str, version: int | str | None = None) -> Queued:
    served = find_model(name, version)
    return on_queue(served, partial(_infer, current_call(), served))


def _infer(call: Call, served: Served) -> Reply:
    tensors, wanted = decode(call.body, call.headers.get(_HEADER))
    if isinstance(served.manifest.input, Tensors):
        arrays = {name: tensor.array() for name, tensor in tensors.items()}
        return _reply(*served.v2.write(served.model.infer(NamedTensors(arrays)), (), wanted))
    if isinstance(served.manifest.input, SpeechInput):
        outputs = served.model.infer(Recordings(_files(*_only(tensors))))
        return _reply(*served.v2.write(outputs, (), wanted))
    batch = (
        served.readers.tensors.read(tensors) if served.readers else _media_batch(served, tensors)
    )
    assert batch
    call.warnings = batch.warnings
    return _answer(wanted, served, batch, served.model.run(batch.values))


def _only(tensors: dict[str, Sent]) -> tuple[str, Array]:
    if len(tensors) != 1:
        raise InvalidInput("This model takes one input tensor.", code="invalid_tensor")
    name, sent = tensors.popitem()
    if not sent.shape:
        raise bad_tensor(name, "needs an axis for its rows")
    if (count := math.prod(sent.shape) if sent.datatype == "BYTES" else sent.shape[0]) > MAX_FILES:
        raise TooLarge(f"The request has {count:,} examples; the limit is {MAX_FILES}.")
    return name, sent.array()


def _files(name: str, tensor: Array) -> list[bytes]:
    files: list[bytes] = tensor.ravel().tolist()
    if not all(isinstance(file, bytes) for file in files):
        raise bad_tensor(name, "must hold files, as binary BYTES")
    return files


def _media_batch(served: Served, tensors: dict[str, Sent], quickly: bool = False) -> Batch | None:
    assert served.files
    (name, tensor), source = _only(tensors), served.model.input
    if tensor.dtype == object:
        files = _files(name, tensor)
        if not quickly:
            return served.files.read(files)
        return served.files.scan(files) if served.files.is_warm else None
    if tensor.shape[1:] != source.shape:
        raise bad_tensor(name, f"must hold files, or have the shape {[-1, *source.shape]}")
    values = as_tensor(tensor, inputs_of(source)[0]["datatype"], name)
    if isinstance(source, AudioInput) and not (np.abs(values) <= 8).all():
        raise bad_tensor(name, "must hold samples from -1 to 1")
    return Batch(values, [])


def _answer(requested: Requested, served: Served, batch: Batch, outputs: Outputs) -> Reply:
    reply = _reply(*served.v2.write(outputs, batch.warnings, requested))
    reply.headers = [*reply.headers, (MODEL_SHA256, served.manifest.files["model.json"].sha256)]
    return reply


def _reply(body: bytes, length: int | None) -> Reply:
    if length is None:
        return Reply(body)
    return Reply(body, 200, "application/octet-stream", [(JSON_LENGTH, str(length))])
