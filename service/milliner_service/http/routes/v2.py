"""The Open Inference Protocol's routes, as Triton's and KServe's clients call them."""

from importlib import metadata

import flask

from milliner_models.runtimes.runtime import Decoded
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.headers import JSON_LENGTH, MODEL_SHA256
from milliner_service.codecs.json_parsing import parse_json
from milliner_service.codecs.v2.codec import make_codec
from milliner_service.codecs.v2.requests import Requested
from milliner_service.codecs.v2.signature import inputs_of, outputs_of
from milliner_service.core.inference import Inference
from milliner_service.core.model_version import ModelVersion
from milliner_service.http.messages import Queued, Reply, Request, json_reply
from milliner_service.http.views import (
    current_request,
    current_service,
    find_model,
    route_options,
    visible_models,
)

blueprint = flask.Blueprint("v2", __name__)

_MOST_INDEX_VALUES = 100
_JSON_LENGTH = JSON_LENGTH.encode()


@blueprint.get("/v2")
@blueprint.get("/v2/")
@route_options(scopes=())
def server_metadata() -> Reply:
    about = {"name": "milliner", "version": metadata.version("milliner")}
    return json_reply(about | {"extensions": ["binary_tensor_data"]})


@blueprint.post("/v2/repository/index")
@route_options()
def repository_index() -> Reply:
    routings, entries = current_service().plane.catalog.models, []
    for name in (model.name for model in visible_models()):
        if routing := routings.get(name):
            states = {v: ("UNAVAILABLE", failure.reason) for v, failure in routing.failures.items()}
            states |= dict.fromkeys(routing.versions, ("READY", ""))
            entries += [
                {"name": name, "version": str(version), "state": state, "reason": reason}
                for version, (state, reason) in sorted(states.items())
            ]
    only_ready = parse_json(current_request().body or b"{}", _MOST_INDEX_VALUES) == {"ready": True}
    return json_reply([entry for entry in entries if entry["state"] == "READY" or not only_ready])


@blueprint.get("/v2/models/<name>")
@blueprint.get("/v2/models/<name>/versions/<int:version>")
@blueprint.get("/v2/models/<name>/versions/<version>")
@route_options()
def model_metadata(name: str, version: int | str | None = None) -> Reply:
    model = find_model(name, version)
    return json_reply(
        {
            "name": model.name,
            "versions": [model.version_text],
            "platform": "onnx_onnxv1",
            "inputs": inputs_of(model.manifest.input),
            "outputs": outputs_of(model.manifest.input, model.manifest.output),
        }
    )


@blueprint.get("/v2/models/<name>/ready")
@blueprint.get("/v2/models/<name>/versions/<int:version>/ready")
@blueprint.get("/v2/models/<name>/versions/<version>/ready")
@route_options()
def model_ready(name: str, version: int | str | None = None) -> Reply | Queued:
    model = find_model(name, version)

    def load() -> Reply:
        model.load()
        return json_reply({"name": name, "ready": True})

    return load() if model.is_loaded else Queued(model.name, load)


class _Infer(Inference[Reply]):
    request: Request
    # Decoding sets this, and encoding follows it.
    requested: Requested = Requested(None, {}, False)

    def decode_quickly(self, model: ModelVersion) -> Batch | None:
        header = self.request.headers.get(_JSON_LENGTH)
        if (decoded := model.prepared(make_codec).read_quickly(self.request.body, header)) is None:
            return None
        batch, self.requested = decoded
        return batch

    def decode(self, model: ModelVersion) -> Decoded:
        header = self.request.headers.get(_JSON_LENGTH)
        examples, self.requested = model.prepared(make_codec).read(self.request.body, header)
        return examples

    def encode(self, model: ModelVersion, examples: Decoded, outputs: Outputs) -> Reply:
        body, length = model.prepared(make_codec).write(outputs, examples.warnings, self.requested)
        description = model.manifest.files.get("model.json")
        headers = [(MODEL_SHA256, description.sha256)] if description else []
        if length is None:
            return Reply(body, headers=headers)
        return Reply(body, 200, "application/octet-stream", [(JSON_LENGTH, str(length)), *headers])


@blueprint.post("/v2/models/<name>/infer")
@blueprint.post("/v2/models/<name>/versions/<int:version>/infer")
@blueprint.post("/v2/models/<name>/versions/<version>/infer")
@route_options(inference=_Infer)
def infer(name: str, version: int | str | None = None) -> Inference[Reply]:
    return _Infer(current_request(), name, version)
