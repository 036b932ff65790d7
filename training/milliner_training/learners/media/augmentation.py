"""Synthetic examples: each time a training example is used, it is changed a little at random."""

import math
from collections.abc import Callable

import numpy as np

from milliner_models.jit.kernel import kernel
from milliner_models.spec.arrays import Array
from milliner_training.nn.training_data import Augmenter

# The most that a picture changes. Lengths are fractions of its side.
_TURN_RADIANS = math.radians(12)
_SHIFT = 0.08
_ZOOM = 0.1
_WARP = 0.03
# Each picture gets a random number from -1 to 1 for each of these. A warp is one period of a sine.
_PICTURE_CHANGES = range(8)
_ZOOM_BY, _TURN_BY, _WARP_Y, _PHASE_Y, _SHIFT_Y, _WARP_X, _PHASE_X, _SHIFT_X = _PICTURE_CHANGES

# The most that a recording changes.
_SPEED = 0.15
_DELAY = 0.1
_TONE = 0.6
_NOISE_DECIBELS = (10, 50)
_NOISE_SAMPLES = 1 << 16
# This fraction lose their high pitches, as if they had been recorded at a lower rate.
_BAND_LIMITED, _TELEPHONE_RATE = 0.4, 8000
_LOWEST_CUTOFF, _ROLL_OFF = 3500, 600
# Each recording gets a random number from -1 to 1 for each of these.
_RECORDING_CHANGES = _SPEED_BY, _DELAY_BY, _TONE_BY = range(3)


def draw_pictures(X: Array, fraction: float | None = None) -> Augmenter:
    """Turns, shifts, zooms and warps this fraction of uint8 `[rows, height, width, channels]`.

    By default it falls as the rows grow in number: many real pictures need few invented ones.
    """
    chance = fraction or 0.8 * min(1.0, max(0.25, math.sqrt(4000 / len(X))))

    def draw(rows: Array, random: np.random.Generator) -> Array:
        changed = X[rows]
        changes = random.uniform(-1, 1, (len(rows), len(_PICTURE_CHANGES))).astype(np.float32)
        chosen = np.flatnonzero(random.random(len(rows)) < chance)
        _distort(changed, chosen, changes)
        return changed

    return draw


@kernel(fastmath=True)
def _distort(pictures: Array, chosen: Array, changes: Array) -> None:
    """Changes the chosen pictures in place, with bilinear sampling.

    Each pixel is read from `(from_x, from_y)` of a copy. The copy repeats its last row and column,
    so that every point has four pixels around it.
    """
    _, height, width, channels = pictures.shape
    source = np.empty((height + 1, width + 1, channels), np.float32)
    # The part of `from_y` that depends on the column alone.
    y_of_column = np.empty(width, np.float32)
    for row in chosen:
        picture, change = pictures[row], changes[row]
        for y in range(height + 1):
            for x in range(width + 1):
                for c in range(channels):
                    source[y, x, c] = picture[min(y, height - 1), min(x, width - 1), c]
        zoom = 1 + _ZOOM * change[_ZOOM_BY]
        cos = zoom * math.cos(_TURN_RADIANS * change[_TURN_BY])
        sin = zoom * math.sin(_TURN_RADIANS * change[_TURN_BY])
        middle_x, middle_y = (width - 1) / 2, (height - 1) / 2
        for x in range(width):
            wave = _WARP * change[_WARP_Y] * math.sin(2 * math.pi * (x / width + change[_PHASE_Y]))
            y_of_column[x] = (
                middle_y + height * (_SHIFT * change[_SHIFT_Y] + wave) + sin * (x - middle_x)
            )
        for y in range(height):
            wave = _WARP * change[_WARP_X] * math.sin(2 * math.pi * (y / height + change[_PHASE_X]))
            x_of_row = middle_x + width * (_SHIFT * change[_SHIFT_X] + wave)
            x_of_row -= sin * (y - middle_y) + cos * middle_x
            for x in range(width):
                from_x = min(max(x_of_row + cos * x, 0.0), width - 1.0)
                from_y = min(max(y_of_column[x] + cos * (y - middle_y), 0.0), height - 1.0)
                i, j = np.uint32(from_y), np.uint32(from_x)
                down, across = from_y - i, from_x - j
                for c in range(channels):
                    top, bottom = source[i, j, c], source[i + 1, j, c]
                    top += across * (source[i, j + 1, c] - top)
                    bottom += across * (source[i + 1, j + 1, c] - bottom)
                    picture[y, x, c] = np.uint8(top + down * (bottom - top) + 0.5)


def vary_recordings(length: int, rate: int) -> Callable[[Array, np.random.Generator], Array]:
    """Changes the speed, timing, tone and bandwidth of float32 `[rows, length]`, and adds noise."""
    noises = _noises(_NOISE_SAMPLES + length)
    hertz = np.fft.rfftfreq(length, 1 / rate).astype(np.float32)

    def vary(clips: Array, random: np.random.Generator) -> Array:
        changed, count = np.empty_like(clips), len(clips)
        changes = random.uniform(-1, 1, (count, len(_RECORDING_CHANGES)))
        # A microphone's constant would click where a shift brings in silence.
        _resample(clips - clips.mean(axis=1, keepdims=True), changes, changed)
        powers = np.vecdot(changed, changed) / length
        levels = np.sqrt(powers) / 10 ** (random.uniform(*_NOISE_DECIBELS, count) / 20)
        colours = random.integers(len(noises), size=count)
        starts = random.integers(_NOISE_SAMPLES, size=count)
        for clip, level, colour, start in zip(changed, levels, colours, starts, strict=True):
            clip += noises[colour, start : start + len(clip)] * np.float32(level)
        if rate > _TELEPHONE_RATE:
            for row in np.flatnonzero(random.random(count) < _BAND_LIMITED):
                # Most are cut near the telephone's limit, and the rest anywhere above it.
                highest = _TELEPHONE_RATE / 2 if random.random() < 0.7 else rate / 2
                cutoff = random.uniform(_LOWEST_CUTOFF, highest)
                gains = np.clip((cutoff - hertz) / _ROLL_OFF + 0.5, 0, 1)
                changed[row] = np.fft.irfft(np.fft.rfft(changed[row]) * gains, length)
        return changed

    return vary


@kernel(fastmath=True)
def _resample(clips: Array, changes: Array, changed: Array) -> None:
    """Reads each clip at another speed and from another start, with linear interpolation."""
    length = clips.shape[1]
    for place in range(len(clips)):
        clip, speed = clips[place], 1 + _SPEED * changes[place, _SPEED_BY]
        start = length * (0.5 - 0.5 * speed + _DELAY * changes[place, _DELAY_BY])
        # Mixing in the sample before dulls or brightens the sound, as microphones do.
        tone, before = _TONE * changes[place, _TONE_BY], 0.0
        for sample in range(length):
            moment, value = start + speed * sample, 0.0
            if 0 <= moment < length - 1:
                i = np.uint32(moment)
                value = clip[i] + (moment - i) * (clip[i + 1] - clip[i])
            changed[place, sample] = value + tone * before
            before = value


def _noises(length: int) -> Array:
    """Hiss, rain and rumble (white, pink and brown noise), each with a power of 1."""
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=length))
    pitches = np.maximum(np.fft.rfftfreq(length), 0.005)
    noises = np.fft.irfft(spectrum / pitches ** np.array([[0], [0.5], [1]]), length)
    return np.asarray(noises / noises.std(axis=1, keepdims=True), np.float32)
