"""The memory that decoding a picture takes at its peak, judged from its header alone.

The figures are measured. Pillow keeps four bytes for a pixel, whatever the number of its colours.
"""

import math
from typing import Any

from PIL import Image
from PIL.ExifTags import Base

from milliner_models.inputs.media.deep_grey import is_deep_grey
from milliner_models.inputs.media.heic import is_shrunk_in_strips
from milliner_models.inputs.media.jpeg import buffer_bytes
from milliner_models.inputs.media.webp import LargeWebP

_PIXEL_BYTES = 4
# A decoder's tables and threads, and copies of the file and of its metadata.
_FIXED_BYTES, _FILE_COPIES = 1 << 20, 2
# Pillow's limits for a PNG's texts.
_MOST_TEXTS, _TEXT_BYTES = 64, 1 << 20
# For a pixel: up to four planes of 16 bits, the colours, and a copy of those for Python.
_AVIF_BYTES = 16


def decoding_bytes(image: Image.Image, content: bytes, side: int) -> int:
    """`image` is `content`, opened and not loaded. It is to be shrunk to at most `side` pixels."""
    pixels, height = image.width * image.height, image.height
    if image.format == "JPEG":
        # The decoder shrinks by up to 8 as it goes, and leaves half as many again as are needed.
        spare = max(1, min(image.size) // math.ceil(1.5 * side))
        scale = min(8, 1 << spare.bit_length() - 1)
        each, height = buffer_bytes(content) + 2 * _PIXEL_BYTES / scale**2, height // scale
    elif image.format == "PNG":
        each = _plain(image) + min(compressed_texts(content), _MOST_TEXTS) * _TEXT_BYTES / pixels
    elif isinstance(image, LargeWebP):
        each = image.pixel_bytes
    elif image.format == "WEBP":
        # Two canvases, a copy for Python, and the image.
        each = 4 * _PIXEL_BYTES
    elif image.format == "HEIF":
        each = _heic(image, side)
    elif image.format == "AVIF":
        each = _plain(image) + _AVIF_BYTES
    elif image.format == "TIFF":
        # It may be turned upright at its full size.
        each = _plain(image) + _PIXEL_BYTES + _tiff_block(image) / pixels
    else:
        # A GIF's backdrop, or a BMP's unpacked runs.
        each = _plain(image) + 2
    narrowed = side * height * _PIXEL_BYTES
    return int(each * pixels) + narrowed + _FIXED_BYTES + _FILE_COPIES * len(content)


def compressed_texts(png: bytes) -> int:
    """At most. Each can stand for a thousand times its size."""
    return png.count(b"zTXt") + png.count(b"iTXt")


def _tiff_block(image: Any) -> int:
    """A strip or a tile is unpacked whole, and a tile may be far larger than its picture."""
    tags = image.tag_v2
    rows = min(tags.get(Base.RowsPerStrip, image.height), image.height)
    pixels = tags.get(Base.TileWidth, image.width) * tags.get(Base.TileLength, rows)
    bits = max(tags.get(Base.BitsPerSample, (1,))) * tags.get(Base.SamplesPerPixel, 1)
    return int(pixels * max(_PIXEL_BYTES, bits / 8))


def _plain(image: Image.Image) -> int:
    """The decoded picture, and its copies on the way to plain channels."""
    if is_deep_grey(image):
        return 10 if image.mode.startswith("I;16") else 14
    own = 1 if image.mode in ("1", "L", "P") else _PIXEL_BYTES
    if image.has_transparency_data:
        # It is made RGBA, and then premultiplied.
        return own + _PIXEL_BYTES * (1 if image.mode == "RGBA" else 2)
    return own + (0 if image.mode in ("L", "RGB") else _PIXEL_BYTES)


def _heic(image: Image.Image, side: int) -> int:
    """libheif goes from YCbCr to RGB through full planes of each, but for the usual photograph."""
    is_even = image.width % 2 == image.height % 2 == 0
    sample_bytes = 1 if image.info.get("bit_depth", 8) <= 8 else 2
    if image.mode == "RGB" and image.info.get("chroma") == 420 and is_even:
        is_usual = sample_bytes == 1 and image.info.get("nclx_profile", {}).get(
            "full_range_flag", 1
        )
        return 6 if is_usual and is_shrunk_in_strips(image, side) else 8
    return (4 if image.has_transparency_data else 3) * (2 * sample_bytes + 1) + 1
