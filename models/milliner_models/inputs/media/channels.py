"""Mixes a recording's channels to one, without letting them cancel."""

import numpy as np

from milliner_models.spec.arrays import Array

# A channel whose correlation with the loudest is below this has its wires the other way round.
_OPPOSITE = -0.7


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
            self._weights[correlations > 0] = self._weights[loudest]
            self._weights[correlations < _OPPOSITE] = -self._weights[loudest]
            return np.asarray(block @ self._weights)
