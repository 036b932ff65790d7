"""A rate limit for each key and client address, shared by the workers."""

import mmap
import time

from milliner_service.core.keys import Key
from milliner_service.errors import RateLimited

_BUCKETS = 1 << 20


class RateLimiter:
    """A token bucket for each client, which holds a minute's requests. Make it before the fork.

    A bucket is kept as the time at which it will be full again. Memory is fixed, so the rare
    clients that hash alike share a bucket.
    """

    def __init__(self) -> None:
        self._full_at = memoryview(mmap.mmap(-1, 8 * _BUCKETS)).cast("d")

    def spend(self, key: Key, client: str) -> None:
        bucket, now = hash((key.sha256, key.rate, client)) % _BUCKETS, time.monotonic()
        full_at = self._full_at[bucket]
        refill_seconds = (full_at - now if full_at > now else 0) + 60 / key.rate
        if refill_seconds > 60:
            message = f"This key allows {key.rate:,} requests a minute from one address."
            raise RateLimited(message, refill_seconds - 60)
        self._full_at[bucket] = now + refill_seconds
