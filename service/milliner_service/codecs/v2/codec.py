"""For each kind of input, how a request's tensors are read and its response is written."""

import contextlib
import math
from abc import ABC, abstractmethod
from typing import cast

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.inputs.media.audio_packets import too_long
from milliner_models.inputs.media.batches import MAX_RECORDING_SECONDS
from milliner_models.runtimes.imported import NamedTensors
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.sound import Sounds
from milliner_models.runtimes.speech import Recordings
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch
from milliner_models.spec.predictions import WINDOWS
from milliner_models.spec.schema import AudioInput, ImageInput, SpeechInput, TableInput, Tensors
from milliner_models.spec.tensors import as_tensor, bad_tensor
from milliner_models.spec.windows import fields_with_windows
from milliner_service.codecs.readers import make_file_reader, make_scanner
from milliner_service.codecs.scanner import QUICK_BYTES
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
        fields = fields_with_windows(model.manifest.input, model.manifest.output)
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
    """Takes files, or pixels that are already prepared."""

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

    def _examples(self, tensors: dict[str, Sent]) -> Batch | Sounds:
        name, tensor = _only(tensors)
        if tensor.dtype != object:
            return self._prepared(name, tensor)
        return self._files.read(_files(name, tensor))

    def _prepared(self, name: str, tensor: Array) -> Batch:
        shape = self._declared["shape"]
        if [-1, *tensor.shape[1:]] != shape:
            raise bad_tensor(name, f"must hold files, or have the shape {shape}")
        return Batch(as_tensor(tensor, self._declared["datatype"], name), [])


class _SoundCodec(_MediaCodec):
    """Takes files, or samples: a window's, or any number if the model hears them throughout."""

    _source: AudioInput

    def read_quickly(self, body: bytes, header: bytes | None) -> tuple[Batch, Requested] | None:
        with contextlib.suppress(InvalidInput):  # another length, which `read` judges
            if (found := super().read_quickly(body, header)) and WINDOWS not in found[1].outputs:
                return found
        return None

    def read(self, body: bytes, header: bytes | None) -> tuple[Decoded, Requested]:
        tensors, requested = decode(body, header)
        (name, tensor), source = _only(tensors), self._source
        with_windows = WINDOWS in requested.outputs
        if tensor.dtype == object:
            sounds = cast(Sounds, self._files.read(_files(name, tensor)))
            return sounds._replace(with_windows=with_windows), requested
        if source.windowed and tensor.ndim == 2 and tensor.shape[1] not in (0, source.samples):
            if tensor.shape[1] > MAX_RECORDING_SECONDS * source.sample_rate:
                raise too_long(MAX_RECORDING_SECONDS)
            samples = _checked_samples(name, as_tensor(tensor, "FP32", name))
            return Sounds(list(samples), with_windows), requested
        batch = self._prepared(name, tensor)
        return Sounds(list(batch.values), True) if with_windows else batch, requested

    def _prepared(self, name: str, tensor: Array) -> Batch:
        return Batch(_checked_samples(name, super()._prepared(name, tensor).values), [])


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
    AudioInput: _SoundCodec,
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


def _checked_samples(name: str, samples: Array) -> Array:
    if samples.size and not -8 <= samples.min() <= samples.max() <= 8:
        raise bad_tensor(name, "must hold samples from -1 to 1")
    return samples


def _files(name: str, tensor: Array) -> list[bytes]:
    files: list[bytes] = tensor.ravel().tolist()
    if not all(isinstance(file, bytes) for file in files):
        raise bad_tensor(name, "must hold files, as binary BYTES")
    return files
