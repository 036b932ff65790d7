"""Listing, metadata and downloads."""

import weakref
from datetime import datetime

import flask
import msgspec
import numpy as np

from milliner_models.columns.registry import type_of
from milliner_models.errors import NotFound
from milliner_models.explanations.background import BACKGROUND_FILE
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import TableInput
from milliner_models.store import Manifest, Store
from milliner_models.system.memory import reserve_reply
from milliner_service.core.catalog import Routing
from milliner_service.core.data_plane import DOWNLOAD_QUEUE
from milliner_service.core.model_version import ModelVersion
from milliner_service.http.disclosure import as_shown, check_download
from milliner_service.http.error_replies import BadHttp
from milliner_service.http.messages import JSON, Queued, Reply
from milliner_service.http.views import (
    current_request,
    current_service,
    find_model,
    route_options,
    takes_recordings,
    visible_models,
)

blueprint = flask.Blueprint("models", __name__)

# Other files, such as the report, may show training data.
_DOWNLOADS = {"model.json": JSON, "model.onnx": "application/octet-stream"}
_FILE = "<any('model.json', 'model.onnx'):file>"

# Downloads of one file share one copy, which goes when the last of them ends.
_being_sent: weakref.WeakValueDictionary[str, Array] = weakref.WeakValueDictionary()


@blueprint.get("/v1/models")
@route_options(scopes=("predict", "download"))
def listing() -> Reply:
    models = visible_models()
    # OpenAI's SDKs read the same route, and look for `data`.
    for_openai = {"object": "list", "data": list(map(_for_openai, models))}
    return Reply(msgspec.json.encode({"models": list(map(_metadata, models))} | for_openai))


@blueprint.get("/v1/models/<name>")
@blueprint.get("/v1/models/<name>/versions/<int:version>")
@blueprint.get("/v1/models/<name>/labels/<version>")
@route_options(scopes=("predict", "download", "feedback"))
def metadata(name: str, version: int | str | None = None) -> Reply:
    return Reply(msgspec.json.encode(_metadata(find_model(name, version))))


@blueprint.get(f"/v1/models/<name>/{_FILE}")
@blueprint.get(f"/v1/models/<name>/versions/<int:version>/{_FILE}")
@blueprint.get(f"/v1/models/<name>/labels/<version>/{_FILE}")
@route_options(scopes=("download",))
def download(name: str, file: str, version: int | str | None = None) -> Reply | Queued:
    manifest, request = find_model(name, version).manifest, flask.request
    check_download(manifest)
    if (listed := manifest.files.get(file)) is None:
        raise NotFound(f"{name} version {manifest.version} has no {file}.", code="file_not_found")
    headers = [
        ("etag", f'"{listed.sha256}"'),
        ("accept-ranges", "bytes"),
        ("cache-control", "private, no-cache"),
    ]
    if request.if_none_match.contains_weak(listed.sha256):
        return Reply(b"", 304, None, headers)
    span = _span(listed.size, listed.sha256)
    if span:
        headers.append(("content-range", f"bytes {span.start}-{span.stop - 1}/{listed.size}"))
    store = current_service().plane.catalog.store

    def read() -> Reply:
        content = _content(store, manifest, file)[span or slice(None)]
        return Reply(content, 206 if span else 200, _DOWNLOADS[file], headers)

    return Queued(DOWNLOAD_QUEUE, read)


def _span(size: int, etag: str) -> slice | None:
    """The one range that was asked for, unless the caller holds part of another file."""
    asked, condition = flask.request.range, flask.request.headers.get("If-Range", f'"{etag}"')
    if not asked or asked.units != "bytes" or len(asked.ranges) > 1 or condition != f'"{etag}"':
        return None
    start, stop, _ = slice(*asked.ranges[0]).indices(size)
    if start >= stop:
        message = f"The range is outside the file, which has {size:,} bytes."
        raise BadHttp(416, "invalid_range", message, [("content-range", f"bytes */{size}")])
    return slice(start, stop)


def _content(store: Store, manifest: Manifest, file: str) -> memoryview:
    checksum = manifest.files[file].sha256
    reserve_reply(manifest.files[file].size, file, checksum)
    if (content := _being_sent.get(checksum)) is None:
        content = _being_sent[checksum] = np.frombuffer(store.read(manifest, file), np.uint8)
    return content.data


def _for_openai(model: ModelVersion) -> dict[str, object]:
    created = int(datetime.fromisoformat(model.manifest.created).timestamp())
    return {"id": model.name, "object": "model", "created": created, "owned_by": "milliner"}


def _ranges(manifest: Manifest) -> list[dict[str, object]]:
    """With these, a device warns of the numbers and refuses those that the server would."""
    columns = manifest.input.columns if isinstance(manifest.input, TableInput) else ()
    return [
        {"column": kind.column.name, "usual": kind.usual_range, "bare": kind.bare_range}
        for kind in map(type_of, columns)
        if kind.takes_numbers
    ]


def _metadata(model: ModelVersion) -> dict[str, object]:
    service, manifest = current_service(), as_shown(model.manifest)
    routing = service.plane.catalog.models.get(model.name, Routing())
    serving = {model.version, *routing.versions} - (
        routing.failures.keys() - routing.versions.keys()
    )
    states = dict.fromkeys(routing.wanted.values(), ("LOADING", "OK", ""))
    states |= {v: ("END", "DATA_LOSS", failure.reason) for v, failure in routing.failures.items()}
    states |= dict.fromkeys(serving, ("AVAILABLE", "OK", ""))
    return _for_openai(model) | {
        "name": model.name,
        "version": model.version,
        "input": manifest.input,
        "output": manifest.output,
        "ranges": _ranges(manifest) if "download" in current_request().key.scopes else [],
        "takes_recordings": takes_recordings(model),
        "explains": BACKGROUND_FILE in manifest.files and "explain" in current_request().key.scopes,
        "takes_feedback": "feedback" in current_request().key.scopes,
        "labels": routing.labels,
        "canaries": routing.canaries,
        "files": {file: manifest.files[file] for file in _DOWNLOADS if file in manifest.files},
        "limits": {
            "body_bytes": service.settings.max_body_bytes,
            "rows": service.settings.max_rows,
        },
        "model_version_status": [
            {
                "version": str(v),
                "state": state,
                "status": {"error_code": code, "error_message": why},
            }
            for v, (state, code, why) in sorted(states.items(), reverse=True)
        ],
    }
