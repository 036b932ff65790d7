"""Large WebP pictures. Pillow takes 16 bytes a pixel for one, and keeps the GIL to copy them."""

import io
from typing import Any

from PIL import Image

# Pillow keeps the GIL for about ten milliseconds at this size.
_LARGE_PIXELS = 4_000_000
_LOSSY, _LOSSLESS, _EXTENDED = b"VP8 ", b"VP8L", b"VP8X"
_METADATA = {b"ICCP": "icc_profile", b"EXIF": "exif", b"XMP ": "xmp"}
_MOST_CHUNKS = 64


class LargeWebP(Image.Image):
    """Only the header, until `decoded`."""

    format = "WEBP"

    def __init__(self, size: tuple[int, int], content: bytes, chunks: dict[bytes, slice]) -> None:
        super().__init__()
        self._size, self._mode, self._content = size, "RGBA", content
        self.info = {key: content[chunks[n]] for n, key in _METADATA.items() if n in chunks}
        self._is_opaque = _LOSSY in chunks and b"ALPH" not in chunks
        self._is_animated = b"ANIM" in chunks
        # FFmpeg's frame and the image, or the image and its premultiplied copy.
        self.pixel_bytes = 16 if self._is_animated else 6 if self._is_opaque else 9

    def decoded(self) -> Image.Image:
        """Within a level or two of libwebp's colours, once shrunk."""
        if self._is_animated:
            return _by_pillow(self._content)
        import av
        from av.video.reformatter import Interpolation

        decoder: Any = av.CodecContext.create("webp", "r")
        # The picture must be no larger than its header says, but for the padding of its lines.
        decoder.options = {"max_pixels": str((self.width + 128) * self.height)}
        decoder.thread_count = 1
        (frame,) = decoder.decode(av.Packet(self._content))
        if (frame.width, frame.height) != self.size:
            raise ValueError("The picture's two headers disagree.")
        exact = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
        plane = frame.reformat(format="rgba", interpolation=exact).planes[0]
        mode = "RGBX" if self._is_opaque else "RGBA"
        return Image.frombuffer(mode, self.size, plane, "raw", mode, plane.line_size, 1)


def open_webp(content: bytes) -> Image.Image:
    chunks, at = dict[bytes, slice](), 12
    while at + 8 <= len(content) and len(chunks) < _MOST_CHUNKS:
        name, size = content[at : at + 4], int.from_bytes(content[at + 4 : at + 8], "little")
        if name in chunks:
            break
        chunks[name] = slice(at + 8, at + 8 + size)
        at += 8 + size + size % 2
    width, height = _size(content[12:16], int.from_bytes(content[20:30], "little"))
    if width * height <= _LARGE_PIXELS:
        return _by_pillow(content)
    return LargeWebP((width, height), content, chunks)


def _size(first_chunk: bytes, bits: int) -> tuple[int, int]:
    """From the first ten bytes of that chunk, as RFC 9649 lays them out."""
    if first_chunk == _EXTENDED:
        return (bits >> 32 & 0xFFFFFF) + 1, (bits >> 56 & 0xFFFFFF) + 1
    if first_chunk == _LOSSLESS:
        return (bits >> 8 & 0x3FFF) + 1, (bits >> 22 & 0x3FFF) + 1
    return bits >> 48 & 0x3FFF, bits >> 64 & 0x3FFF


def _by_pillow(content: bytes) -> Image.Image:
    from PIL.WebPImagePlugin import WebPImageFile

    return WebPImageFile(io.BytesIO(content))
