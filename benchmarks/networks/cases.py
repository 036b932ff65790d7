"""The networks that are timed. This module also runs in the peers' environment."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.networks import fashion


class Case(NamedTuple):
    """Each of `filters` is a padded convolution with ReLU and max-pooling; then `units` follow."""

    shape: tuple[int, ...]
    filters: tuple[int, ...]
    units: tuple[int, ...]
    batch: int
    rows: int
    fashion: bool = False

    def __str__(self) -> str:
        parts = ["x".join(map(str, self.shape)), *(f"c{n}" for n in self.filters), *self.units]
        return "-".join(map(str, parts)) + (", Fashion-MNIST" if self.fashion else ", noise")

    def data(self) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Fashion-MNIST, whose pixels are half zeros, or normal noise labelled by a linear rule."""
        if self.fashion:
            pictures, labels = fashion.load("t10k")
            pixels = pictures[: self.rows].reshape(-1, *self.shape).astype(np.float32)
            return pixels / np.float32(255), labels[: self.rows].astype(np.int64)
        random = np.random.default_rng(0)
        X = random.standard_normal((self.rows, *self.shape), np.float32)
        rule = random.standard_normal((self.shape[-1], self.units[-1]), np.float32)
        return X, (X.reshape(self.rows, -1, self.shape[-1]).mean(axis=1) @ rule).argmax(axis=1)

    def weights(self) -> list[NDArray[np.float32]]:
        """What every library starts from, each `[..., inputs, outputs]`. Biases start at zero."""
        *sides, width = self.shape
        shapes = []
        for filters in self.filters:
            shapes.append((*[WINDOW] * len(sides), width, filters))
            sides, width = [side // 2 for side in sides], filters
        shapes += pairwise([math.prod(sides) * width, *self.units])
        random = np.random.default_rng(0)
        return [
            random.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[:-1]))
            for shape in shapes
        ]


WINDOW = 3
# The first epoch warms up; the fastest of the others counts.
EPOCHS = 4

CASES = [
    Case((30,), (), (25, 15, 10), 32, 9_600),
    Case((30,), (), (25, 15, 10), 200, 40_000),
    Case((100,), (), (128, 64, 10), 32, 9_600),
    Case((100,), (), (128, 64, 10), 200, 20_000),
    Case((784,), (), (256, 128, 10), 32, 4_800, fashion=True),
    Case((784,), (), (256, 128, 10), 200, 10_000, fashion=True),
    Case((784,), (), (256, 128, 10), 200, 10_000),
    Case((28, 28, 1), (32, 64), (128, 10), 64, 1_280, fashion=True),
    Case((32, 32, 3), (32, 64, 128), (128, 10), 128, 640),
    Case((100, 40), (64, 64), (10,), 32, 1_920),
]
