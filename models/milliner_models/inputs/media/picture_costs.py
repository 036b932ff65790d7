"""The memory that decoding a picture takes at its peak, judged from its header alone.

The figures are measured. Pillow keeps four bytes for a pixel, whatever the number of its colours.
"""

import math
import re

from PIL import Image

from milliner_models.inputs.media.heic import is_shrunk_in_strips
from milliner_models.inputs.media.webp import LargeWebP

_PIXEL_BYTES = 4
# A decoder's tables and threads, and copies of the file and of its metadata.
_FIXED_BYTES, _FILE_COPIES = 1 << 20, 2
# Pillow's limits for a PNG's texts.
_MOST_TEXTS, _TEXT_BYTES = 64, 1 << 20

_JPEG_MARKER = re.compile(rb"\xff([^\x00\xff])")
_MARKERS_WITH_NO_LENGTH = bytes([0x01, *range(0xD0, 0xDA)])
_START_OF_SCAN = 0xDA
_SEQUENTIAL_FRAMES, _PROGRESSIVE_FRAMES = b"\xc0\xc1\xc9", b"\xc2\xca"
_FRAMES = _SEQUENTIAL_FRAMES + _PROGRESSIVE_FRAMES + b"\xc3\xc5\xc6\xc7\xcb\xcd\xce\xcf"


def decoding_bytes(image: Image.Image, content: bytes, side: int) -> int:
    """`image` is `content`, opened and not loaded. It is to be shrunk to at most `side` pixels."""
    pixels, height = image.width * image.height, image.height
    if image.format == "JPEG":
        # The decoder shrinks by up to 8 as it goes, and leaves half as many again as are needed.
        spare = max(1, min(image.size) // math.ceil(1.5 * side))
        scale = min(8, 1 << spare.bit_length() - 1)
        each, height = _jpeg_buffer(content) + 2 * _PIXEL_BYTES / scale**2, height // scale
    elif image.format == "PNG":
        each = _png(image) + min(compressed_texts(content), _MOST_TEXTS) * _TEXT_BYTES / pixels
    elif isinstance(image, LargeWebP):
        each = image.pixel_bytes
    elif image.format == "WEBP":
        # Two canvases, a copy for Python, and the image.
        each = 4 * _PIXEL_BYTES
    else:
        each = _heic(image, side)
    narrowed = side * height * _PIXEL_BYTES
    return int(each * pixels) + narrowed + _FIXED_BYTES + _FILE_COPIES * len(content)


def compressed_texts(png: bytes) -> int:
    """At most. Each can stand for a thousand times its size."""
    return png.count(b"zTXt") + png.count(b"iTXt")


def _jpeg_buffer(content: bytes) -> float:
    """For each pixel. Unless one scan has all, the whole picture is kept until the last scan."""
    at, frame, kind = 2, b"", 0
    while found := _JPEG_MARKER.search(content, at):
        marker, at = found[1][0], found.end()
        if marker == _START_OF_SCAN:
            break
        if marker not in _MARKERS_WITH_NO_LENGTH:
            end = at + int.from_bytes(content[at : at + 2])
            if marker in _FRAMES:
                frame, kind = content[at:end], marker
            at = end
    # The second of a channel's three bytes says how finely it is sampled, across and down.
    sampling = [divmod(byte, 16) for byte in frame[9::3]]
    if kind in _SEQUENTIAL_FRAMES and content[at + 2 : at + 3] == bytes([len(sampling)]):
        return 0
    finest = math.prod(map(max, zip(*sampling, strict=True)))
    samples = sum(across * down for across, down in sampling) / max(finest, 1)
    return samples * (2 if kind in _SEQUENTIAL_FRAMES + _PROGRESSIVE_FRAMES else 4)


def _png(image: Image.Image) -> int:
    if image.mode.startswith("I"):
        return 10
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
