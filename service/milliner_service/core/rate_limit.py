"""A rate limit for each key and client address, shared by the workers."""

import mmap
import time

from milliner_service.core.keys import Key
from milliner_service.errors import RateLimited

_PLACES = 1 << 20


class Rates:
    """Made before the fork. A client may use a whole minute's allowance at once.

    Each place holds the time at which its client will have the whole allowance back. Memory is
    fixed: the rare clients that hash alike share an allowance.
    """

    def __init__(self) -> None:
        self._rested = memoryview(mmap.mmap(-1, 8 * _PLACES)).cast("d")

    def spend(self, key: Key, client: str) -> None:
        place, now = hash((key.sha256, key.rate, client)) % _PLACES, time.monotonic()
        rested = self._rested[place]
        owed = (rested - now if rested > now else 0) + 60 / key.rate
        if owed > 60:
            message = f"This key allows {key.rate:,} requests a minute from one address."
            raise RateLimited(message, owed - 60)
        self._rested[place] = now + owed
