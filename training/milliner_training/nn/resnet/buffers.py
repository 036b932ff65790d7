"""Large arrays that are used again, since a fresh one costs a page fault for each of its pages."""

import math
import weakref
from collections import defaultdict

import numpy as np

from milliner_models.jit.vectors import CACHE_LINE, aligned_zeros
from milliner_models.spec.arrays import Array


class BufferPool:
    """Several threads may take from it at once."""

    def __init__(self) -> None:
        self._free: defaultdict[int, list[Array]] = defaultdict(list)

    def take(self, *shape: int) -> Array:
        """Float32 that holds anything. It comes back to the pool when its last view has gone."""
        size = math.prod(shape)
        # Sizes are rounded up, so that few kinds serve. Pages that are never touched cost nothing.
        capacity = 1 << (size - 1).bit_length()
        free = self._free[capacity]
        try:
            buffer = free.pop()
        except IndexError:
            buffer = aligned_zeros(capacity)
        # Through a memoryview, so that views keep this array alive and not only the buffer.
        array = np.frombuffer(buffer.data, np.float32, size)
        weakref.finalize(array, free.append, buffer)
        return array.reshape(shape)

    def planes(self, count: int, size: int) -> Array:
        """Rows with a spare cache line each, so that they fall in different sets of the cache."""
        return self.take(count, size + CACHE_LINE)
