"""A picture as other programs save it gives the clean file's pixels, and never a blank."""

import struct

import numpy as np
import pytest
from PIL import Image

import milliner
from milliner_models.errors import InvalidInput
from milliner_models.inputs.media.deep_grey import levels_for
from milliner_models.inputs.media.pictures import decode_picture, grey_levels, is_picture
from milliner_models.spec.schema import ImageInput
from tests.support.pictures import drawn, quarters, saved, stripes

INPUT = ImageInput(8, 12, 3)
GREY = np.asarray(quarters().convert("L"))
CLEAR = (0, 0, 0, 0)


def gap(content, reference, input=INPUT):
    return np.abs(np.int32(decode_picture(content, input)) - decode_picture(reference, input)).max()


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("RGB", "GIF", {}),
        ("RGB", "GIF", {"save_all": True, "append_images": [quarters().rotate(180)]}),
        ("RGB", "BMP", {}),
        ("RGBA", "BMP", {}),
        ("RGBA", "AVIF", {"quality": 100, "subsampling": "4:4:4"}),
        ("RGB", "TIFF", {"compression": "tiff_lzw"}),
        ("RGB", "TIFF", {"big_tiff": True}),
        ("RGB", "TIFF", {"save_all": True, "append_images": [quarters().rotate(180)]}),
        ("CMYK", "TIFF", {}),
        ("LAB", "TIFF", {}),
    ],
)
def test_other_formats_give_the_same_pixels(mode, format, options):
    assert gap(saved(quarters().convert(mode), format, **options), saved(quarters())) <= 6


def test_an_avif_is_known_behind_a_general_brand():
    avif = saved(quarters(), "AVIF")
    assert gap(avif[:8] + b"mif1" + avif[12:], avif) == 0


def test_an_avif_is_held_to_the_size_in_its_header():
    avif = saved(Image.new("L", (1000, 1000)), "AVIF", speed=10)
    at = avif.index(b"ispe") + 8
    with pytest.raises(InvalidInput, match="damaged"):
        decode_picture(avif[:at] + struct.pack(">II", 16, 16) + avif[at + 8 :], INPUT)


def test_what_is_no_picture_or_only_a_preview_is_refused():
    assert not is_picture(b"BMI,age,weight,height\n22,30,70,178\n")
    with pytest.raises(InvalidInput, match="not a JPEG, PNG"):
        decode_picture(saved(quarters(), "EPS"), INPUT)
    with pytest.raises(InvalidInput, match="raw file"):
        decode_picture(saved(quarters(), "TIFF", tiffinfo={254: 1}), INPUT)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("seed", range(8))
def test_a_jpeg_needs_no_end_marker_but_all_of_its_picture(seed, options):
    image = stripes(True, seed, 40 + 8 * seed) if seed % 2 else quarters(50 + seed, 160)
    whole = saved(image, "JPEG", **options)
    for same in (whole[:-2], whole[:-1], whole + b"trailer"):
        assert gap(same, whole) == 0
    scan = whole.index(b"\xff\xda")
    for share in (0.1, 0.5):
        with pytest.raises(InvalidInput, match="cut short"):
            decode_picture(whole[: scan + int(share * (len(whole) - scan))], INPUT)


@pytest.mark.parametrize("pen", [2, 14])
@pytest.mark.parametrize(
    ("ink", "paper"),
    [("white", "black"), ("ivory", "black"), ("gold", "white"), ("black", "white")],
)
def test_only_what_would_not_show_on_white_is_put_on_black(ink, paper, pen):
    assert gap(drawn(2, ink, CLEAR, pen=pen), drawn(2, ink, paper, pen=pen)) <= 8


def test_colours_with_no_opacity_at_all_are_shown():
    image = quarters()
    image.putalpha(0)
    assert gap(saved(image), saved(quarters())) == 0


@pytest.mark.parametrize(
    ("values", "format"),
    [
        (np.uint16(GREY), "PNG"),
        (np.uint16(GREY) * 257, "TIFF"),
        (np.int32(GREY), "TIFF"),
        (np.float32(GREY), "TIFF"),
        (np.float32(GREY) / 255, "TIFF"),
    ],
)
def test_deep_grey_on_a_usual_scale_is_read_by_it(values, format):
    assert gap(saved(values, format), saved(GREY)) <= 1


@pytest.mark.parametrize(
    "stored",
    [
        lambda grey: np.uint16(grey) * 16,
        lambda grey: np.uint16(grey) + 29_000,
        lambda grey: np.where(grey == 7, np.nan, np.float32(grey) / 1e4 - 3),
    ],
    ids=["12 bits", "thermal", "floats with gaps"],
)
def test_a_folder_s_levels_keep_its_contrast_and_its_order_of_brightness(stored):
    ramp = np.arange(96, dtype=np.uint8).reshape(8, 12)
    files = [saved(stored(ramp + shift), "TIFF") for shift in (0, 150)]
    input = ImageInput(8, 12, 1, levels=levels_for([*map(grey_levels, files)]))
    dark, light = (decode_picture(file, input)[1:] for file in files)
    assert len(np.unique(dark)) > 70 and dark.max() < light.min()
    assert grey_levels(saved(ramp)) is None


@pytest.mark.parametrize(
    "stored",
    [
        lambda mask: np.dstack([np.full_like(mask, 255), mask]),
        lambda mask: 29_000 + np.uint16(mask > 0) * 90,
    ],
    ids=["white on clear", "thermal"],
)
def test_a_folder_that_would_be_flattened_trains(stored, tmp_path):
    files = {}
    for upright, seed in np.ndindex(2, 15):
        mask = np.uint8(np.asarray(stripes(upright, seed, 12))[..., 0] > 128) * np.uint8(255)
        files[saved(stored(mask))] = str(upright)
        (folder := tmp_path / "data" / str(upright)).mkdir(parents=True, exist_ok=True)
        (folder / f"{seed}.png").write_bytes(saved(stored(mask)))
    store = tmp_path / "store"
    milliner.train(tmp_path / "data", name="m", model="mlp", augment=False, quiet=True, store=store)
    found = milliner.load("m", store=store).predict([*files]).predictions
    assert np.mean(np.array(found) == [*files.values()]) > 0.8
