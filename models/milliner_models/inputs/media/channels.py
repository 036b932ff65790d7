"""Mixes a recording's channels or tracks to one, without letting them cancel."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest

import numpy as np

from milliner_models.spec.arrays import Array

# A channel whose correlation with the loudest is below this has its wires the other way round.
_OPPOSITE = -0.7
# Stricter, since two microphones a little apart can be opposite in high notes alone.
_OPPOSITE_STEPS = -0.9
_STRIDE, _LEAST_STEPS = 31, 100
_BLOCK_SAMPLES = 1 << 14


class Downmix:
    """The mean of the channels, block by block, with any in opposite phase turned over."""

    def __init__(self, channels: int) -> None:
        # Kept from block to block, since a change of sign clicks.
        self._weights = np.full(channels, 1 / channels, np.float32)

    def __call__(self, block: Array) -> Array:
        """From `[samples, channels]`."""
        with np.errstate(all="ignore"):  # a float file may hold anything
            means = np.full(len(block), 1 / len(block), np.float32) @ block
            covariance = block.T @ block / len(block) - np.outer(means, means)
            powers = covariance.diagonal()
            loudest = powers.argmax()
            correlations = covariance[loudest] / np.sqrt(powers * powers[loudest])
            # Such wiring picks up hum, alike in both, but slight from one sample to the next.
            steps = block[1::_STRIDE] - block[:-1:_STRIDE]
            if len(steps) >= _LEAST_STEPS:
                products = steps.T @ steps
                scales = np.sqrt(products.diagonal() * products[loudest, loudest])
                correlations[products[loudest] < _OPPOSITE_STEPS * scales] = -1
            self._weights[correlations > 0] = self._weights[loudest]
            self._weights[correlations < _OPPOSITE] = -self._weights[loudest]
            return np.asarray(block @ self._weights)


def mixed_tracks(tracks: Sequence[tuple[int, Iterable[Array]]]) -> Iterator[Array]:
    """Mixes them as channels. Each is its delay in samples, and its blocks."""
    if not tracks:
        return
    mix, ended = Downmix(len(tracks)), np.empty(0, np.float32)
    for blocks in zip_longest(*(_even_blocks(*track) for track in tracks), fillvalue=ended):
        together = np.zeros((max(map(len, blocks)), len(blocks)), np.float32)
        for column, block in enumerate(blocks):
            together[: len(block), column] = block
        yield mix(together).clip(-1, 1)


def _even_blocks(delay: int, blocks: Iterable[Array]) -> Iterator[Array]:
    """All of one length but the last, so that tracks keep in step."""
    whole, rest = divmod(delay, _BLOCK_SAMPLES)
    held: Array = np.zeros(rest, np.float32)
    for block in chain((np.zeros(_BLOCK_SAMPLES, np.float32) for _ in range(whole)), blocks):
        held = np.concatenate([held, block])
        while len(held) >= _BLOCK_SAMPLES:
            yield held[:_BLOCK_SAMPLES]
            held = held[_BLOCK_SAMPLES:]
    if len(held):
        yield held
