"""A HEIC photograph, shrunk a strip at a time, so that Pillow never holds a second copy of it."""

from typing import Any

from PIL import Image

_STRIP_PIXELS = 1 << 20


def is_shrunk_in_strips(image: Image.Image, side: int) -> bool:
    """Whether `resize` to at most `side` is sure to start by calling `reduce`."""
    return image.format == "HEIF" and image.mode == "RGB" and min(image.size) >= 4 * side


class HeicInStrips(Image.Image):
    """Gives the same pixels as the whole picture would, but only through `resize`."""

    def __init__(self, content: bytes) -> None:
        from pillow_heif import open_heif

        super().__init__()
        self._file = open_heif(content, remove_stride=False)
        self._rows = memoryview(self._file.data)
        self._size, self._mode = self._file.size, self._file.mode

    def load(self) -> None:
        pass

    def reduce(self, factor: Any, box: tuple[int, int, int, int] | None = None) -> Image.Image:
        (across, down), stride = factor, self._file.stride
        left, top, right, bottom = box or (0, 0, *self.size)
        small = Image.new(self.mode, (-((left - right) // across), -((top - bottom) // down)))
        step = down * (1 + _STRIP_PIXELS // (down * self.width))
        for start in range(top, bottom, step):
            size, rows = (self.width, min(step, bottom - start)), self._rows[start * stride :]
            strip = Image.frombytes(self.mode, size, rows, "raw", self.mode, stride)
            small.paste(strip.reduce(factor, (left, 0, right, size[1])), (0, (start - top) // down))
        return small
