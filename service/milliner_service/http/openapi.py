"""The OpenAPI 3.1 document, with each model's own fields and an example."""

import math
from collections.abc import Sequence
from importlib import metadata
from typing import Any, TypeAlias

import numpy as np

from milliner_models.columns.registry import tensor_blocks, type_of
from milliner_models.explanations.background import BACKGROUND_FILE
from milliner_models.spec.predictions import EXPLANATIONS, RECORDINGS, TRANSCRIPTS, WINDOWS
from milliner_models.spec.result import declared_fields
from milliner_models.spec.schema import (
    AudioInput,
    Features,
    SpeechInput,
    TableInput,
    Tensor,
    Tensors,
)
from milliner_models.spec.tensors import DTYPES
from milliner_models.spec.windows import fields_with_windows
from milliner_models.store import Manifest
from milliner_service.codecs.openai.transcriptions import FORMATS
from milliner_service.codecs.v2.signature import inputs_of

Json: TypeAlias = dict[str, Any]

_LARGEST_EXAMPLE = 1000
_TEXT, _NUMBER, _WHOLE = {"type": "string"}, {"type": "number"}, {"type": "integer"}
_FILE = {"type": "string", "format": "binary"}
_HINTS = {
    "language": "The language, or several with commas between them.",
    "terms": "Names and jargon to favour, with commas between them.",
    "prompt": "A text whose uncommon words are favoured.",
}
_WINDOWS = {
    "name": WINDOWS,
    "in": "query",
    "description": "Also answer for each window of each recording, with its times in seconds.",
    "schema": {"type": "boolean", "default": False},
}


def document(manifests: Sequence[Manifest], max_rows: int, can_transcribe: bool = False) -> Json:
    name = {"name": "name", "in": "path", "required": True, "schema": _TEXT}
    name["examples"] = {manifest.name: {"value": manifest.name} for manifest in manifests}
    paths = {
        f"/v1/models/{m.name}:predict": {"post": _predict(m, max_rows, can_transcribe)}
        for m in manifests
    }
    paths |= {
        f"/v1/models/{m.name}:explain": {"post": _explain(m, max_rows, can_transcribe)}
        for m in manifests
        if BACKGROUND_FILE in m.files
    }
    paths |= {
        f"/v1/models/{m.name}:feedback": {"post": _feedback(m, max_rows, can_transcribe)}
        for m in manifests
        if not isinstance(m.output, Features)
    }
    paths |= {f"/v2/models/{m.name}/infer": {"post": _infer(m)} for m in manifests}
    paths["/v1/audio/transcriptions"] = {"post": _transcriptions()}
    for path, summary in _GETS.items():
        operation = _operation(summary, {"description": "Success."})
        paths[path] = {"get": operation | ({"parameters": [name]} if "{name}" in path else {})}
    error = _object({"error": _TEXT, "code": _TEXT, "row": _WHOLE, "field": _TEXT}, "error", "code")
    return {
        "openapi": "3.1.0",
        "info": {"title": "Milliner", "version": metadata.version("milliner")},
        "security": [{"key": []}, {}],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "responses": {"Error": _reply("A refusal, with its cause.", error)},
        },
    }


_GETS = {
    "/v1/models": "List the models that this key may use",
    "/v1/models/{name}": "A model's schema, labels, limits and status",
    "/v1/models/{name}/model.onnx": "Download the ONNX file (scope: download)",
    "/v1/models/{name}/model.json": "Download the JSON file (scope: download)",
    "/v2": "The server's name, version and extensions",
    "/v2/models/{name}": "A model's tensors",
    "/v2/models/{name}/ready": "Whether a model can answer",
    "/v2/health/live": "Whether the server is running",
    "/v2/health/ready": "Whether the server can answer",
    "/metrics": "Prometheus metrics (scope: metrics)",
}


