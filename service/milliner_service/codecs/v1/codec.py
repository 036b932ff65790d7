"""For each kind of input, how a `:predict` body is read and its reply is written."""

import re
from abc import ABC, abstractmethod
from typing import cast
from urllib.parse import parse_qsl

from werkzeug.datastructures import MultiDict

from milliner_models.errors import InvalidInput
from milliner_models.inputs.media.signatures import is_recording
from milliner_models.runtimes.imported import Instances, NamedTensors, OutputValue, plain
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.speech import Recordings
from milliner_models.runtimes.voice import check_takes_recordings
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.predictions import TRANSCRIPTS
from milliner_models.spec.result import reply_fields
from milliner_models.spec.schema import AudioInput, ImageInput, SpeechInput, TableInput, Tensors
from milliner_service.codecs.json_parsing import parse_json
from milliner_service.codecs.json_writing import Body, Converted, body_of, write_large_json
from milliner_service.codecs.readers import make_file_reader, make_scanner
from milliner_service.codecs.scanner import QUICK_PARSED_BYTES
from milliner_service.codecs.v1.csv_body import CsvReader
from milliner_service.codecs.v1.files import (
    Fields,
    encoded_files,
    has_encoded_files,
    hints_in,
    read_form,
)
from milliner_service.codecs.v1.instances import InstanceReader, instances_in
from milliner_service.codecs.v1.replies import ReplyWriter
from milliner_service.codecs.v1.text_body import TextReader
from milliner_service.core.model_version import ModelVersion

