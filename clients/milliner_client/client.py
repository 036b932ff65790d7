"""`milliner.Client`."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote, urlencode

from msgspec import Struct

from milliner_client.bodies import Body, Limits, are_files, encode_rows, file_bodies, row_bodies
from milliner_client.copies import Copy, Receipt
from milliner_client.errors import ServerError, ServerUnreachable
from milliner_client.transport import Transport, decoded
from milliner_models.errors import InvalidInput, NotFound
from milliner_models.inputs import as_examples, file_content, is_array
from milliner_models.names import check_name
from milliner_models.predictions import Predictions
from milliner_models.schema import AnyInput, AnyOutput, Tensors

# A request this small is sent without first asking for the server's limits.
_USUALLY_FITS = Limits(body_bytes=256 * 1024, rows=256)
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.session.close()

    def models(self) -> list[ModelInfo]:
        return decoded(self._transport.call("/v1/models"), _Listing).models

    def model(self, name: str, version: int | str | None = None) -> ModelInfo:
        return decoded(self._transport.call(_path(name, version)), ModelInfo)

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
        content = copy.path(held).read_bytes() if held and reply.status_code == 304 else None
        receipt = Receipt(model.version, reply.headers.get("ETag", ""), listed.sha256)
        return copy.path(held) if receipt == held else copy.keep(receipt, content or reply.content)

    def _ask(
        self, name: str, version: int | str | None, examples: Any, language: str | None
    ) -> Predictions:
        query = f"?{urlencode({'language': language})}" if language else ""
        if are_files(examples) and not self._are_texts(name, version, examples):
            return self._send(name, version, file_bodies(examples), query)
        if len(examples) <= _USUALLY_FITS.rows:
            content = encode_rows(examples)
            try:
                if len(content) <= _USUALLY_FITS.body_bytes:
                    return self._send(name, version, [Body(0, content)], query)
            except ServerError as error:
                if error.code != "too_large":
                    raise
        bodies = row_bodies(examples, self.model(name, version).limits)
        return self._send(name, version, bodies, query)

    def _are_texts(self, name: str, version: int | str | None, examples: list[Any]) -> bool:
        """Whether strings are the model's input itself, which must never be opened as a path."""
        has_strings = any(isinstance(example, str) for example in examples)
        return has_strings and isinstance(self.model(name, version).input, Tensors)

    def _send(
        self, name: str, version: int | str | None, bodies: Iterable[Body], query: str
    ) -> Predictions:
        parts: list[Predictions] = []
        for body in bodies:
            path = f"{_path(name, parts[0].version if parts else version)}:predict{query}"
            headers = {"Content-Type": body.content_type}
            try:
                reply = self._transport.call(path, body.content, headers)
            except ServerError as error:
                _renumber(error, body.first_row)
                raise
            parts.append(decoded(reply, Predictions))
        return parts[0] if len(parts) == 1 else Predictions.join(parts)

    def _copy(self, name: str, version: int | str | None, format: str) -> Copy:
        if self._folder is None:
            raise InvalidInput("Give the client a folder for downloads: Client(url, copies=...).")
        folder = self._folder / check_name(name) / check_name(str(version or "live"), "label")
        folder_and_format = folder / check_name(format, "format")
        return self._copies.setdefault(folder_and_format, Copy(folder, name, format))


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
