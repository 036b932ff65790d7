"""The bytes of a picture -> upright uint8 pixels. The format is known by the bytes alone."""

import contextlib
import functools
import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from milliner_models.errors import InvalidInput, MillinerError, TooLarge
from milliner_models.inputs.media.deep_grey import in_eight_bits, is_deep_grey, value_range
from milliner_models.inputs.media.heic import HeicInStrips, is_shrunk_in_strips
from milliner_models.inputs.media.ink import centred_ink
from milliner_models.inputs.media.picture_costs import compressed_texts, decoding_bytes
from milliner_models.inputs.media.picture_formats import (
    MAX_CAMERA_PIXELS,
    MAX_PIXELS,
    check_avif_frames,
    open_header,
    picture_format,
)
from milliner_models.inputs.media.webp import LargeWebP
from milliner_models.spec.arrays import Array
from milliner_models.spec.drawings import WORKING_SIDE
from milliner_models.spec.schema import ImageInput
from milliner_models.system.memory import reserved

MAX_BYTES = 1 << 28
MAX_SIDE = 65_535
FORMATS = "JPEG, PNG, WebP, HEIC, AVIF, GIF, TIFF or BMP"
TINY_PIXELS, _TINY_BYTES = 64 * 64, 8192

_LIMITS = (
    f"the limits are {MAX_PIXELS // 10**6} megapixels, or {MAX_CAMERA_PIXELS // 10**6} for a JPEG "
    f"that is not progressive, and {MAX_SIDE:,} a side"
)
# A decoder waits for the GIL after each block of bytes, so the blocks are large.
_DECODED_AT_ONCE = 1 << 20
# A picture whose colours all lie this near to white would not show on it.
_NEAR_WHITE = 1 / 8
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ON_ITS_SIDE = (5, 6, 7, 8)


def is_picture(content: bytes) -> bool:
    """Whether a file with these first 40 bytes claims to be in one of the formats."""
    return picture_format(content) is not None


def picture_size(content: bytes) -> tuple[int, int]:
    """The upright height and width."""
    with _opened(content) as image:
        width, height = image.size
        return (width, height) if _orientation(image) in _ON_ITS_SIDE else (height, width)


def grey_levels(content: bytes) -> tuple[float, float] | None:
    """The least and the greatest value of a grey picture that has over eight bits a pixel."""
    with _opened(content) as image:
        return value_range(np.asarray(image)) if is_deep_grey(image) else None


def decode_picture(content: bytes, input: ImageInput) -> Array:
    """Pixels of `input.shape`, in sRGB or grey."""
    side = WORKING_SIDE if input.fit == "ink" else max(input.height, input.width)
    with _opened(content, side) as image:
        orientation = _orientation(image)
        size = (input.width, input.height)
        if input.fit == "ink":
            scale = min(1, WORKING_SIDE / max(image.size))
            size = (math.ceil(image.width * scale), math.ceil(image.height * scale))
        elif orientation in _ON_ITS_SIDE:
            size = size[::-1]
        small = _resized(_source(image, content, side), size, input)
        small = _in_srgb(small, image.info.get("icc_profile"))
    if orientation in _UPRIGHT:
        small = small.transpose(_UPRIGHT[orientation])
    if input.fit == "ink":
        ink = centred_ink(np.asarray(small.convert("RGBA")), input.height, input.width)
        return np.repeat(ink[:, :, None], input.channels, axis=2)
    if small.mode == "RGBA":
        small = _on_backdrop(small)
    mode = "L" if input.channels == 1 else "RGB"
    pixels = (small if small.mode == mode else small.convert(mode)).tobytes()
    return np.ndarray(input.shape, np.uint8, pixels)


def is_tiny_png(content: bytes) -> bool:
    """Whether decoding is sure to take no time to speak of."""
    if len(content) > _TINY_BYTES or picture_format(content) != "PNG" or compressed_texts(content):
        return False
    with _opened(content) as image:
        return image.width * image.height <= TINY_PIXELS


