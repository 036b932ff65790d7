"""Chooses the requests that carry some examples, and joins their answers."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from msgspec import structs

from milliner_client.bodies import (
    FILE,
    Body,
    Limits,
    are_files,
    are_texts,
    file_body,
    form_body,
    json_body,
    pieces,
)
from milliner_client.errors import ServerError
from milliner_client.metadata import ModelInfo, describe_model, model_path
from milliner_client.transport import Transport, decoded
from milliner_models.errors import InvalidInput
from milliner_models.inputs.forms import is_frame, warn_of_file_name
from milliner_models.inputs.frames.adapter import Frame, as_frame
from milliner_models.inputs.input_names import InputNames
from milliner_models.spec.headers import JSON_LENGTH, MODEL_SHA256
from milliner_models.spec.predictions import Predictions
from milliner_models.spec.schema import AnyInput, AudioInput, ImageInput, TableInput, Tensors

# A request this small is sent without first asking for the server's limits.
_USUALLY_FITS = Limits(body_bytes=256 * 1024, rows=256)
# Past this many values, asking for the schema costs less than spelling the numbers out.
_FEW_VALUES = 4000
# What a proxy that passes on only /v1 answers for /v2.
_V2_BLOCKED = {401, 403, 404, 405}


class Call(NamedTuple):
    """What follows the colon in a request's path. Only a plain prediction may go to /v2."""

    method: str = "predict"
    query: Mapping[str, str] = {}
    request_id: str | None = None
    # They go in a form with each recording, since they may be too long for a URL.
    fields: Mapping[str, str] = {}

    def __str__(self) -> str:
        return f"{self.method}?{urlencode(self.query)}" if self.query else self.method


class RemotePredictor:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._last_seen: dict[tuple[str, int | str | None], ModelInfo] = {}
        self._reaches_v2 = True

    def predict(
        self, name: str, version: int | str | None, examples: Any, call: Call
    ) -> Predictions:
        send = partial(self._send, name, call)
        if (body := _small_body(examples, self._last_seen.get((name, version)))) is not None:
            try:
                return send(version, [(0, body)])
            except ServerError as error:
                # The model's own limits may be lower, and a frame may be its one matrix.
                is_matrix = error.code == "missing_field" and is_frame(examples)
                is_split = error.code == "too_large" and not are_files(examples)
                # Strings went as texts to the model that was last seen, which may have changed.
                were_texts = are_files(examples) and isinstance(examples[0], str)
                if not (is_matrix or is_split or (were_texts and error.status in (400, 413))):
                    raise
        suits_v2 = call == Call()
        if suits_v2 and (answer := self._predict_by_known_schema(name, version, examples)):
            return answer
        model = self._last_seen[name, version] = describe_model(self._transport, name, version)
        if call.method == "explain":  # which takes long enough for a large request to time out
            rows = min(model.limits.rows, _USUALLY_FITS.rows)
            model = structs.replace(model, limits=Limits(model.limits.body_bytes, rows))
        if not suits_v2:
            return send(model.version, _bodies(model, examples, as_tensors=False))
        if self._reaches_v2:
            try:
                return send(model.version, _bodies(model, examples, as_tensors=True), model)
            except ServerError as error:
                if error.status not in _V2_BLOCKED:
                    raise
        # If it was the server and not a proxy that refused, this raises, and v2 stays in use.
        answer = send(model.version, _bodies(model, examples, as_tensors=False))
        self._reaches_v2 = False
        return answer

    def _predict_by_known_schema(
        self, name: str, version: int | str | None, examples: Any
    ) -> Predictions | None:
        """Saves asking for the schema. The answer counts only if it is from the very same model."""
        model = self._last_seen.get((name, version))
        if model is None or model.canaries or not isinstance(model.input, TableInput):
            return None
        if not self._reaches_v2 or isinstance(examples, list) or len(examples) > model.limits.rows:
            return None
        (_, body), *others = islice(_bodies(model, examples, as_tensors=True), 2)
        try:
            if body.json_length and not others:
                return self._send(name, Call(), version, [(0, body)], model)
        except ServerError as error:
            if error.status not in (200, 400, 413, *_V2_BLOCKED):
                raise
        return None

    def _send(
        self,
        name: str,
        call: Call,
        version: int | str | None,
        bodies: Iterable[tuple[int, Body]],
        model: ModelInfo | None = None,
    ) -> Predictions:
        parts, named = [], {}
        if call.request_id:
            named["X-Request-Id"], bodies = call.request_id, list(islice(bodies, 2))
            if len(bodies) > 1:
                raise InvalidInput("A request_id is for one request: give fewer rows, or one file.")
        for first_row, body in bodies:
            try:
                if body.json_length and model:
                    parts.append(self._infer(model, version, body))
                else:
                    path = f"{model_path(name, version)}:{call}"
                    if call.fields and body.content_type == FILE:
                        body = form_body(body.content, call.fields)
                    reply = self._transport.call(path, body.content, body.headers() | named)
                    parts.append(decoded(reply.data, Predictions))
            except ServerError as error:
                renumber(error, first_row)
                raise
        return parts[0] if len(parts) == 1 else Predictions.join(parts)

    def _infer(self, model: ModelInfo, version: int | str | None, body: Body) -> Predictions:
        from milliner_client.tensors import predictions_in

        path = f"/v2/models/{model.name}/versions/{quote(str(version or 'live'), '')}/infer"
        reply = self._transport.call(path, body.content, body.headers())
        # Tensors name no columns, so they suit only the model that they were made for.
        if reply.headers.get(MODEL_SHA256) != model.files["model.json"].sha256:
            raise ServerError(f"{model.name} changed during the call.", 200, code="model_changed")
        length = int(reply.headers.get(JSON_LENGTH, len(reply.data)))
        return predictions_in(reply.data, length, model.output)


