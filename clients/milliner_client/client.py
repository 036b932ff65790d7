"""`milliner.Client`."""

import math
import os
import re
from collections.abc import Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote, urlencode

from msgspec import Struct

from milliner_client.bodies import (
    JSON_LENGTH,
    Body,
    Limits,
    are_files,
    file_body,
    has_names,
    json_body,
    pieces,
    rows_of,
)
from milliner_client.copies import Copy, Receipt
from milliner_client.errors import ServerError, ServerUnreachable
from milliner_client.transport import Transport, decoded
from milliner_models.errors import InvalidInput, NotFound
from milliner_models.inputs import as_examples, file_content, is_array, is_columns, is_frame
from milliner_models.names import check_name
from milliner_models.predictions import Predictions
from milliner_models.schema import AnyInput, AnyOutput, AudioInput, ImageInput, TableInput, Tensors

# A request this small is sent without first asking for the server's limits.
_USUALLY_FITS = Limits(body_bytes=256 * 1024, rows=256)
# Past this many values, asking for the schema costs less than spelling the numbers out.
_FEW_VALUES = 4000
# What a proxy answers for a server that is gone, and a server for a queue that stays full.
_OUT_OF_REACH = {502, 503, 504}


class _File(Struct, frozen=True):
    sha256: str


class ModelInfo(Struct, frozen=True):
    name: str
    version: int
    input: AnyInput
    output: AnyOutput
    labels: dict[str, int]
    files: dict[str, _File]
    limits: Limits
    canaries: dict[str, dict[str, float]] = {}


class _Listing(Struct):
    models: list[ModelInfo]


class Client:
    """Calls a Milliner server. A `version` is a number or a label, and `live` by default.

    `timeout` is the longest wait for a reply, in seconds. `device_id` keeps this caller on one
    side of a canary. With `copies`, a folder, `download` keeps models there, and `predict` answers
    from them while the server is out of reach.
    """

    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        *,
        timeout: float = 120.0,
        retries: int = 5,
        device_id: str | None = None,
        copies: str | os.PathLike[str] | None = None,
    ) -> None:
        bearer = api_key and f"Bearer {api_key.strip()}"
        headers = {"Authorization": bearer, "X-Device-Id": device_id}
        if not all(value.isascii() and value.isprintable() for value in headers.values() if value):
            raise InvalidInput("An API key or a device id must be printable ASCII text.")
        present = {name: value for name, value in headers.items() if value}
        self._transport = Transport(url, present, timeout, retries)
        self._folder = None if copies is None else Path(copies)
        self._copies: dict[Path, Copy] = {}
        self._last_seen: dict[tuple[str, int | str | None], ModelInfo] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def models(self) -> list[ModelInfo]:
        return decoded(self._transport.call("/v1/models").data, _Listing).models

    def model(self, name: str, version: int | str | None = None) -> ModelInfo:
        return decoded(self._transport.call(_path(name, version)).data, ModelInfo)

    def predict(
        self, name: str, rows: Any, *, version: int | str | None = None, language: str | None = None
    ) -> Predictions:
        """`rows` is dicts, lists, a NumPy array or a data frame; or paths, open files or bytes.

        A large input goes in several requests, all to one version, and comes back in order.
        """
        examples = as_examples(rows)
        if is_array(examples) and examples.ndim == 1 and are_files(list(examples)):
            examples = list(examples)
        if are_files(examples):
            # An open file can be read once, and a downloaded copy may need it too.
            examples = [file_content(file) if hasattr(file, "read") else file for file in examples]
        try:
            if is_columns(rows) and isinstance(self.model(name, version).input, TableInput):
                examples = rows_of(rows)
            return self._ask(name, version, examples, language)
        except (ServerUnreachable, ServerError) as error:
            gone = not isinstance(error, ServerError) or error.status in _OUT_OF_REACH
            answer = gone and self._folder and self._copy(name, version, "json").predict(examples)
            if not answer:
                raise
            return answer

    def download(
        self, name: str, version: int | str | None = None, format: Literal["json", "onnx"] = "json"
    ) -> Path:
        """Bring the copy up to date, fetching only what changed, and return its path."""
        copy, model, file = self._copy(name, version, format), self.model(name, version), "model."
        if (listed := model.files.get(file + format)) is None:
            raise NotFound(f"{name} has no {file}{format} to download.", code="file_not_found")
        held = copy.intact()
        reply = self._transport.call(
            f"{_path(name, model.version)}/{file}{format}",
            headers={"If-None-Match": held.etag} if held else None,
        )
        content = copy.path(held).read_bytes() if held and reply.status == 304 else None
        receipt = Receipt(model.version, reply.headers.get("ETag", ""), listed.sha256)
        return copy.path(held) if receipt == held else copy.keep(receipt, content or reply.data)

    def _ask(
        self, name: str, version: int | str | None, examples: Any, language: str | None
    ) -> Predictions:
        query = f"?{urlencode({'language': language})}" if language else ""
        send = partial(self._send, name, query)
        if (body := _small_body(examples)) is not None:
            try:
                return send(version, [(0, body)])
            except ServerError as error:
                # The model's own limits may be lower, and a frame may be its one matrix.
                is_matrix = error.code == "missing_field" and is_frame(examples)
                if not is_matrix and (error.code != "too_large" or are_files(examples)):
                    raise
        if (answer := self._ask_as_before(name, version, examples)) is not None:
            return answer
        model = self._last_seen[name, version] = self.model(name, version)
        return send(model.version, _bodies(model, examples), model)

    def _ask_as_before(
        self, name: str, version: int | str | None, examples: Any
    ) -> Predictions | None:
        """Saves asking for the schema. The answer counts only if it is from the very same model."""
        model = self._last_seen.get((name, version))
        if model is None or model.canaries or not isinstance(model.input, TableInput):
            return None
        if isinstance(examples, list) or len(examples) > model.limits.rows:
            return None
        (_, body), *others = islice(_bodies(model, examples), 2)
        try:
            if body.json_length and not others:
                return self._send(name, "", version, [(0, body)], model)
        except ServerError as error:
            if error.status not in (200, 400, 413):
                raise
        return None

    def _send(
        self,
        name: str,
        query: str,
        version: int | str | None,
        bodies: Iterable[tuple[int, Body]],
        model: ModelInfo | None = None,
    ) -> Predictions:
        parts = []
        for first_row, body in bodies:
            try:
                if body.json_length and model:
                    parts.append(self._infer(model, version, body))
                else:
                    path = f"{_path(name, version)}:predict{query}"
                    reply = self._transport.call(path, body.content, body.headers())
                    parts.append(decoded(reply.data, Predictions))
            except ServerError as error:
                _renumber(error, first_row)
                raise
        return parts[0] if len(parts) == 1 else Predictions.join(parts)

    def _infer(self, model: ModelInfo, version: int | str | None, body: Body) -> Predictions:
        from milliner_client.tensors import predictions_in

        path = f"/v2/models/{model.name}/versions/{quote(str(version or 'live'), '')}/infer"
        reply = self._transport.call(path, body.content, body.headers())
        # Tensors name no columns, so they suit only the model that they were made for.
        checksum = model.files["model.json"].sha256
        # An older server sends none, and there the version's number has to do.
        unsaid = checksum if version == model.version else None
        if reply.headers.get("X-Model-Sha256", unsaid) != checksum:
            raise ServerError(f"{model.name} changed during the call.", 200, code="model_changed")
        length = int(reply.headers.get(JSON_LENGTH, len(reply.data)))
        return predictions_in(reply.data, length, model.output)

    def _copy(self, name: str, version: int | str | None, format: str) -> Copy:
        if self._folder is None:
            raise InvalidInput("Give the client a folder for downloads: Client(url, copies=...).")
        folder = self._folder / check_name(name) / check_name(str(version or "live"), "label")
        folder_and_format = folder / check_name(format, "format")
        return self._copies.setdefault(folder_and_format, Copy(folder, name, format))