@contextlib.contextmanager
def _opened(content: bytes, side: int = 1) -> Iterator[Image.Image]:
    """With the memory reserved to decode it and shrink it to `side`."""
    if len(content) > MAX_BYTES:
        raise TooLarge(f"The picture has {len(content):,} bytes; the limit is {MAX_BYTES:,}.")
    format = picture_format(content)
    if format is None:
        problem = f"is not a {FORMATS} picture" if content else "is empty"
        raise InvalidInput(f"The file {problem}.", code="invalid_image")
    try:
        image = open_header(content, format)
        _check_size(image)
        image.decodermaxblock = _DECODED_AT_ONCE
        what = f"a picture of {image.width:,} by {image.height:,} pixels"
        with reserved(decoding_bytes(image, content, side), what), contextlib.closing(image):
            yield image
    except MillinerError:
        raise
    except Image.DecompressionBombError as error:
        raise TooLarge(f"The picture has too many pixels; {_LIMITS}.") from error
    except Exception as error:  # the decoders' errors share no narrower base class
        raise InvalidInput("The picture is damaged or cut short.", code="invalid_image") from error


def _check_size(image: Image.Image) -> None:
    from_camera = image.format == "JPEG" and not image.info.get("progressive")
    limit = MAX_CAMERA_PIXELS if from_camera else MAX_PIXELS
    if image.width * image.height > limit or max(image.size) > MAX_SIDE:
        raise TooLarge(f"The picture is {image.width:,} by {image.height:,} pixels; {_LIMITS}.")


def _orientation(image: Image.Image) -> object:
    if image.format == "TIFF":
        return None  # Pillow turns it
    if image.format == "PNG":
        image.load()  # its EXIF may follow the pixels, whose damage must not pass unseen below
        if not image.info:
            return None
    with contextlib.suppress(Exception):  # viewers show a picture whose EXIF is damaged
        return image.getexif().get(ExifTags.Base.Orientation)
    return None


def _source(image: Image.Image, content: bytes, side: int) -> Image.Image:
    """What is resized: the opened picture, unless there is a leaner way to its pixels."""
    if isinstance(image, LargeWebP):
        return image.decoded()
    if image.format == "AVIF":
        check_avif_frames(content, image.width * image.height)
    return HeicInStrips(content) if is_shrunk_in_strips(image, side) else image


def _resized(image: Image.Image, size: tuple[int, int], input: ImageInput) -> Image.Image:
    # A JPEG is shrunk roughly as it is decoded, so it needs pixels to spare. The draft of a HEIC
    # is its thumbnail, which need not show the picture that people see.
    spare = (int(size[0] * 1.5), int(size[1] * 1.5))
    drafted = image.draft(None, spare) if image.format == "JPEG" else None
    image, crop = _with_plain_channels(image, input), input.fit == "crop"
    width, height = drafted[1][2:] if drafted else image.size
    scale = min(width / size[0], height / size[1])
    left = max(0, (width - size[0] * scale) / 2) if crop else 0
    top = max(0, (height - size[1] * scale) / 2) if crop else 0
    box = (left, top, width - left, height - top)
    small = image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=2.0)
    if small.mode == "RGBA" and small.getbbox() is None and image.getbbox() is None:
        # Some programs leave every opacity at zero. A cleared canvas has just one colour.
        colours = image.convert("RGB")
        return small if colours.getcolors(1) else _resized(colours, size, input)
    return small.convert("RGB") if small.mode == "RGBX" else small


def _with_plain_channels(image: Image.Image, input: ImageInput) -> Image.Image:
    """Eight bits a channel and no palette: L, RGB, RGBX, CMYK or RGBA."""
    image.load()
    if is_deep_grey(image):
        return in_eight_bits(image, input.levels)
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in ("L", "RGB", "RGBX", "CMYK") else image.convert("RGB")


def _on_backdrop(image: Image.Image) -> Image.Image:
    """On white, or on black if it would not show on white."""
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    # Measured against the opacity, since shrinking fades a thin stroke of any colour.
    if 255 - np.asarray(on_white).min() >= _NEAR_WHITE * np.asarray(image)[..., 3].max():
        return on_white
    return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """iPhones save Display P3, and a CMYK picture's numbers mean little without its profile."""
    transform = profile and image.mode != "L" and _srgb_transform(profile, image.mode)
    return transform.apply(image) if transform else image


@functools.lru_cache(maxsize=4)
def _srgb_transform(profile: bytes, mode: str) -> Any:
    from PIL import ImageCms

    wanted = "RGB" if mode == "CMYK" else mode
    with contextlib.suppress(ImageCms.PyCMSError):  # damaged, or made for other channels
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, wanted)
    return None
