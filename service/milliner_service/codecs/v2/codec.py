"""For each kind of input, how a request's tensors are read and its response is written."""

import math
from abc import ABC, abstractmethod

import numpy as np

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.runtimes.imported import NamedTensors
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.speech import Recordings
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch
from milliner_models.spec.result import declared_fields
from milliner_models.spec.schema import AudioInput, ImageInput, SpeechInput, TableInput, Tensors
from milliner_models.spec.tensors import as_tensor, bad_tensor
from milliner_service.codecs.fast_json.scanner import QUICK_BYTES
from milliner_service.codecs.readers import make_file_reader, make_scanner
from milliner_service.codecs.v2.replies import ImportedReplyWriter, ReplyWriter
from milliner_service.codecs.v2.requests import Requested, Sent, decode, json_length
from milliner_service.codecs.v2.signature import inputs_of
from milliner_service.codecs.v2.table import TensorReader
from milliner_service.core.model_version import ModelVersion
from milliner_service.settings import MAX_FILES

# What the event loop parses in about a millisecond, should the scanner give up.
_QUICK_JSON_BYTES = 128 * 1024


class Codec(ABC):
    """`header` is the length of the JSON that starts a body, if binary tensors follow it."""

    _writer_type = ReplyWriter

    def __init__(self, model: ModelVersion) -> None:
        fields = declared_fields(model.manifest.output)
        self.write = self._writer_type(model.name, model.version, fields).write

    def read_quickly(self, body: bytes, header: bytes | None) -> tuple[Batch, Requested] | None:
        """What `read` would give, if that takes about a millisecond at most."""
        return None

    def read(self, body: bytes, header: bytes | None) -> tuple[Decoded, Requested]:
        tensors, requested = decode(body, header)
        return self._examples(tensors), requested

    @abstractmethod
    def _examples(self, tensors: dict[str, Sent]) -> Decoded: ...


class _TableCodec(Codec):
    def __init__(self, model: ModelVersion) -> None:
        super().__init__(model)
        scanner = model.prepared(make_scanner)
        self._reader, self._quick_bytes = TensorReader(scanner), scanner.quick_bytes

    def read_quickly(self, body: bytes, header: bytes | None) -> tuple[Batch, Requested] | None:
        if len(body) > self._quick_bytes or not _is_small(body, header):
            return None
        tensors, requested = decode(body, header)
        batch = self._reader.scan(tensors, on_loop=True)
        return None if batch is None else (batch, requested)

    def _examples(self, tensors: dict[str, Sent]) -> Batch:
        return self._reader.read(tensors)


class _MediaCodec(Codec):
    """Takes files, or pixels or samples that are already prepared."""

    def __init__(self, model: ModelVersion) -> None:
        super().__init__(model)
        self._files, self._source = model.prepared(make_file_reader), model.manifest.input
        (self._declared,) = inputs_of(self._source)

    def read_quickly(self, body: bytes, header: bytes | None) -> tuple[Batch, Requested] | None:
        if not (header and _is_small(body, header)):
            return None
        tensors, requested = decode(body, header)
        name, tensor = _only(tensors)
        if tensor.dtype != object:
            return self._prepared(name, tensor), requested
        batch = self._files.scan(_files(name, tensor)) if self._files.is_warm else None
        return None if batch is None else (batch, requested)

    def _examples(self, tensors: dict[str, Sent]) -> Batch:
        name, tensor = _only(tensors)
        if tensor.dtype != object:
            return self._prepared(name, tensor)
        return self._files.read(_files(name, tensor))

    def _prepared(self, name: str, tensor: Array) -> Batch:
        shape = self._declared["shape"]
        if [-1, *tensor.shape[1:]] != shape:
            raise bad_tensor(name, f"must hold files, or have the shape {shape}")
        values = as_tensor(tensor, self._declared["datatype"], name)
        if isinstance(self._source, AudioInput) and not (np.abs(values) <= 8).all():
            raise bad_tensor(name, "must hold samples from -1 to 1")
        return Batch(values, [])


class _SpeechCodec(Codec):
    def _examples(self, tensors: dict[str, Sent]) -> Recordings:
        return Recordings(_files(*_only(tensors)))


class _ImportedCodec(Codec):
    _writer_type = ImportedReplyWriter

    def _examples(self, tensors: dict[str, Sent]) -> NamedTensors:
        return NamedTensors({name: tensor.array() for name, tensor in tensors.items()})


_CODECS: dict[type, type[Codec]] = {
    TableInput: _TableCodec,
    ImageInput: _MediaCodec,
    AudioInput: _MediaCodec,
    SpeechInput: _SpeechCodec,
    Tensors: _ImportedCodec,
}


def make_codec(model: ModelVersion) -> Codec:
    return _CODECS[type(model.manifest.input)](model)


def _is_small(body: bytes, header: bytes | None) -> bool:
    return len(body) <= QUICK_BYTES and json_length(body, header) <= _QUICK_JSON_BYTES


def _only(tensors: dict[str, Sent]) -> tuple[str, Array]:
    if len(tensors) != 1:
        raise InvalidInput("This model takes one input tensor.", code="invalid_tensor")
    name, sent = tensors.popitem()
    if not sent.shape:
        raise bad_tensor(name, "needs an axis for its rows")
    if (count := math.prod(sent.shape) if sent.datatype == "BYTES" else sent.shape[0]) > MAX_FILES:
        raise TooLarge(f"The request has {count:,} examples; the limit is {MAX_FILES}.")
    return name, sent.array()


def _files(name: str, tensor: Array) -> list[bytes]:
    files: list[bytes] = tensor.ravel().tolist()
    if not all(isinstance(file, bytes) for file in files):
        raise bad_tensor(name, "must hold files, as binary BYTES")
    return files