def _predict(manifest: Manifest, max_rows: int, can_transcribe: bool) -> Json:
    source, reply = manifest.input, _answer(manifest)
    if isinstance(source, TableInput):
        needed = [column.name for column in source.columns if not column.optional]
        instance = _object(
            {column.name: type_of(column).json_schema() for column in source.columns}, *needed
        )
        example: Any = {column.name: type_of(column).example for column in source.columns}
        others = {"text/csv": {"schema": _TEXT}}
        if source.is_one_text:
            instance["type"], others["text/plain"] = ["object", "string"], {"schema": _TEXT}
        if source.is_one_text and can_transcribe:
            instance["properties"]["b64"] = _TEXT | {"description": "A recording, in its place."}
            instance["anyOf"] = [{"required": instance["required"]}, {"required": ["b64"]}]
            instance["required"], others = [], others | _uploads()
            heard = {"description": "What was heard in each recording."}
            reply["properties"][TRANSCRIPTS] = _array(_TEXT) | heard
    elif isinstance(source, Tensors):
        fields = {t.name: {"description": f"{t.datatype} {[*t.shape[1:]]}"} for t in source.tensors}
        instance, others = _object(fields, *fields), {}
        small = _has_example(manifest)
        example = small and {t.name: _zeros(t.datatype, t.shape[1:]) for t in source.tensors}
    else:
        instance, example = _object({"b64": _TEXT | {"description": "A file."}}, "b64"), None
        others = _uploads()
    body = {
        "schema": _object({"instances": _array(instance) | {"maxItems": max_rows}}, "instances")
    }
    if example:
        body["example"] = {"instances": [example]}
    answer = _reply("A prediction for each instance, in order.", reply)
    summary = f"Predict with {manifest.name}"
    operation = _operation(summary, answer, {"application/json": body, **others})
    if isinstance(source, AudioInput):
        operation["parameters"] = [_WINDOWS]
    if isinstance(source, SpeechInput):
        reply["properties"][RECORDINGS] = _array(_recording())
        operation["parameters"] = [
            {"name": name, "in": "query", "description": meaning, "schema": _TEXT}
            for name, meaning in _HINTS.items()
        ]
    return operation | {
        "operationId": f"predict_{manifest.name}",
        "description": "Put /versions/N or /labels/L before :predict to choose a version.",
    }


def _explain(manifest: Manifest, max_rows: int, can_transcribe: bool) -> Json:
    operation = _predict(manifest, max_rows, can_transcribe)
    shares = {"type": "object", "additionalProperties": _NUMBER}
    fields = {"of": {}, "base": _NUMBER, "contributions": shares}
    words = {"words": {"type": "object", "additionalProperties": shares}}
    reply = operation["responses"]["200"]["content"]["application/json"]["schema"]
    reply["properties"][EXPLANATIONS] = _array(_object(fields | words, *fields))
    of = {"name": "of", "in": "query", "description": "The class to explain.", "schema": _TEXT}
    return operation | {
        "summary": f"Explain the answers of {manifest.name} (scope: explain)",
        "operationId": f"explain_{manifest.name}",
        "description": "As :predict, with each column's share of each answer.",
        "parameters": [of],
    }


def _feedback(manifest: Manifest, max_rows: int, can_transcribe: bool) -> Json:
    asked = _predict(manifest, max_rows, can_transcribe)["requestBody"]["content"]
    labels = _array(declared_fields(manifest.output)[0].json_schema())
    fields = {
        "instances": asked["application/json"]["schema"]["properties"]["instances"],
        "request_id": _TEXT | {"description": "A kept request's X-Request-Id, in their place."},
        "labels": labels | {"description": "The true answer for each row."},
        "complaint": {"type": "boolean", "description": "Sent only since the answer was wrong."},
    }
    either = {"oneOf": [{"required": ["instances"]}, {"required": ["request_id"]}]}
    body = {"application/json": {"schema": _object(fields, "labels") | either}}
    receipt = {"model": _TEXT, "version": _WHOLE, "rows": _WHOLE}
    answer = _reply("It is on disk.", _object(receipt, *receipt))
    summary = f"Give {manifest.name} the true answers (scope: feedback)"
    return _operation(summary, answer, body) | {"operationId": f"feedback_{manifest.name}"}


def _uploads() -> Json:
    return {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {"schema": _object({"file": _FILE}, "file")},
    }


