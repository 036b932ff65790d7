"""Files -> a model's examples: the one preparation behind training, the server and `predict`."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from milliner_models.engines.windows.layout import cut, lay_out
from milliner_models.errors import InvalidInput
from milliner_models.inputs.media.audio import decode_audio, plain_wav
from milliner_models.inputs.media.loudest import loudest_part
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch
from milliner_models.spec.schema import AudioInput, ImageInput
from milliner_models.system.cores import map_in_threads
from milliner_models.system.memory import reserve
from milliner_models.system.slices import checkpoint

Media: TypeAlias = ImageInput | AudioInput

MAX_RECORDING_SECONDS = 600.0

# Smaller files take so little decoding that threads would only queue for the GIL.
_THREADED_BYTES = {ImageInput: 20_000, AudioInput: 200_000}
_QUICK_SAMPLES = 1 << 16


def media_batch(files: Sequence[bytes], input: Media, threads: int = 1) -> Batch:
    values = empty_examples(len(files), input)

    def prepare_row(row: int) -> None:
        checkpoint(len(files))
        try:
            values[row] = prepare(files[row], input)
        except InvalidInput as error:
            raise type(error)(f"Row {row}: {error}", code=error.code, row=row) from error

    threads = threads if worth_threads([*map(len, files)], input) else 1
    map_in_threads(prepare_row, range(len(files)), threads)
    return Batch(values, [])


def empty_examples(rows: int, input: Media) -> Array:
    dtype = np.dtype(np.uint8 if isinstance(input, ImageInput) else np.float32)
    reserve(rows * math.prod(input.shape) * dtype.itemsize, "its examples")
    return np.empty((rows, *input.shape), dtype)


def prepare(content: bytes, input: Media) -> Array:
    if isinstance(input, AudioInput):
        samples = decode_audio(content, input.sample_rate, MAX_RECORDING_SECONDS)
        return leading_window(samples, input)

    from milliner_models.inputs.media.pictures import decode_picture

    return decode_picture(content, input)


def leading_window(samples: Array, input: AudioInput) -> Array:
    """The one window that best stands for a recording."""
    if not input.windowed:
        return loudest_part(samples, input.samples)
    return np.asarray(cut(samples, lay_out(samples, input).starts[-1:], input.samples)[0])


def is_quick(content: bytes, input: Media) -> bool:
    """Whether a file is so small and plain that preparing it cannot take long."""
    if isinstance(input, AudioInput):
        most = min(_QUICK_SAMPLES, input.samples) if input.windowed else _QUICK_SAMPLES
        return plain_wav(content, input.sample_rate, most) is not None

    from milliner_models.inputs.media.pictures import TINY_PIXELS, is_tiny_png

    return input.fit != "ink" and input.height * input.width <= TINY_PIXELS and is_tiny_png(content)


def worth_threads(file_sizes: Sequence[int], input: Media) -> bool:
    return sum(file_sizes) > len(file_sizes) * _THREADED_BYTES[type(input)]
