import contextlib
import io

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from benchmarks.exhaustion.material import jpeg_with_a_scan_for_each_channel
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.inputs.media import heic, pictures, webp
from milliner_models.inputs.media.pictures import decode_picture, picture_size
from milliner_models.spec.schema import ImageInput
from milliner_models.system.memory import charged_to
from tests.support.pictures import quarters, saved, turned

INPUT = ImageInput(height=16, width=16, channels=3, fit="crop")
SIDE = 1600


class Counting:
    size = 0

    def reserved(self, size, _):
        self.size += size
        return contextlib.nullcontext()


def blank(mode, format, **options):
    return saved(Image.new(mode, (SIDE, SIDE)), format, **options)


@pytest.mark.parametrize(
    ("make", "bytes_a_pixel"),
    [
        (lambda: blank("RGB", "JPEG"), 0),
        (lambda: blank("RGB", "JPEG", comment=b"\xff\xc2\xff\xda\0\x08\x01"), 0),
        (lambda: blank("L", "JPEG"), 0),
        (lambda: blank("RGB", "JPEG", progressive=True), 3),
        (lambda: blank("CMYK", "JPEG", progressive=True), 8),
        (lambda: jpeg_with_a_scan_for_each_channel(SIDE**2), 6),
        (lambda: blank("1", "PNG"), 5),
        (lambda: blank("P", "PNG", transparency=0), 9),
        (lambda: blank("LA", "PNG"), 12),
        (lambda: blank("RGB", "WEBP", method=0), 16),
    ],
)
def test_what_is_reserved_follows_how_the_file_is_coded(make, bytes_a_pixel):
    with charged_to(account := Counting()):
        decode_picture(make(), INPUT)
    assert account.size // SIDE**2 == bytes_a_pixel


@pytest.mark.parametrize("fit", ["crop", "stretch"])
def test_a_heic_shrunk_in_strips_has_the_same_pixels(fit, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (203, 331, 3), np.uint8)
    pillow_heif.from_pillow(Image.fromarray(noise)).save(file := io.BytesIO())
    input = ImageInput(height=16, width=12, channels=3, fit=fit)
    monkeypatch.setattr(heic, "_STRIP_PIXELS", 5000)
    in_strips = decode_picture(file.getvalue(), input)
    monkeypatch.setattr(pictures, "is_shrunk_in_strips", lambda *_: False)
    assert np.array_equal(in_strips, decode_picture(file.getvalue(), input))


def with_a_hole():
    image = quarters().convert("RGBA")
    image.paste((0, 0, 0, 0), (30, 20, 60, 40))
    return image


@pytest.mark.parametrize(
    "content",
    [
        saved(quarters(), "WEBP"),
        saved(quarters(97, 63), "WEBP", lossless=True),
        saved(with_a_hole(), "WEBP"),
        saved(with_a_hole(), "WEBP", lossless=True),
        saved(quarters(), "WEBP", save_all=True, append_images=[quarters().rotate(180)]),
        turned(quarters(), 6, "WEBP"),
    ],
    ids=["lossy", "lossless", "alpha", "lossless alpha", "animated", "turned"],
)
def test_a_large_webp_is_read_as_a_small_one_is(content, monkeypatch):
    expected, size = decode_picture(content, INPUT), picture_size(content)
    monkeypatch.setattr(webp, "_LARGE_PIXELS", 0)
    assert isinstance(webp.open_webp(content), webp.LargeWebP)
    assert picture_size(content) == size
    difference = np.abs(decode_picture(content, INPUT).astype(int) - expected)
    assert difference.max() <= 6 and difference.mean() < 1
    with pytest.raises(InvalidInput, match="damaged"):
        decode_picture(content[: len(content) // 2], INPUT)


def test_a_webp_is_held_to_the_size_in_its_header(monkeypatch):
    content = turned(quarters(), 6, "WEBP")
    monkeypatch.setattr(webp, "_LARGE_PIXELS", 0)
    with pytest.raises(InvalidInput, match="damaged"):
        decode_picture(content[:24] + bytes(6) + content[30:], INPUT)
    with pytest.raises(TooLarge, match="megapixels"):
        decode_picture(content[:24] + b"\xff" * 6 + content[30:], INPUT)
