"""Other views of a picture: a part of it, and mirrored or turned where that keeps its answer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.learners.media.feature_weights import left_out_misses
from milliner_training.nn.training_data import Augmenter

_MOST_STRETCH, _LARGEST_PATCH = 0.15, 0.6
# Of an output's variance, the least that must be explained for a verdict. Of what is explained,
# the share that must survive a symmetry: for any output, and on average.
_LEAST_EXPLAINED, _LEAST_OF_ANY, _LEAST_OF_ALL = 0.1, 0.75, 0.95


class Symmetries(NamedTuple):
    mirrors: bool = False
    turns: bool = False

    def view(self, picture: Array, random: np.random.Generator) -> Array:
        if self.mirrors and random.random() < 0.5:
            picture = picture[:, ::-1]
        return np.rot90(picture, int(random.integers(4))) if self.turns else picture


def find_symmetries(examples: Examples, features: Callable[[Array], Array]) -> Symmetries:
    """A leaf is one any way up, but a left arrow in a mirror is a right arrow.

    A symmetry is kept if features that are averaged over it tell the answers as well as before.
    """
    X, plain = examples.X, features(examples.X)
    y = examples.y_as_outputs[:, np.ptp(examples.y_as_outputs.astype(float), axis=0) > 0]

    def explained(found: Array) -> Array:
        centred = found - found.mean(axis=0)
        misses = left_out_misses(centred @ centred.T / (found.var(axis=0).sum() or 1), y)
        return np.asarray(1 - np.square(misses).mean(axis=0) / y.var(axis=0))

    before = explained(plain)
    is_known = before > _LEAST_EXPLAINED

    def keeps_answers(*changed: Array) -> bool:
        after = explained(sum((features(np.ascontiguousarray(each)) for each in changed), plain))
        shares = after[is_known] / before[is_known]
        return bool(len(shares) and shares.min() > _LEAST_OF_ANY and shares.mean() > _LEAST_OF_ALL)

    is_square = X.shape[1] == X.shape[2]
    turns = is_square and keeps_answers(*(np.rot90(X, count, (1, 2)) for count in (1, 2, 3)))
    return Symmetries(keeps_answers(X[:, :, ::-1]), turns)


def draw_views(
    X: Array, size: tuple[int, int], least_part: float, symmetries: Symmetries
) -> Augmenter:
    """Gives this height and width, from at least `least_part` of each side of a picture."""

    def view(picture: Array, random: np.random.Generator) -> Array:
        sides, most = np.array(picture.shape[1::-1]), _MOST_STRETCH * (least_part < 1)
        part = random.uniform(least_part, 1) * random.uniform(1 - most, 1 + most, 2)
        start = random.random(2) * sides * (1 - (part := part.clip(max=1)))
        image = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
        box = (*start, *np.minimum(start + sides * part, sides))
        resized = np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR, box))
        return symmetries.view(resized.reshape(*size, -1), random)

    return lambda rows, random: np.stack([view(X[row], random) for row in rows])


def with_patches(draw: Augmenter) -> Augmenter:
    """Covers a part of each picture with that of another, so that no one detail can decide."""

    def patched(rows: Array, random: np.random.Generator) -> Array:
        pictures = draw(rows, random)
        for picture, other in zip(pictures, pictures[::-1].copy(), strict=True):
            sides = np.array(picture.shape[:2])
            size = (sides * random.uniform(0, _LARGEST_PATCH)).astype(int)
            start = random.integers(sides - size + 1)
            patch = tuple(map(slice, start, start + size))
            picture[patch] = other[patch]
        return pictures

    return patched
