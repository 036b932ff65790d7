"""Other views of a picture: a part of it, and mirrored or turned where that keeps its answer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.nn.training_data import Augmenter

_RIDGE, _MOST_STRETCH = 0.5, 0.15
# Of each output's variance: the least that must be explained for a verdict, and the share of that
# which must survive a symmetry.
_LEAST_EXPLAINED, _LEAST_SURVIVING = 0.1, 0.5


class Symmetries(NamedTuple):
    mirrors: bool = False
    turns: bool = False

    def view(self, picture: Array, random: np.random.Generator) -> Array:
        if self.mirrors and random.random() < 0.5:
            picture = picture[:, ::-1]
        return np.rot90(picture, int(random.integers(4))) if self.turns else picture


def find_symmetries(examples: Examples, features: Callable[[Array], Array]) -> Symmetries:
    """A leaf is one any way up, but a left arrow in a mirror is a right arrow.

    A ridge regression on the plain pictures answers each changed one, without having seen it.
    """
    X, plain = examples.X, features(examples.X)
    y = examples.y_as_outputs - examples.y_as_outputs.mean(axis=0)
    centre, variance = plain.mean(axis=0), plain.var(axis=0).sum() or 1

    def gram(found: Array) -> Array:
        return np.asarray((found - centre) @ (plain - centre).T / variance + 1, float)

    inverse = np.linalg.inv(gram(plain) + _RIDGE * np.eye(len(X)))
    weights = inverse @ y

    def explained(found: Array) -> Array:
        own = np.vecdot(gram(found), inverse) / inverse.diagonal()
        errors = gram(found) @ weights - own[:, None] * weights - y
        return np.asarray(1 - np.square(errors).sum(axis=0) / (np.square(y).sum(axis=0) + 1e-12))

    before = explained(plain)
    is_known = (before > _LEAST_EXPLAINED) & y.any(axis=0)

    def keeps_answers(changed: Array) -> bool:
        after = explained(features(np.ascontiguousarray(changed)))
        return bool(is_known.any() and (after > _LEAST_SURVIVING * before)[is_known].all())

    is_square = X.shape[1] == X.shape[2]
    turns = is_square and all(keeps_answers(np.rot90(X, count, (1, 2))) for count in (1, 2))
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
