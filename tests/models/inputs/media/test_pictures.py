import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.inputs.media.batches import is_quick, media_batch
from milliner_models.inputs.media.loudest import loudest_part
from milliner_models.inputs.media.pictures import decode_picture, picture_size
from milliner_models.spec.schema import AudioInput, ImageInput
from tests.support.pictures import drawn, quarters, saved, turned
from tests.support.recordings import encode

HEIC = (Path(__file__).parent / "samples" / "quarters-turned.heic").read_bytes()
SMALL = ImageInput(8, 12, 3)
INK = ImageInput(28, 28, 1, "ink")
CLEAR = (0, 0, 0, 0)


def gap(content, reference, input=SMALL):
    return np.abs(
        np.int32(decode_picture(content, input)) - decode_picture(reference, input)
    ).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_pictures_come_out_upright(format, orientation):
    content = turned(quarters(), orientation, format)
    assert picture_size(content) == (64, 96)
    for input in (SMALL, ImageInput(10, 6, 3, "crop")):
        assert gap(content, saved(quarters()), input) < 5


def test_a_heic_is_turned_once():
    assert picture_size(HEIC) == (64, 96)
    assert gap(HEIC, saved(quarters())) < 5


def test_damaged_exif_does_not_spoil_a_picture():
    assert gap(saved(quarters(), "JPEG", exif=b"Exif\0\0nonsense"), saved(quarters())) < 5


@pytest.mark.parametrize(("mode", "format"), [("CMYK", "JPEG"), ("P", "PNG"), ("RGBA", "WEBP")])
def test_other_channels_give_the_same_colours(mode, format):
    image = quarters().quantize() if mode == "P" else quarters().convert(mode)
    assert gap(saved(image, format, quality=95), saved(quarters())) < 5


def test_sixteen_bit_grey_is_scaled_not_clipped():
    grey = np.asarray(quarters().convert("L"))
    assert gap(saved(grey.astype(np.uint16) * 257), saved(grey)) == 0


def test_what_is_transparent_is_white():
    rgba = np.array(quarters().convert("RGBA"))
    rgba[32:, 48:] = CLEAR
    assert gap(saved(rgba), saved(quarters())) < 3
    assert gap(saved(Image.fromarray(rgba).quantize()), saved(quarters())) < 3
    assert decode_picture(saved(Image.new("LA", (5, 5))), SMALL).min() == 255


def test_colours_follow_the_embedded_profile():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_for_blue = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ")
    red_for_blue = red_for_blue.replace(b"....", b"bXYZ")
    swapped = np.asarray(quarters())[..., ::-1]
    assert gap(saved(swapped, icc_profile=red_for_blue), saved(quarters())) < 1
    assert gap(saved(quarters(), icc_profile=b"nonsense"), saved(quarters())) == 0


def test_crop_keeps_the_middle():
    wide = np.zeros((200, 600), np.uint8)
    wide[:, 170:430] = 255
    for format in ("PNG", "JPEG"):
        assert decode_picture(saved(wide, format), ImageInput(20, 20, 1, "crop")).min() > 245


@pytest.mark.parametrize("size", [(9000, 9000), (1, 70_000)])
def test_too_many_pixels_are_refused_from_the_header(size):
    png = bytearray(saved(quarters()))
    png[16:24] = struct.pack(">II", *size)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(TooLarge, match="70 megapixels"):
        decode_picture(bytes(png), SMALL)


def test_a_200_megapixel_photo_is_read():
    photo = saved(Image.new("L", (16320, 12240), 90), "JPEG")
    limit = Image.MAX_IMAGE_PIXELS
    assert (decode_picture(photo, SMALL) == 90).all()
    assert limit == Image.MAX_IMAGE_PIXELS


def test_a_jpeg_far_over_the_limit_is_not_called_damaged():
    photo = bytearray(saved(quarters(), "JPEG"))
    size = photo.index(b"\xff\xc0") + 5
    photo[size : size + 4] = struct.pack(">HH", 60_000, 60_000)
    with pytest.raises(TooLarge, match="250 for a JPEG"):
        decode_picture(bytes(photo), SMALL)


FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "TIFF", "BMP"]
FILES = [HEIC, *(saved(quarters(), format) for format in FORMATS)]


