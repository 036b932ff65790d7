"""A key's rate limits, for each device and for each address, shared by the workers."""

import mmap
import time

from milliner_service.core.keys import Key
from milliner_service.errors import RateLimited

_BUCKETS = 1 << 20


class RateLimiter:
    """Token buckets, each of which holds a minute's requests. Make it before the fork.

    A bucket is kept as the time at which it will be full again. Memory is fixed: the rare addresses
    that hash alike share a bucket, and a device takes over the bucket of one that hashes alike. So
    made-up device ids can hold up no other device.
    """

    def __init__(self) -> None:
        self._addresses, self._devices = (
            memoryview(mmap.mmap(-1, 8 * _BUCKETS)).cast("d") for _ in range(2)
        )
        self._owners = memoryview(mmap.mmap(-1, 8 * _BUCKETS)).cast("q")

    def spend(self, key: Key, client: str, device: bytes | None) -> None:
        """A refused request costs nothing, so a runaway device takes little from its neighbours."""
        now, rate, cap = time.monotonic(), key.rate, key.address_cap
        # Zero where there is no device to limit.
        owner = hash((key.sha256, rate, client, device)) if device and rate else 0
        if owner:
            place = owner % _BUCKETS
            full_at = self._devices[place] if self._owners[place] == owner else now
            device_refill = (full_at - now if full_at > now else 0) + 60 / rate
            if device_refill > 60:
                raise _refusal(rate, "device", device_refill)
        if cap:
            bucket = hash((key.sha256, cap, client)) % _BUCKETS
            full_at = self._addresses[bucket]
            refill = (full_at - now if full_at > now else 0) + 60 / cap
            if refill > 60:
                raise _refusal(cap, "address", refill)
            self._addresses[bucket] = now + refill
        if owner:
            self._owners[place], self._devices[place] = owner, now + device_refill


def _refusal(rate: int, caller: str, refill_seconds: float) -> RateLimited:
    message = f"This key allows {rate:,} requests a minute from one {caller}."
    return RateLimited(message, refill_seconds - 60)
