"""What a folder holds, judged from a sample of its files, and the input that suits it."""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.inputs.media import audio, pictures
from milliner_models.inputs.media.batches import MAX_RECORDING_SECONDS
from milliner_models.inputs.media.deep_grey import Levels, levels_for
from milliner_models.inputs.media.loudest import loudest_part
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import ImageInput
from milliner_training.data.media import sound
from milliner_training.data.media.files import LabelledFiles

_SAMPLE = 64
_LEAST_SIDE = 8
NETWORK_SIDE = 64
_PHOTO_SIDE = 96
# The memory for all the photos. Past it, they are read smaller than the backbone's own size.
_PHOTO_BYTES = 3 << 30


class PictureSample(NamedTuple):
    """A sample of a folder's `total` pictures, with their median size."""

    contents: list[bytes]
    height: int
    width: int
    total: int

    @property
    def are_photos(self) -> bool:
        return min(self.height, self.width) >= _PHOTO_SIDE

    def levels(self) -> Levels | None:
        """The scale of the grey pictures that have more than eight bits, if there are any."""
        ranges = []
        for content in self.contents:
            with contextlib.suppress(InvalidInput):
                ranges.append(pictures.grey_levels(content))
        return levels_for([found for found in ranges if found])

    def input_for_network(self, side: int | None) -> ImageInput:
        """The pictures' own shape, shrunk until a network can learn from scratch in good time."""
        longer = max(self.height, self.width)
        scale = (side or min(longer, NETWORK_SIDE)) / longer
        height, width = (max(_LEAST_SIDE, round(scale * n)) for n in (self.height, self.width))
        return ImageInput(height, width, 3 if any(map(_has_colour, self.contents)) else 1)

    def input_for_backbone(self, size: tuple[int, int], side: int | None) -> ImageInput:
        if not self.are_photos:
            return self.input_for_network(side or max(self.height, self.width))
        longer = max(size)
        affordable = math.isqrt(_PHOTO_BYTES // (3 * self.total)) // 32 * 32
        scale = (side or min(longer, max(affordable, NETWORK_SIDE))) / longer
        height, width = (max(1, round(scale * n)) for n in size)
        return ImageInput(height, width, 3, "crop")


def sample_folder(files: LabelledFiles) -> PictureSample | list[Array]:
    """Some of the pictures, or some of the recordings as samples."""
    sample = files.sample(_SAMPLE)
    others = [content for content in sample if not pictures.is_picture(content)]
    sizes, readable, clips = [], [], []
    for content in filter(pictures.is_picture, sample):
        with contextlib.suppress(InvalidInput):
            sizes.append(pictures.picture_size(content))
            readable.append(content)
    # An iPhone's live photo comes with a film, so recordings must be the clear majority.
    if len(others) > 2 * len(sizes):
        for content in others:
            with contextlib.suppress(InvalidInput):
                clip = audio.decode_audio(content, sound.RATE, MAX_RECORDING_SECONDS)
                length = min(len(clip), int(sound.MOST_SECONDS * sound.RATE))
                clips.append(loudest_part(clip, length))
    if len(clips) > 2 * len(sizes):
        return clips
    if not sizes:
        first = files.learned.paths[0]
        raise InvalidInput(
            f"The files in {files.source}, such as {first}, are neither readable pictures "
            f"({pictures.FORMATS}) nor readable recordings ({audio.FORMATS}) of up to "
            f"{MAX_RECORDING_SECONDS:.0f} seconds."
        )
    height, width = np.median(sizes, axis=0).round().astype(int).tolist()
    return PictureSample(readable, height, width, len(files))


def _has_colour(content: bytes) -> bool:
    with contextlib.suppress(InvalidInput):
        return bool(np.ptp(pictures.decode_picture(content, ImageInput(32, 32, 3)), 2).max() > 8)
    return False
