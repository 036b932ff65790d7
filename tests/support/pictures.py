"""Pictures as cameras, editors and drawing pads save them."""

import io
import math

import numpy as np
from PIL import Image, ImageDraw

from milliner_models.spec.description import Description
from milliner_models.spec.schema import Features
from milliner_models.steps.dense import Reshape

# Strokes through points of the unit square, y downwards.
_TURN = np.linspace(0, 2 * np.pi, 25)
DIGITS = {
    0: [list(zip(0.5 + 0.3 * np.sin(_TURN), 0.5 - 0.5 * np.cos(_TURN), strict=True))],
    1: [[(0.55, 0), (0.45, 1)]],
    2: [[(0.2, 0.2), (0.35, 0), (0.6, 0), (0.75, 0.2), (0.65, 0.5), (0.15, 1), (0.9, 0.97)]],
    3: [
        [(0.2, 0.1), (0.5, 0), (0.72, 0.12), (0.68, 0.33), (0.4, 0.47)],
        [(0.4, 0.47), (0.7, 0.55), (0.8, 0.75), (0.65, 0.95), (0.4, 1), (0.15, 0.9)],
    ],
    4: [[(0.25, 0), (0.1, 0.55), (0.85, 0.55)], [(0.7, 0), (0.65, 1)]],
    5: [
        [(0.85, 0), (0.3, 0.02), (0.25, 0.42), (0.55, 0.42), (0.75, 0.6)],
        [(0.75, 0.6), (0.72, 0.85), (0.45, 1), (0.15, 0.9)],
    ],
    6: [
        [(0.65, 0), (0.35, 0.25), (0.2, 0.65), (0.3, 0.95), (0.55, 1)],
        [(0.55, 1), (0.78, 0.8), (0.72, 0.55), (0.48, 0.52), (0.22, 0.72)],
    ],
    7: [[(0.1, 0.02), (0.85, 0), (0.4, 1)]],
    8: [list(zip(0.5 + 0.27 * np.sin(2 * _TURN), 0.5 - 0.5 * np.cos(_TURN), strict=True))],
    9: [
        [(0.75, 0.15), (0.55, 0), (0.3, 0.08), (0.2, 0.3), (0.35, 0.48), (0.6, 0.42)],
        [(0.6, 0.42), (0.75, 0.15), (0.65, 1)],
    ],
}


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(
        file, format, **options
    )
    return file.getvalue()


def drawn(digit, ink="black", paper="white", canvas=(360, 480), place=(60, 90), size=240, pen=14):
    """A PNG of a digit in a square of `size` whose top left corner is at `place`."""
    image = Image.new("RGBA", canvas, paper)
    for stroke in DIGITS[digit]:
        points = [(place[0] + x * size, place[1] + y * size) for x, y in stroke]
        ImageDraw.Draw(image).line(points, ink, pen, joint="curve")
    return saved(image)


def quarters(width=96, height=64):
    """Red, green, blue and white quarters, so that every turn and flip of it differs."""
    colours = np.uint8([[[200, 40, 40], [40, 200, 40]], [[40, 40, 200], [255, 255, 255]]])
    return Image.fromarray(colours).resize((width, height), Image.Resampling.NEAREST)


def stripes(upright, seed, side=32):
    """Noisy RGB stripes, upright or lying: two classes that a wrong turn would swap."""
    random = np.random.default_rng(seed)
    wave = np.sin(np.arange(side) / side * random.uniform(18, 30) + random.uniform(0, 6))
    pixels = 128 + wave[None, :, None] * random.uniform(50, 100, 3)
    pixels = np.clip(pixels + random.normal(0, 8, (side, side, 3)), 0, 255).astype(np.uint8)
    return Image.fromarray(pixels if upright else pixels.transpose(1, 0, 2))


def turned(image, orientation, format="JPEG"):
    """The file that a camera held this way writes, which a viewer shows as `image`."""
    undo = {
        2: Image.Transpose.FLIP_LEFT_RIGHT,
        3: Image.Transpose.ROTATE_180,
        4: Image.Transpose.FLIP_TOP_BOTTOM,
        5: Image.Transpose.TRANSPOSE,
        6: Image.Transpose.ROTATE_90,
        7: Image.Transpose.TRANSVERSE,
        8: Image.Transpose.ROTATE_270,
    }
    exif = Image.Exif()
    exif[0x0112] = orientation
    quality = {} if format == "TIFF" else {"quality": 95}
    return saved(image.transpose(undo[orientation]), format, exif=exif.tobytes(), **quality)


def write_stripes(folder, each=12, side=32):
    """A training folder with the classes `lying` and `upright`."""
    for upright, name in enumerate(("lying", "upright")):
        (folder / name).mkdir(parents=True)
        for seed in range(each):
            stripes(upright, seed, side).save(folder / name / f"{seed}.png")
    return folder


def echoing(input):
    """A model that answers with the pixels that reach it."""
    count = math.prod(input.shape)
    return Description(input=input, output=Features(count), predictor=Reshape((count,)))