def _small_body(examples: Any, last_seen: ModelInfo | None) -> Body | None:
    """One request, if it can be made without asking about the model."""
    if are_files(examples) and not (last_seen and are_texts(examples, last_seen.input)):
        # A string may be the model's input itself, which must never be opened as a path.
        lone = len(examples) == 1 and not isinstance(examples[0], str)
        return file_body(examples[0]) if lone else None
    values = math.prod(getattr(examples, "shape", ()))
    if len(examples) > _USUALLY_FITS.rows or values > _FEW_VALUES:
        return None
    if (frame := as_frame(examples)) and not frame.has_names:
        return None
    if isinstance(examples, list):
        warn_of_file_name(examples)
    body = json_body(examples)
    return body if len(body.content) <= _USUALLY_FITS.body_bytes else None


def _bodies(model: ModelInfo, examples: Any, as_tensors: bool) -> Iterable[tuple[int, Body]]:
    from milliner_client import tensors

    source, limits = model.input, model.limits
    if are_files(examples):
        if as_tensors and isinstance(source, ImageInput | AudioInput):
            return tensors.file_bodies(examples, model.output, limits)
        if not are_texts(examples, source):
            return enumerate(map(file_body, examples))
        warn_of_file_name(examples)
    if (frame := as_frame(examples)) and _is_matrix(frame, source):
        examples = examples.to_numpy()
    if not as_tensors or isinstance(examples, list) or not isinstance(source, TableInput):
        return pieces(examples, limits, json_body)
    limits = Limits(limits.body_bytes, min(limits.rows, tensors.most_rows(source.columns)))
    return pieces(examples, limits, partial(tensors.table_body, source.columns, model.output))


def _is_matrix(frame: Frame, source: AnyInput) -> bool:
    """Whether a frame's columns count by their order, and not by their names."""
    if isinstance(source, Tensors):
        return not frame.has_names or InputNames(source).counts_by_order(frame.names)
    if frame.has_names:
        return False
    return not (isinstance(source, TableInput) and any(c.name == "0" for c in source.columns))


def renumber(error: ServerError, first_row: int) -> None:
    """The server counts rows within one request; the caller counts them in the whole input."""
    if error.row is not None and first_row:
        within, error.row = error.row, error.row + first_row
        error.args = (re.sub(rf"\b([Rr]ow) {within}\b", rf"\1 {error.row}", str(error), count=1),)