@pytest.mark.parametrize("content", FILES, ids=["HEIC", *FORMATS])
def test_an_error_names_the_row(content):
    with pytest.raises(InvalidInput, match="Row 1: The picture is damaged") as caught:
        media_batch([content, content[: len(content) * 2 // 3]], SMALL)
    assert (caught.value.row, caught.value.code) == (1, "invalid_image")


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(FILES), st.integers(0, 700), st.integers(0, 255))
def test_a_changed_byte_gives_pixels_or_a_clear_error(content, place, byte):
    changed = bytearray(content)
    changed[place % len(content)] = byte
    try:
        assert decode_picture(bytes(changed), SMALL).shape == SMALL.shape
    except InvalidInput as error:
        assert error.code in ("invalid_image", "too_large")


@pytest.mark.parametrize(
    "style",
    [
        {"ink": "white", "paper": "black"},
        {"paper": CLEAR},
        {"ink": "white", "paper": CLEAR},
        {"ink": "gold"},
        {"place": (250, 10), "size": 80, "pen": 5},
        {"canvas": (1500, 2000), "size": 1300, "pen": 3},
    ],
)
def test_a_drawing_looks_the_same_however_it_was_drawn(style):
    ink = decode_picture(drawn(2, **style), INK)[..., 0]
    assert np.corrcoef(ink.ravel(), decode_picture(drawn(2), INK).ravel())[0, 1] > 0.85
    assert ink.max() == 255 and (ink > 60).any(axis=1).sum() in (20, 21)
    assert np.allclose([np.average(range(28), weights=ink.sum(axis)) for axis in (0, 1)], 14, 0, 1)


@pytest.mark.parametrize("paper", ["white", CLEAR])
def test_a_blank_drawing_is_refused(paper):
    with pytest.raises(InvalidInput, match="blank"):
        decode_picture(saved(Image.new("RGBA", (50, 50), paper)), INK)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 99))
def test_any_marks_can_be_centred(height, width, seed):
    marks = np.random.default_rng(seed).random((height + 2, width)) < 0.1
    marks[0, 0], marks[1, 0] = True, False
    assert decode_picture(saved(marks), INK).max() > 100


@pytest.mark.parametrize(("before", "after"), [(0, 0), (40_000, 100), (300, 9000)])
def test_a_sound_is_centred_wherever_it_was(before, after):
    tone = np.sin(np.arange(4000) / 5) / 2
    content = encode(np.pad(tone, (before, after)))
    (clip,) = media_batch([content], AudioInput(16_000, 8000)).values
    assert np.allclose(np.flatnonzero(abs(clip) > 0.01)[[0, -1]], [2000, 6000], atol=10)


@given(st.integers(1, 3000), st.integers(1, 1500), st.integers(0, 999))
def test_the_loudest_part_is_the_one_that_trying_every_window_finds(count, length, seed):
    random = np.random.default_rng(seed)
    levels = np.repeat(random.choice([0, 0.01, 1], count // 200 + 1), 200)[:count]
    samples = np.float32(random.normal(size=count) * levels)
    padded = np.pad(samples - samples.mean(), length)
    loudness = np.convolve(np.float64(padded) ** 2, np.ones(length), "valid")
    first = last = loudness.argmax()
    loud = np.r_[loudness >= 0.99 * loudness.max(), False]
    while loud[first - 1]:
        first -= 1
    while loud[last + 1]:
        last += 1
    expected = padded[(first + last) // 2 :][:length]
    np.testing.assert_allclose(loudest_part(samples, length), expected, atol=1e-6)


def test_only_a_png_of_few_bytes_and_few_pixels_counts_as_quick():
    input = ImageInput(8, 12, 3)
    assert is_quick(saved(quarters(12, 8)), input)
    assert not is_quick(saved(Image.new("1", (3000, 3000))), input)
    assert not is_quick(saved(quarters(12, 8)) + bytes(10_000), input)
    assert not is_quick(saved(quarters(12, 8)), ImageInput(224, 224, 3))


def test_a_heic_is_judged_by_its_picture_and_never_by_its_thumbnail():
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(128, 192, 3), dtype="u1"))
    found = []
    for thumbnails in ([], [96]):
        content = io.BytesIO()
        pillow_heif.from_pillow(noise).save(content, thumbnails=thumbnails)
        found.append(decode_picture(content.getvalue(), ImageInput(32, 32, 3, "crop")))
    assert np.array_equal(*found)


def test_files_decoded_side_by_side_keep_their_order_and_their_errors():
    noises = np.random.default_rng(0).integers(256, size=(5, 100, 100, 3), dtype=np.uint8)
    files, input = list(map(saved, noises)), ImageInput(100, 100, 3)
    assert np.array_equal(media_batch(files, input, threads=2).values, noises)
    with pytest.raises(InvalidInput, match="Row 2"):
        media_batch([*files[:2], files[2][:-500], b"", *files], input, threads=2)
