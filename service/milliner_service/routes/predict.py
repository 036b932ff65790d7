"""`:predict`, in the shape that TensorFlow Serving and KServe clients speak."""

import base64
import re
from typing import Any

import flask

from milliner_models.batch import Batch, Outputs
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.imported import plain
from milliner_models.model import plain_predictions
from milliner_models.schema import SpeechInput, Tensors
from milliner_service.decoding.instances import instances_in
from milliner_service.decoding.parsing import parse_json
from milliner_service.messages import Call, Encode, Queued, Reply, json_reply
from milliner_service.plane.served import Served
from milliner_service.settings import MAX_FILES
from milliner_service.views import current_call, find_model, on_queue, traits

blueprint = flask.Blueprint("v1", __name__)

# Clients and curl often send no content type or a wrong one, so the bytes decide.
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,4096}(?:\{|\[\s{0,4096}[\[{\]\d-])")
# What browsers put before the base64.
_DATA_URL = re.compile(r"\Adata:[^,]{0,200};base64,")


def shortcut(call: Call, served: Served) -> tuple[Batch, Encode] | None:
    assert served.readers
    if _JSON_START.match(call.body):
        batch = served.readers.json.scan(call.body, quickly=True)
    elif b"json" in call.headers.get(b"content-type", b"").lower():
        return None
    else:
        batch = served.readers.csv.scan(call.body, quickly=True)
    return batch and (batch, answer)


@blueprint.post("/v1/models/<name>:predict")
@blueprint.post("/v1/models/<name>/versions/<int:version>:predict")
@blueprint.post("/v1/models/<name>/labels/<version>:predict")
@traits(shortcut=shortcut)
def predict(name: str, version: int | str | None = None) -> Queued:
    served, call, request = find_model(name, version), current_call(), flask.request
    files, language = _uploads(call.body), request.args.get("language")
    if files and isinstance(served.manifest.input, SpeechInput):
        language = language or request.form.get("language")

    def work() -> Reply:
        if isinstance(served.manifest.input, SpeechInput):
            return _transcribe(served, files or _encoded_files(call.body), language)
        if isinstance(served.manifest.input, Tensors):
            return _run_imported(served, call.body)
        batch = _batch(served, files, call.body)
        call.warnings = batch.warnings
        return answer(served, batch, served.model.run(batch.values))

    return on_queue(served, work)


def answer(served: Served, batch: Batch, outputs: Outputs) -> Reply:
    output = served.model.output
    content = {
        "model": served.name,
        "version": served.version,
        "predictions": plain_predictions(outputs, output),
    }
    if outputs.probabilities is not None:
        content["classes"], content["probabilities"] = output.classes, outputs.probabilities
    content["warnings"] = batch.warnings and [
        {"row": warning.row, "field": warning.field, "code": warning.code}
        for warning in batch.warnings
    ]
    return json_reply(content)


def _uploads(body: bytes) -> list[bytes]:
    """The files that a body is or holds; none if it is JSON."""
    if not body:
        raise InvalidInput("The request has no body.", code="invalid_body")
    if _JSON_START.match(body):
        return []
    if flask.request.mimetype != "multipart/form-data":
        return [] if flask.request.is_json else [body]
    files = [file.read() for file in flask.request.files.getlist("file")]
    if not files:
        message = "The form has no file in a field called 'file'."
        raise InvalidInput(message, code="invalid_body", field="file")
    if len(files) > MAX_FILES:
        raise TooLarge(f"The request has {len(files):,} files; the limit is {MAX_FILES}.")
    return files


def _batch(served: Served, files: list[bytes], body: bytes) -> Batch:
    if served.readers is None:
        from milliner_models.media.examples import media_batch

        return media_batch(files or _encoded_files(body), served.model.input)
    if not files:
        return served.readers.json.read(body)
    if len(files) > 1:
        raise InvalidInput("Send one table file in a request.", code="invalid_body", field="file")
    return served.readers.csv.read(files[0])


def _encoded_files(body: bytes) -> list[bytes]:
    instances = instances_in(parse_json(body), MAX_FILES)
    return [_decoded(instance, row) for row, instance in enumerate(instances)]


def _decoded(instance: Any, row: int) -> bytes:
    """`{"b64": ...}`, or that under any one key, as TensorFlow Serving's examples have it."""
    if isinstance(instance, dict) and len(instance) == 1 and "b64" not in instance:
        (instance,) = instance.values()
    text = instance.get("b64") if isinstance(instance, dict) else None
    if not isinstance(text, str):
        message = f'Row {row} must be a file, given as {{"b64": "..."}}.'
        raise InvalidInput(message, code="invalid_row", row=row)
    digits = "".join(_DATA_URL.sub("", text).split()).rstrip("=")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), "-_", validate=True)
    except ValueError:
        message = f"Row {row}, field 'b64': the text is not base64."
        raise InvalidInput(message, code="invalid_value", row=row, field="b64") from None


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
    texts = served.model.predict(clips, language).predictions
    return json_reply(
        {"model": served.name, "version": served.version, "predictions": texts, "warnings": []}
    )