def _small_body(examples: Any) -> Body | None:
    """One request, if it can be made with no knowledge of the model."""
    if are_files(examples):
        # A string may be the model's input itself, which must never be opened as a path.
        lone = len(examples) == 1 and not isinstance(examples[0], str)
        return file_body(examples[0]) if lone else None
    if (
        len(examples) > _USUALLY_FITS.rows
        or math.prod(getattr(examples, "shape", ())) > _FEW_VALUES
    ):
        return None
    if is_frame(examples) and not has_names(examples):
        return None
    body = json_body(examples)
    return body if len(body.content) <= _USUALLY_FITS.body_bytes else None


def _bodies(model: ModelInfo, examples: Any) -> Iterable[tuple[int, Body]]:
    from milliner_client import tensors

    source, limits = model.input, model.limits
    if are_files(examples):
        if isinstance(source, ImageInput | AudioInput):
            return tensors.file_bodies(examples, model.output, limits)
        if not (isinstance(source, Tensors) and any(isinstance(text, str) for text in examples)):
            return enumerate(map(file_body, examples))
    if is_frame(examples) and _is_matrix(examples, source):
        examples = examples.to_numpy()
    if isinstance(examples, list) or not isinstance(source, TableInput):
        return pieces(examples, limits, json_body)
    texts = sum(column.type != "number" for column in source.columns)
    limits = Limits(limits.body_bytes, min(limits.rows, tensors.MOST_TEXTS // max(texts, 1)))
    return pieces(examples, limits, partial(tensors.table_body, source.columns, model.output))


def _is_matrix(frame: Any, source: AnyInput) -> bool:
    """Whether a frame's columns count by their order, and not by their names."""
    if isinstance(source, Tensors):
        return len(source.tensors) == 1 and source.tensors[0].name not in frame.columns
    if has_names(frame):
        return False
    return not (isinstance(source, TableInput) and any(c.name == "0" for c in source.columns))


def _path(name: str, version: int | str | None) -> str:
    path = f"/v1/models/{check_name(name)}"
    if version is None:
        return path
    return f"{path}/{'versions' if str(version).isdigit() else 'labels'}/{quote(str(version), '')}"


def _renumber(error: ServerError, first_row: int) -> None:
    """The server counts rows within one request; the caller counts them in the whole input."""
    if error.row is not None and first_row:
        within, error.row = error.row, error.row + first_row
        error.args = (re.sub(rf"\b([Rr]ow) {within}\b", rf"\1 {error.row}", str(error), count=1),)
