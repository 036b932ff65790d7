"""`milliner.Client`."""

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

from milliner_client.bodies import are_files, hint_fields, rows_of
from milliner_client.copies import Copy, Receipt
from milliner_client.errors import ServerError, ServerUnreachable
from milliner_client.feedback import FeedbackReceipt, send_for_request, send_with_examples
from milliner_client.metadata import ModelInfo, describe_model, list_models, model_path
from milliner_client.predicting import Call, RemotePredictor
from milliner_client.streaming import Heard, stream_file, stream_live
from milliner_client.transport import Transport
from milliner_models.columns.cells import is_array
from milliner_models.errors import InvalidInput, NotFound
from milliner_models.inputs.forms import as_examples, file_content, is_columns
from milliner_models.spec.headers import REQUEST_ID
from milliner_models.spec.hints import make_hints
from milliner_models.spec.names import check_name
from milliner_models.spec.predictions import WINDOWS, Predictions
from milliner_models.spec.schema import Label, TableInput

# What a proxy answers for a server that is gone, and a server for a queue that stays full.
_OUT_OF_REACH = {502, 503, 504}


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
        self._predictor = RemotePredictor(self._transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def models(self) -> list[ModelInfo]:
        return list_models(self._transport)

    def model(self, name: str, version: int | str | None = None) -> ModelInfo:
        return describe_model(self._transport, name, version)

    def predict(
        self,
        name: str,
        rows: Any,
        *,
        version: int | str | None = None,
        language: str | Iterable[str] | None = None,
        terms: Iterable[str] | None = None,
        prompt: str | None = None,
        windows: bool = False,
        request_id: str | None = None,
    ) -> Predictions:
        """`rows` is dicts, lists, an array, a frame or a dict of columns; or files or bytes.

        A large input goes in several requests, all to one version, and comes back in order.
        With `windows`, a model of sound also gives its answer for each window of each recording.
        `language`, `terms` and `prompt` are for speech.
        A `request_id` of your own lets feedback name this request, if the server keeps it.
        """
        if request_id is not None and not re.fullmatch(REQUEST_ID, request_id):
            raise InvalidInput("A request_id has up to 128 ASCII letters, digits and _.:=-")
        query = {WINDOWS: "true"} if windows else {}
        hints = make_hints(language, terms, prompt)
        query |= {"language": ",".join(hints.languages)} if hints.languages else {}
        return self._answer(
            name, rows, version, Call("predict", query, request_id, hint_fields(hints))
        )

    def transcribe(
        self,
        name: str,
        clip: Any,
        *,
        version: int | str | None = None,
        language: str | Iterable[str] | None = None,
        terms: Iterable[str] | None = None,
        prompt: str | None = None,
        on_text: Callable[[str], object] = lambda _: None,
    ) -> Heard:
        """One recording. `on_text` gets each stretch when it is ready."""
        hints, query = make_hints(language, terms, prompt), {"version": version or "live"}
        return stream_file(self._transport, query, name, file_content(clip), hints, on_text)

    def listen(
        self,
        name: str,
        pieces: Iterable[bytes],
        sample_rate: int,
        *,
        version: int | str | None = None,
        language: str | Iterable[str] | None = None,
        terms: Iterable[str] | None = None,
        prompt: str | None = None,
        on_text: Callable[[str], object] = lambda _: None,
    ) -> Heard:
        """Speech that is going on, as pieces of 16-bit little-endian samples of one channel.

        `on_text` gets the words as they are heard.
        """
        hints = make_hints(language, terms, prompt)
        query = {"version": version or "live", "model": name}
        return stream_live(self._transport, query, pieces, sample_rate, hints, on_text)

    def explain(
        self, name: str, rows: Any, *, version: int | str | None = None, of: Label | None = None
    ) -> Predictions:
        """As `predict`, with `explanations`: of the predicted class, unless `of` names another.

        It needs the scope `explain`, and the server: a downloaded copy cannot explain.
        """
        query = {} if of is None else {"of": of if isinstance(of, str) else json.dumps(of)}
        return self._answer(name, rows, version, Call("explain", query))

    def feedback(
        self,
        name: str,
        rows: Any = None,
        labels: Any = None,
        *,
        request_id: str | None = None,
        version: int | str | None = None,
        complaint: bool = False,
        idempotency_key: str = "",
    ) -> FeedbackReceipt:
        """Give the true answers for `rows`, as `predict` takes them, or for a kept request.

        It needs the scope `feedback`. The same call counts once, unless `idempotency_key` differs.
        A `complaint` is one that is sent only for wrong answers: it is learned from, not scored.
        """
        if labels is None or (rows is None) == (request_id is None):
            raise InvalidInput("Give `labels`, with either the rows or a `request_id`.")
        if request_id is not None:
            return send_for_request(self._transport, name, request_id, labels, complaint)
        key = quote(idempotency_key)
        return send_with_examples(self._transport, name, version, rows, labels, complaint, key)

    def _answer(self, name: str, rows: Any, version: int | str | None, call: Call) -> Predictions:
        examples = as_examples(rows)
        if is_array(examples) and examples.ndim == 1 and are_files(list(examples)):
            examples = list(examples)
        if are_files(examples):
            # An open file can be read once, and a downloaded copy may need it too.
            examples = [file_content(file) if hasattr(file, "read") else file for file in examples]
        try:
            if is_columns(rows) and isinstance(self.model(name, version).input, TableInput):
                examples = rows_of(rows)
            return self._predictor.predict(name, version, examples, call)
        except (ServerUnreachable, ServerError) as error:
            gone = not isinstance(error, ServerError) or error.status in _OUT_OF_REACH
            given = rows if is_columns(rows) else examples
            can_answer = gone and self._folder and call.method == "predict"
            copy = can_answer and self._copy(name, version, "json")
            answer = copy and copy.predict(given, WINDOWS in call.query)
            if not answer:
                raise
            return answer

    def download(
        self, name: str, version: int | str | None = None, format: Literal["json", "onnx"] = "json"
    ) -> Path:
        """Bring the copy up to date, fetching only what changed, and return its path."""
        copy, file = self._copy(name, version, format), f"model.{format}"
        model = self.model(name, version)
        if (listed := model.files.get(file)) is None:
            raise NotFound(f"{name} has no {file} to download.", code="file_not_found")
        held = copy.intact()
        reply = self._transport.call(
            f"{model_path(name, model.version)}/{file}",
            headers={"If-None-Match": held.etag} if held else None,
        )
        content = copy.path(held).read_bytes() if held and reply.status == 304 else None
        receipt = Receipt(model.version, reply.headers.get("ETag", ""), listed.sha256)
        return copy.path(held) if receipt == held else copy.keep(receipt, content or reply.data)

    def _copy(self, name: str, version: int | str | None, format: str) -> Copy:
        if self._folder is None:
            raise InvalidInput("Give the client a folder for downloads: Client(url, copies=...).")
        folder = self._folder / check_name(name) / check_name(str(version or "live"), "label")
        folder_and_format = folder / check_name(format, "format")
        return self._copies.setdefault(folder_and_format, Copy(folder, name, format))
