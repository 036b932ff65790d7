"""One version's examples, as another version would read them."""

import io
import wave

import numpy as np

from milliner_models.columns.matching import Vocabulary
from milliner_models.columns.registry import type_of
from milliner_models.spec.arrays import Array
from milliner_models.spec.row_blocks import values_of
from milliner_models.spec.schema import AudioInput, ImageInput, Input, TableInput

# A model is not judged on pictures or clips that had to be enlarged by more than this.
_MOST_ENLARGEMENT = 1.5


def converted(X: Array, source: Input, wanted: Input) -> Array | None:
    """None if the examples hold too little of what `wanted` takes for that to be fair."""
    if isinstance(source, TableInput) and isinstance(wanted, TableInput):
        return _recoded(X, source, wanted)
    if source == wanted:
        return X
    if isinstance(source, ImageInput) and isinstance(wanted, ImageInput):
        return _resized(X, source, wanted)
    assert isinstance(source, AudioInput) and isinstance(wanted, AudioInput)
    return _resampled(X, source, wanted)


def _recoded(X: Array, source: TableInput, wanted: TableInput) -> Array:
    X = X.copy()
    for values, now, then in zip(values_of(X).T, source.columns, wanted.columns, strict=True):
        if (now.categories, now.other) != (then.categories, then.other):
            places = [*map(Vocabulary(then.categories).find, now.categories), None]
            unlisted = type_of(then).stand_in
            codes = np.array([*(unlisted if at is None else at for at in places), np.nan])
            values[:] = codes[np.fmax(values, -1).astype(np.int64)]
        elif now.offset != then.offset:
            values[:] = values.astype(np.float64) + (now.offset - then.offset)
    return X


def _resized(X: Array, source: ImageInput, wanted: ImageInput) -> Array | None:
    from PIL import Image

    from milliner_models.inputs.media.pictures import decode_picture

    enlargement = max(wanted.height / source.height, wanted.width / source.width)
    if enlargement > _MOST_ENLARGEMENT or wanted.channels > source.channels:
        return None
    if (source.fit == "ink") != (wanted.fit == "ink"):
        return None
    if wanted.fit == "ink":  # the strokes are centred already
        wanted = ImageInput(wanted.height, wanted.width, wanted.channels)

    def resized(pixels: Array) -> Array:
        file = io.BytesIO()
        image = Image.fromarray(pixels[:, :, 0] if source.channels == 1 else pixels)
        image.save(file, "PNG", compress_level=0)
        return decode_picture(file.getvalue(), wanted)

    return np.stack([resized(pixels) for pixels in X])


def _resampled(X: Array, source: AudioInput, wanted: AudioInput) -> Array | None:
    from milliner_models.inputs.media.batches import prepare

    faster = wanted.sample_rate / source.sample_rate
    if max(faster, wanted.samples / source.samples / faster) > _MOST_ENLARGEMENT:
        return None

    def resampled(clip: Array) -> Array:
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:
            writer.setparams((1, 4, source.sample_rate, 0, "NONE", ""))
            writer.writeframes((np.clip(clip, -1, 1) * 2.0**30).astype("<i4").tobytes())
        return prepare(file.getvalue(), wanted)

    return np.stack([resampled(clip) for clip in X])
