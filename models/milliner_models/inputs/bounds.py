"""A quick look at whether rows of values are all within their columns' bounds."""

from collections.abc import Sequence

import numpy as np

from milliner_models.columns.base import Bounds
from milliner_models.spec.arrays import Array

_TILE_CELLS = 2048


class RowBounds:
    def __init__(self, bounds: Sequence[Bounds]) -> None:
        self.lows, self.highs = np.array(bounds, np.float32).T.copy()
        # NumPy is slow along short rows, so many rows are compared as one with repeated bounds.
        self._rows = 1 + _TILE_CELLS // len(bounds)
        self._tiled = np.tile(self.lows, self._rows), np.tile(self.highs, self._rows)

    def hold(self, values: Array) -> bool:
        """For `[rows, columns]`. A gap is not within them."""
        flat, (lows, highs) = values.reshape(-1), self._tiled
        if whole := flat.size - flat.size % lows.size:
            tiles, flat = flat[:whole].reshape(-1, lows.size), flat[whole:]
            if not ((tiles >= lows).all() and (tiles <= highs).all()):
                return False
        is_within = (flat >= lows[: flat.size]) & (flat <= highs[: flat.size])
        return bool(np.count_nonzero(is_within) == flat.size)