def _answer(manifest: Manifest) -> Json:
    warning = _object({"row": _WHOLE, "field": _TEXT, "code": _TEXT}, "row", "field", "code")
    always: Json = {"model": _TEXT, "version": _WHOLE, "warnings": _array(warning)}
    on_request: Json = {}
    for field in fields_with_windows(manifest.input, manifest.output):
        properties = on_request if field.on_request else always
        properties |= {key: _constant(value) for key, value in field.constants.items()}
        properties[field.key] = _array(field.json_schema())
    return _object(always | on_request, *always)


def _recording() -> Json:
    timed = {"start": _NUMBER, "end": _NUMBER, "confidence": _NUMBER}
    words = _array(_object(timed | {"word": _TEXT}))
    segments = _array(_object(timed | {"text": _TEXT, "language": _TEXT, "words": words}))
    found = {"language": {"type": ["string", "null"]}, "confidence": {"type": ["number", "null"]}}
    fields = found | {"duration": _NUMBER, "segments": segments}
    return _object(fields, *fields)


def _constant(value: object) -> Json:
    return _array({"enum": value}) if isinstance(value, tuple) else {"const": value}


def _infer(manifest: Manifest) -> Json:
    def tensor(name: Json) -> Json:
        shape, datatype = _array(_WHOLE | {"minimum": 0}), {"enum": [*DTYPES]}
        fields = {"name": name, "shape": shape, "datatype": datatype, "data": _array({})}
        return _object(fields, *fields)

    declared = [Tensor(t["name"], t["datatype"], t["shape"]) for t in inputs_of(manifest.input)]
    inputs = _array(tensor({"enum": [t.name for t in declared]}))
    body = {"schema": _object({"id": _TEXT, "inputs": inputs}, "inputs")}
    if _has_example(manifest):
        body["example"] = {"inputs": [_example_tensor(manifest, t) for t in declared]}
    reply = _object(
        {"model_name": _TEXT, "outputs": _array(tensor(_TEXT))}, "model_name", "outputs"
    )
    summary = f"{manifest.name}, by the Open Inference Protocol"
    operation = _operation(summary, _reply("The outputs.", reply), {"application/json": body})
    return operation | {"operationId": f"infer_{manifest.name}"}


def _has_example(manifest: Manifest) -> bool:
    if isinstance(source := manifest.input, Tensors):
        return all(abs(math.prod(tensor.shape)) <= _LARGEST_EXAMPLE for tensor in source.tensors)
    return isinstance(source, TableInput)


def _example_tensor(manifest: Manifest, tensor: Tensor) -> Json:
    shape = [abs(axis) for axis in tensor.shape]
    if isinstance(manifest.input, TableInput):
        block = tensor_blocks(manifest.input.columns)[tensor.name]
        data = [type_of(column).example for column in block.columns]
    else:
        data = _zeros(tensor.datatype, [math.prod(shape)])
    return {"name": tensor.name, "datatype": tensor.datatype, "shape": shape, "data": data}


def _zeros(datatype: str, shape: Sequence[int]) -> Any:
    sizes = [abs(axis) for axis in shape]
    return np.full(sizes, "" if datatype == "BYTES" else 0, DTYPES[datatype]).tolist()


def _transcriptions() -> Json:
    formats = {"enum": [*FORMATS]}
    form = {
        "file": _FILE,
        "model": _TEXT,
        "response_format": formats,
        "stream": {"type": "boolean"},
    }
    form |= {"language": _TEXT, "prompt": _TEXT, "keywords[]": _array(_TEXT)}
    form["timestamp_granularities[]"] = _array({"enum": ["word", "segment"]})
    content = {"multipart/form-data": {"schema": _object(form, "file")}}
    operation = _operation(
        "Transcribe, as OpenAI's API does", {"description": "The text."}, content
    )
    operation["responses"]["default"] = _reply("A refusal.", _object({"error": _object({})}))
    return operation


def _operation(summary: str, success: Json, content: Json | None = None) -> Json:
    responses = {"200": success, "default": {"$ref": "#/components/responses/Error"}}
    body = {"requestBody": {"required": True, "content": content}} if content else {}
    return {"summary": summary, **body, "responses": responses}


def _reply(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _object(properties: Json, *required: str) -> Json:
    return {"type": "object", "properties": properties, "required": required}


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}
