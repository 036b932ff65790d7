"""Opens a picture with its format's own class, and reads no more than the header.

`Image.open` would bring Pillow's own pixel limit, which is below some phones' photos.
"""

import io
import re
import threading
from typing import Any

from PIL import Image

from milliner_models.errors import InvalidInput
from milliner_models.inputs.media.jpeg import frame_pixels, with_an_end
from milliner_models.inputs.media.signatures import PICTURES
from milliner_models.inputs.media.webp import open_webp

MAX_PIXELS = 70_000_000
# A camera's JPEG is shrunk as it is decoded, so its full size is never in memory.
MAX_CAMERA_PIXELS = 250_000_000

_PILLOW_LIMIT_LOCK = threading.Lock()
_SIGNATURES = {format: re.compile(start, re.DOTALL) for format, start in PICTURES.items()}
_NEW_SUBFILE_TYPE, _IS_PREVIEW = 254, 1
# The tiles of an AVIF may overhang a small picture.
_TILE_PIXELS = 512 * 512


def picture_format(content: bytes) -> str | None:
    return next((format for format, start in _SIGNATURES.items() if start.match(content)), None)


def open_header(content: bytes, format: str) -> Any:
    file = io.BytesIO(content)
    match format:
        case "JPEG":
            return _open_jpeg(content)
        case "PNG":
            from PIL.PngImagePlugin import PngImageFile

            return PngImageFile(file)
        case "WebP":
            return open_webp(content)
        case "HEIC":
            from pillow_heif import HeifImageFile

            return HeifImageFile(file)
        case "AVIF":
            from PIL.AvifImagePlugin import AvifImageFile

            return AvifImageFile(file)
        case "GIF":
            from PIL.GifImagePlugin import GifImageFile

            return GifImageFile(file)
        case "BMP":
            from PIL.BmpImagePlugin import BmpImageFile

            return BmpImageFile(file)
        case _:
            return _open_tiff(file)


def check_avif_frames(content: bytes, pixels: int) -> None:
    """Fails if a frame is larger than the header says: libavif would decode it, and shrink it."""
    import av

    with av.open(io.BytesIO(content), "r", "mov", options={"max_pixels": "1"}) as container:
        unseen = set(container.streams.video)
        for packet in container.demux(*unseen):
            if packet.stream in unseen:
                decoder: Any = av.CodecContext.create("libdav1d", "r")
                decoder.options = {"max_pixels": str(2 * pixels + _TILE_PIXELS)}
                decoder.decode(packet)
                decoder.decode(None)
                unseen.remove(packet.stream)
            if not unseen:
                return


def _open_jpeg(content: bytes) -> Any:
    from PIL.JpegImagePlugin import JpegImageFile

    file = io.BytesIO(with_an_end(content))
    if frame_pixels(content) <= MAX_PIXELS:
        return JpegImageFile(file)
    # This class applies Pillow's limit too, which the rest of the process must get back.
    with _PILLOW_LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_CAMERA_PIXELS
        try:
            return JpegImageFile(file)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _open_tiff(file: io.BytesIO) -> Any:
    from PIL.TiffImagePlugin import TiffImageFile

    image = TiffImageFile(file)
    if image.tag_v2.get(_NEW_SUBFILE_TYPE, 0) & _IS_PREVIEW:
        raise InvalidInput(
            "The file starts with a preview, as a camera's raw file does. Save it as a JPEG.",
            code="invalid_image",
        )
    return image
