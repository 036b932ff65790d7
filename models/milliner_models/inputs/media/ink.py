"""A drawing of any colour, size and place -> light strokes on black, laid out as MNIST's are."""

import math

import numpy as np
from PIL import Image

from milliner_models.errors import InvalidInput
from milliner_models.spec import drawings
from milliner_models.spec.arrays import Array


def centred_ink(rgba: Array, height: int, width: int) -> Array:
    """Uint8 `[height, width]`, with the drawing scaled to the box and its mass at the centre."""
    ink = _ink(rgba)
    rows, columns = (np.flatnonzero(ink.max(axis=axis) > drawings.FAINT) for axis in (1, 0))
    ink = ink[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    ink = _dilated(_stroke_mask(ink))

    scale = drawings.BOX_FRACTION * min(height / ink.shape[0], width / ink.shape[1])
    margin = math.ceil(max(height, width) / scale)
    top, bottom = _span_about_centre(ink.sum(axis=1), height / scale) + margin
    left, right = _span_about_centre(ink.sum(axis=0), width / scale) + margin
    canvas = Image.fromarray(np.pad(ink, margin) * np.uint8(255))
    box = (left, top, right, bottom)
    return np.asarray(canvas.resize((width, height), Image.Resampling.BICUBIC, box))


def _ink(rgba: Array) -> Array:
    """How far each pixel is from the colour of the edges, from 0 to 1."""
    # A plane for each channel, since NumPy is slow along an axis as short as three.
    planes = np.ascontiguousarray(rgba.transpose(2, 0, 1))
    colour = planes[:3].astype(np.float32)
    if planes[3].min() < 255:
        opacity = planes[3] / np.float32(255)
        colour *= opacity
        # If the edges are transparent, only the strokes are opaque, and the backdrop must contrast
        # with them. Otherwise the paper is opaque, and the backdrop must match it.
        light = colour.mean() > 127 * opacity.mean()
        if light != (_edge_value(opacity) < 0.5):
            colour += 255 * (1 - opacity)
    for plane in colour:
        plane -= _edge_value(plane)
    ink: Array = np.abs(colour, out=colour).max(axis=0)
    if (strongest := ink.max()) < drawings.LEAST_CONTRAST:
        raise InvalidInput("The picture is blank: it holds no drawing.", code="invalid_image")
    ink -= drawings.GRAIN * strongest
    ink /= (1 - drawings.GRAIN) * strongest
    return ink.clip(0, out=ink)


def _edge_value(plane: Array) -> float:
    return float(np.median(np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])))


def _stroke_mask(ink: Array) -> Array:
    """Ones and zeros, `MASK_SIDE` along the longer side."""
    scale = drawings.MASK_SIDE / max(ink.shape)
    size = (max(1, round(ink.shape[1] * scale)), max(1, round(ink.shape[0] * scale)))
    resized = np.asarray(Image.fromarray(ink).resize(size, Image.Resampling.BILINEAR))
    share = drawings.SOLID_WHEN_SHRUNK if scale < 0.5 else drawings.SOLID
    solid: Array = (resized > resized.max() * share).astype(np.uint8)
    return solid


def _dilated(ink: Array) -> Array:
    """Thickens the strokes to the width of MNIST's."""
    # A long stroke's area is its width times half of its outline.
    outline = np.hypot(*np.gradient(np.pad(ink, 2))).sum()
    growth = round((drawings.STROKE_FRACTION * drawings.MASK_SIDE - 2 * ink.sum() / outline) / 2)
    for step in range(growth):
        ink = np.pad(ink, 2)
        across = np.maximum(np.maximum(ink[:, :-2], ink[:, 2:]), ink[:, 1:-1])
        # Growing by a cross and by a square in turn keeps the pen round.
        beside = across if step % 2 else ink[:, 1:-1]
        ink = np.maximum(np.maximum(beside[:-2], beside[2:]), across[1:-1])
    return ink


def _span_about_centre(mass: Array, length: float) -> Array:
    """The ends of a span about the centre of mass, moved if it would cut the drawing off."""
    centre = np.average(np.arange(len(mass)) + 0.5, weights=mass)
    start = min(max(centre - length / 2, len(mass) - length), 0)
    return np.array([start, start + length])
