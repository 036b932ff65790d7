"""Files -> a model's examples: the one preparation behind training, the server and `predict`."""

from collections.abc import Sequence

import numpy as np

from milliner_models.arrays import Array
from milliner_models.batch import Batch
from milliner_models.errors import InvalidInput
from milliner_models.media.audio import decode_audio
from milliner_models.schema import AudioInput, ImageInput

MAX_RECORDING_SECONDS = 600.0


def media_batch(files: Sequence[bytes], input: ImageInput | AudioInput) -> Batch:
    values = empty_examples(len(files), input)
    for row, content in enumerate(files):
        try:
            values[row] = prepare(content, input)
        except InvalidInput as error:
            raise type(error)(f"Row {row}: {error}", code=error.code, row=row) from error
    return Batch(values, [])


def empty_examples(rows: int, input: ImageInput | AudioInput) -> Array:
    return np.empty((rows, *input.shape), np.uint8 if isinstance(input, ImageInput) else np.float32)


def prepare(content: bytes, input: ImageInput | AudioInput) -> Array:
    if isinstance(input, AudioInput):
        samples = decode_audio(content, input.sample_rate, MAX_RECORDING_SECONDS)
        return loudest_part(samples, input.samples)

    from milliner_models.media.pictures import decode_picture

    return decode_picture(content, input)


def loudest_part(samples: Array, length: int) -> Array:
    """The `length` samples that hold the most sound, centred, with silence where there are none."""
    samples = samples - samples.mean()  # some microphones add a constant
    so_far = np.square(np.pad(samples, length), dtype=np.float64).cumsum()
    loudness = so_far[length:] - so_far[:-length]
    # A short sound is in many windows that are all but equally loud: take the middle one.
    best = int(loudness.argmax())
    quieter = np.flatnonzero(loudness < 0.99 * loudness[best])
    first = quieter[quieter < best].max(initial=-1) + 1
    last = quieter[quieter > best].min(initial=len(loudness)) - 1
    start = (first + last) // 2 + 1
    return np.pad(samples, length)[start : start + length]
