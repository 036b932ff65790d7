"""Samples with replacement that do not depend on the order of the rows."""

import numpy as np

from milliner_models.jit.kernel import lean_kernel
from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples


def content_order(examples: Examples) -> Array:
    """The row numbers, sorted by a hash of what the rows hold."""
    hashes, random = np.zeros(len(examples), np.uint64), np.random.default_rng(0)
    for array in (examples.y, examples.X):
        words = (
            np.ascontiguousarray(array).reshape(len(array), -1).view(f"u{min(array.itemsize, 4)}")
        )
        factors = random.integers(2**64, size=words.shape[1], dtype=np.uint64)
        hashes += np.einsum("ij,j->i", words, factors)
    return hashes.argsort(kind="stable")


class Bootstrap:
    """A whole weight is that many rows to draw from. Other weights multiply the times drawn.

    `weights` come from `settings.row_weights`.
    """

    def __init__(self, examples: Examples, weights: Array) -> None:
        self._rows = len(weights)
        self._factors = weights if (weights % 1).any() else None
        copies = weights if self._factors is None else weights > 0
        order = content_order(examples)
        self._population = np.repeat(order.astype(np.int32), copies[order].astype(np.intp))

    def draw(self, random: np.random.Generator, fraction: float = 1.0) -> Array:
        """Each row's weight in one sample: 0 if it is out of the bag."""
        counts = np.zeros(self._rows, np.float32)
        draws = random.random(max(1, round(len(self._population) * fraction)))
        _count_draws(self._population, draws, counts)
        return counts if self._factors is None else counts * self._factors


@lean_kernel
def _count_draws(population: Array, draws: Array, counts: Array) -> None:
    """Each draw, from 0 to 1, picks a place in the population, which holds row numbers."""
    for draw in draws:
        counts[population[int(draw * len(population))]] += 1
