"""`:predict`, in the shape that TensorFlow Serving and KServe clients speak."""

import re
from functools import partial
from urllib.parse import parse_qs

import flask

from milliner_models.errors import InvalidInput
from milliner_models.runtimes.imported import plain
from milliner_models.runtimes.speech import Recordings
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.schema import SpeechInput, Tensors
from milliner_service.codecs.json_parsing import parse_json
from milliner_service.codecs.v1.files import encoded_files, read_form
from milliner_service.codecs.v1.instances import instances_in
from milliner_service.core.served import Served
from milliner_service.http.messages import Call, Decoded, Queued, Reply, json_reply
from milliner_service.http.views import current_call, find_model, on_queue, traits

blueprint = flask.Blueprint("v1", __name__)

# Clients and curl often send no content type or a wrong one, so the bytes decide.
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,4096}(?:\{|\[\s{0,4096}[\[{\]\d-])")
_JSON_TYPE = re.compile(rb"\s*application/([^;]*\+)?json\s*(;|$)", re.IGNORECASE)
_FORM_TYPE = re.compile(rb"\s*multipart/form-data", re.IGNORECASE)
# What the event loop parses and decodes in well under a millisecond.
_QUICK_BASE64_BYTES = 64 * 1024


def shortcut(call: Call, served: Served) -> Decoded | Queued:
    body, batch = call.body, None
    if served.readers:
        reader = served.readers.json if _is_json(call) else served.readers.csv
        batch = reader.scan(body, quickly=True)
    elif served.files and served.files.is_warm:
        if not _is_json(call):
            batch = served.files.scan([body])
        elif len(body) <= _QUICK_BASE64_BYTES:
            batch = served.files.scan(encoded_files(body))
    return (batch, _answer) if batch else on_queue(served, partial(_predict, call, served))


@blueprint.post("/v1/models/<name>:predict")
@blueprint.post("/v1/models/<name>/versions/<int:version>:predict")
@blueprint.post("/v1/models/<name>/labels/<version>:predict")
@traits(shortcut=shortcut)
def predict(name: str, version: int | str | None = None) -> Queued:
    served = find_model(name, version)
    return on_queue(served, partial(_predict, current_call(), served))


def _predict(call: Call, served: Served) -> Reply:
    if not call.body:
        raise InvalidInput("The request has no body.", code="invalid_body")
    if isinstance(served.manifest.input, Tensors):
        return _run_imported(served, call.body)
    files, language = _uploads(call)
    if isinstance(served.manifest.input, SpeechInput):
        language = parse_qs(call.target.query).get("language", [language])[0]
        return _transcribe(served, files or encoded_files(call.body), language)
    batch = _batch(served, files, call.body)
    call.warnings = batch.warnings
    return _answer(served, batch, served.model.run(batch.values))


def _answer(served: Served, batch: Batch, outputs: Outputs) -> Reply:
    return Reply(served.v1.write(outputs, batch.warnings))


def _is_json(call: Call) -> bool:
    content_type = call.headers.get(b"content-type", b"")
    return bool(_JSON_START.match(call.body) or _JSON_TYPE.match(content_type))


def _uploads(call: Call) -> tuple[list[bytes], str | None]:
    """The files that a body is or holds, none if it is JSON; and the language that a form names."""
    if _is_json(call):
        return [], None
    if not _FORM_TYPE.match(content_type := call.headers.get(b"content-type", b"")):
        return [call.body], None
    fields, files = read_form(call.body, content_type.decode("latin-1"))
    if not files:
        message = "The form has no file in a field called 'file'."
        raise InvalidInput(message, code="invalid_body", field="file")
    return files, fields.get("language")


def _batch(served: Served, files: list[bytes], body: bytes) -> Batch:
    if served.files:
        return served.files.read(files or encoded_files(body))
    assert served.readers
    if len(files) > 1:
        raise InvalidInput("Send one table file in a request.", code="invalid_body", field="file")
    return served.readers.csv.read(files[0]) if files else served.readers.json.read(body)


def _run_imported(served: Served, body: bytes) -> Reply:
    """`instances` are rows and give `predictions`; `inputs` are tensors and give `outputs`."""
    content, about = parse_json(body), {"model": served.name, "version": served.version}
    if isinstance(content, dict) and "inputs" in content and "instances" not in content:
        outputs = {name: plain(out) for name, out in served.model.run(content["inputs"]).items()}
        answer = {"outputs": outputs if len(outputs) > 1 else outputs.popitem()[1]}
    else:
        rows = instances_in(content, served.max_rows)
        answer = {"predictions": served.model.predict(rows).predictions}
    return json_reply(about | answer | {"warnings": []})


def _transcribe(served: Served, clips: list[bytes], language: str | None) -> Reply:
    return Reply(served.v1.write(served.model.infer(Recordings(clips, language)), ()))
