"""Pictures of one scene: a burst, or one photo saved again at another size or exposure."""

import numpy as np
from PIL import Image

from milliner_models.spec.arrays import Array
from milliner_training.data.media.copies.links import Links

# Smaller pictures, such as digits, are alike without being copies.
_LEAST_SIDE = 40

_SIDE, _CELLS, _MOST_SHIFT = 32, 4, 4
# Each picture is checked against a few of like layout, sought among so many of like tone.
_NEIGHBOURS, _BLOCK = 8, 2048
# Of the detail in two pictures, the correlation at the best shift: for one scene, and one photo.
_ONE_SCENE, _ONE_PHOTO = 0.75, 0.99
_PAIRS_AT_ONCE, _RANDOM_PAIRS, _FIXED_CAMERA_SHARE = 4096, 1000, 0.2


def like_pictures(X: Array, rows: Array, answers: Array) -> Links:
    """Among these rows of uint8 `[rows, height, width, channels]`, which have these answers."""
    none = Links.of(np.empty(0), are_same=False)
    if min(X.shape[1:3]) < _LEAST_SIDE:
        return none
    small = np.stack([_thumbnail(X[row]) for row in rows])
    spectra = _detail_spectra(small)

    def likeness_of(pairs: Array) -> Array:
        parts = np.array_split(pairs, len(pairs) // _PAIRS_AT_ONCE + 1)
        return np.concatenate([_best_correlations(*spectra[part.T]) for part in parts])

    # From a fixed camera all look alike, whatever their answers, and none gives another's away.
    at_random = np.random.default_rng(0).integers(len(rows), size=(_RANDOM_PAIRS, 2))
    unrelated = likeness_of(at_random[np.not_equal(*answers[at_random.T])])
    if np.count_nonzero(unrelated > _ONE_SCENE) > _FIXED_CAMERA_SHARE * len(unrelated):
        return none
    pairs = _like_layouts(small)
    likeness = likeness_of(pairs)
    is_link = likeness > np.where(np.equal(*answers[pairs.T]), _ONE_SCENE, _ONE_PHOTO)
    kept = np.flatnonzero(is_link)[np.argsort(-likeness[is_link])]
    return Links(rows[pairs[kept]], likeness[kept] > _ONE_PHOTO)


def _thumbnail(pixels: Array) -> Array:
    grey = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("F")
    return np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))


def _like_layouts(small: Array) -> Array:
    """Pairs of places. The work grows only in step with their number."""
    cells = small.reshape(len(small), _CELLS, -1, _CELLS, _SIDE // _CELLS).mean(axis=(2, 4))
    cells = cells.reshape(len(small), -1)
    order = np.argsort(cells.mean(axis=1))
    layouts = _unit(cells - cells.mean(axis=1, keepdims=True))[order]
    found = []
    for start in range(0, len(small), _BLOCK):
        first = max(start - _BLOCK, 0)
        alike = layouts[start : start + _BLOCK] @ layouts[first : start + 2 * _BLOCK].T
        count = min(_NEIGHBOURS + 1, alike.shape[1])
        nearest = first + np.argpartition(alike, -count, axis=1)[:, -count:]
        found.append(np.column_stack([np.arange(len(alike)).repeat(count) + start, nearest.flat]))
    pairs = np.unique(np.sort(order[np.concatenate(found)], axis=1), axis=0)
    return np.asarray(pairs[pairs[:, 0] != pairs[:, 1]])


def _detail_spectra(small: Array) -> Array:
    """Without the broad shading, which all photos of one backdrop share."""
    spread = np.abs(np.arange(_SIDE)[:, None] - np.arange(_SIDE))
    blur = np.exp(-0.5 * (spread / 2) ** 2, dtype=np.float32)
    blur /= blur.sum(axis=1, keepdims=True)
    detail = small - blur @ small @ blur.T
    # A shift changes what is at the edges.
    taper = np.sqrt(np.hanning(_SIDE + 2)[1:-1], dtype=np.float32)
    detail = _unit((detail * taper * taper[:, None]).reshape(len(small), -1))
    return np.fft.rfft2(detail.reshape(small.shape))


def _best_correlations(one: Array, other: Array) -> Array:
    near = np.arange(-_MOST_SHIFT, _MOST_SHIFT + 1)
    by_shift = np.fft.irfft2(one * other.conj(), (_SIDE, _SIDE))
    return np.asarray(by_shift[:, near[:, None], near].max(axis=(1, 2)))


def _unit(vectors: Array) -> Array:
    """What is next to nothing stays so, and is then like nothing else."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1))
