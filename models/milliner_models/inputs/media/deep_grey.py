"""Grey pictures of 16 or 32 bits, as scanners, microscopes and thermal cameras write them."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from milliner_models.spec.arrays import Array

Levels = tuple[float, float]


def is_deep_grey(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def value_range(values: Array) -> Levels:
    """Floats may have gaps."""
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def levels_for(ranges: Sequence[Levels]) -> Levels | None:
    """One scale for a folder's pictures, since few devices use all the bits that they write."""
    if not ranges:
        return None
    low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
    if low == high:
        return None
    # Rounded outwards, so that no picture's own value is stored and later ones have some room.
    step = 2.0 ** math.floor(math.log2(high - low) - 3)
    return math.floor(low / step) * step, math.ceil(high / step) * step


def in_eight_bits(image: Image.Image, levels: Levels | None) -> Image.Image:
    """Pillow would clip the values at 255."""
    values = np.asarray(image)
    black, white = levels or _own_levels(values)
    scaled = np.subtract(values, black, dtype=np.float32)
    scaled *= 256 / (white - black)
    grey = np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _own_levels(values: Array) -> Levels:
    """The first of the usual scales that holds the values, or else their own range."""
    low, high = value_range(values)
    usual = [(0.0, 1.0)] * (values.dtype.kind == "f") + [(0.0, 256.0), (0.0, 65536.0)]
    holding = (scale for scale in usual if scale[0] <= low and high <= scale[1])
    return next(holding, (low, high if low < high else math.inf))
