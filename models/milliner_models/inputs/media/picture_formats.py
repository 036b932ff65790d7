"""Opens a picture with its format's own class, and reads no more than the header.

`Image.open` would bring Pillow's own pixel limit, which is below some phones' photos.
"""

import io
import re
from typing import Any

from milliner_models.errors import InvalidInput
from milliner_models.inputs.media.jpeg import with_an_end
from milliner_models.inputs.media.signatures import PICTURES
from milliner_models.inputs.media.webp import open_webp

_SIGNATURES = {format: re.compile(start, re.DOTALL) for format, start in PICTURES.items()}
_NEW_SUBFILE_TYPE, _IS_PREVIEW = 254, 1
# The tiles of an AVIF may overhang a small picture.
_TILE_PIXELS = 512 * 512


def picture_format(content: bytes) -> str | None:
    return next((format for format, start in _SIGNATURES.items() if start.match(content)), None)


def open_header(content: bytes, format: str) -> Any:
    file = io.BytesIO(with_an_end(content) if format == "JPEG" else content)
    match format:
        case "JPEG":
            from PIL.JpegImagePlugin import JpegImageFile

            return JpegImageFile(file)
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


def _open_tiff(file: io.BytesIO) -> Any:
    from PIL.TiffImagePlugin import TiffImageFile

    image = TiffImageFile(file)
    if image.tag_v2.get(_NEW_SUBFILE_TYPE, 0) & _IS_PREVIEW:
        raise InvalidInput(
            "The file starts with a preview, as a camera's raw file does. Save it as a JPEG.",
            code="invalid_image",
        )
    return image