# Clients and curl often send no content type or a wrong one, so the bytes decide.
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,4096}(?:\{|\[\s{0,4096}[\[{\]\d-])")
_JSON_TYPE = re.compile(rb"\s*application/([^;]*\+)?json\s*(;|$)", re.IGNORECASE)
_FORM_TYPE = re.compile(rb"\s*multipart/form-data", re.IGNORECASE)
_AUDIO_TYPE = re.compile(rb"\s*audio/", re.IGNORECASE)
# What the event loop parses and decodes in well under a millisecond.
_QUICK_BASE64_BYTES = 64 * 1024


class Codec(ABC):
    def __init__(self, model: ModelVersion) -> None:
        self._writer = ReplyWriter(model.name, model.version, reply_fields(model.manifest.output))

    def read_quickly(self, body: bytes, content_type: bytes) -> Batch | None:
        """What `read` would give, if that takes under a millisecond."""
        return None

    @abstractmethod
    def read(self, body: bytes, content_type: bytes, query: str) -> Decoded:
        """The URL's `query` counts only for speech."""

    def write(self, examples: Decoded, outputs: Outputs) -> Body:
        return self._writer.write(outputs, examples.warnings)


class _TableCodec(Codec):
    def __init__(self, model: ModelVersion) -> None:
        super().__init__(model)
        scanner = model.prepared(make_scanner)
        self._json, self._csv = InstanceReader(scanner), CsvReader(scanner)

    def read_quickly(self, body: bytes, content_type: bytes) -> Batch | None:
        is_json = content_type == b"application/json" or _is_json(body, content_type)
        reader = self._json if is_json else self._csv
        return reader.scan(body, on_loop=True)

    def read(self, body: bytes, content_type: bytes, query: str) -> Decoded:
        files, _ = _uploads(body, content_type)
        return self._read_rows(body, files)

    def _read_rows(self, body: bytes, files: list[bytes]) -> Batch:
        if len(files) > 1:
            message = "Send one table file in a request."
            raise InvalidInput(message, code="invalid_body", field="file")
        return self._csv.read(files[0]) if files else self._json.read(body)


class _TextCodec(_TableCodec):
    """For a table with text. If that is its only column, it may be the whole body, or spoken."""

    def __init__(self, model: ModelVersion) -> None:
        super().__init__(model)
        self._name, self._table = model.name, cast(TableInput, model.manifest.input)
        self._text = TextReader(model.prepared(make_scanner).rows)
        self._has_b64_column = any(column.name.endswith("b64") for column in self._table.columns)

    def read_quickly(self, body: bytes, content_type: bytes) -> Batch | None:
        if is_recording(body) or self._is_base64(body, content_type):
            return None
        if not self._is_text(body, content_type):
            return super().read_quickly(body, content_type)
        return self._text.read(body) if len(body) <= QUICK_PARSED_BYTES else None

    def read(self, body: bytes, content_type: bytes, query: str) -> Batch | Recordings:
        if self._is_text(body, content_type) and not is_recording(body):
            return self._text.read(body)
        files, form = _uploads(body, content_type)
        is_sound = any(map(is_recording, files)) or (files and _AUDIO_TYPE.match(content_type))
        if is_sound or self._is_base64(body, content_type):
            check_takes_recordings(self._name, self._table)
            return Recordings(files or encoded_files(body), hints_in(_parsed(query), form))
        try:
            return self._read_rows(body, files)
        except InvalidInput as error:
            if self._table.is_one_text and error.code == "missing_field" and error.row is None:
                error.args = (f"{error} A text by itself goes as Content-Type: text/plain.",)
            raise

    def write(self, examples: Decoded, outputs: Outputs) -> Body:
        return self._writer.write(outputs, examples.warnings, outputs.get(TRANSCRIPTS))

    def _is_text(self, body: bytes, content_type: bytes) -> bool:
        return self._table.is_one_text and self._text.takes(body, content_type)

    def _is_base64(self, body: bytes, content_type: bytes) -> bool:
        return has_encoded_files(body) and _is_json(body, content_type) and not self._has_b64_column


class _MediaCodec(Codec):
    def __init__(self, model: ModelVersion) -> None:
        super().__init__(model)
        self._files = model.prepared(make_file_reader)

    def read_quickly(self, body: bytes, content_type: bytes) -> Batch | None:
        if not self._files.is_warm:
            return None
        if not _is_json(body, content_type):
            return self._files.scan([body])
        return self._files.scan(encoded_files(body)) if len(body) <= _QUICK_BASE64_BYTES else None

    def read(self, body: bytes, content_type: bytes, query: str) -> Decoded:
        files, _ = _uploads(body, content_type)
        return self._files.read(files or encoded_files(body))


class _SpeechCodec(Codec):
    def read(self, body: bytes, content_type: bytes, query: str) -> Recordings:
        files, form = _uploads(body, content_type)
        return Recordings(files or encoded_files(body), hints_in(_parsed(query), form))


class _ImportedCodec(Codec):
    """`instances` are rows and give `predictions`; `inputs` are tensors and give `outputs`."""

    def __init__(self, model: ModelVersion) -> None:
        super().__init__(model)
        self._about = {"model": model.name, "version": model.version}
        self._max_rows = model.options.max_rows

    def read(self, body: bytes, content_type: bytes, query: str) -> Decoded:
        content = parse_json(body)
        if isinstance(content, dict) and "inputs" in content and "instances" not in content:
            return NamedTensors(content["inputs"])
        return Instances(instances_in(content, self._max_rows))

    def write(self, examples: Decoded, outputs: Outputs) -> Body:
        if isinstance(examples, Instances):
            return super().write(examples, outputs)
        tensors = {
            name: plain(output) if _is_scalar(output) else Converted(output, plain)
            for name, output in outputs.items()
        }
        answer = tensors if len(tensors) > 1 else tensors.popitem()[1]
        return body_of(write_large_json(self._about | {"outputs": answer, "warnings": []}))


_CODECS: dict[type, type[Codec]] = {
    TableInput: _TableCodec,
    ImageInput: _MediaCodec,
    AudioInput: _MediaCodec,
    SpeechInput: _SpeechCodec,
    Tensors: _ImportedCodec,
}


def make_codec(model: ModelVersion) -> Codec:
    source = model.manifest.input
    has_text = isinstance(source, TableInput) and source.text_places
    return (_TextCodec if has_text else _CODECS[type(source)])(model)


def _is_scalar(output: OutputValue) -> bool:
    return not isinstance(output, list) and not output.ndim


def _is_json(body: bytes, content_type: bytes) -> bool:
    return bool(_JSON_START.match(body) or _JSON_TYPE.match(content_type))


def _uploads(body: bytes, content_type: bytes) -> tuple[list[bytes], Fields]:
    """The files that a body is or holds, none if it is JSON; and a form's other fields."""
    if _is_json(body, content_type):
        return [], MultiDict()
    if not _FORM_TYPE.match(content_type):
        return [body], MultiDict()
    fields, files = read_form(body, content_type.decode("latin-1"))
    if not files:
        message = "The form has no file in a field called 'file'."
        raise InvalidInput(message, code="invalid_body", field="file")
    return files, fields


def _parsed(query: str) -> Fields:
    return MultiDict(parse_qsl(query))
