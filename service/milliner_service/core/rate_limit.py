"""A key's rate limits, for each device and for each address, shared by the workers."""

import mmap
import time
from collections.abc import Callable
from typing import TypeAlias

from milliner_service.core.keys import DEFAULT_RATE, Key
from milliner_service.errors import RateLimited

_BUCKETS = 1 << 20
_MASK = _BUCKETS - 1

# Takes the caller's address and device id, and may raise RateLimited.
Spend: TypeAlias = Callable[[str, bytes | None], None]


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

    def spender(self, key: Key) -> Spend | None:
        """What to call for each request with this key, if it has a limit.

        A refused request costs nothing, so a runaway device takes little from its neighbours.
        """
        rate, cap = key.rate, key.address_cap
        if not (rate or cap):
            return None
        addresses, devices, owners = self._addresses, self._devices, self._owners
        device_step, address_step = rate and 60 / rate, cap and 60 / cap
        salt = hash((key.sha256, rate, cap))
        # A rate that the owner chose must not be escaped by sending no id.
        limits_unnamed = rate != DEFAULT_RATE

        def spend(client: str, device: bytes | None) -> None:
            now, address = time.monotonic(), hash(client) ^ salt
            full_at = addresses[bucket := address & _MASK]
            refill = (full_at - now if full_at > now else 0.0) + address_step
            if refill > 60.0 and cap:
                raise _refusal(cap, "address", refill)
            if rate and (device or limits_unnamed):
                owner = address ^ hash(device or b"")
                full_at = devices[place := owner & _MASK]
                device_refill = device_step
                if full_at > now and owners[place] == owner:
                    device_refill += full_at - now
                if device_refill > 60.0:
                    raise _refusal(rate, "device", device_refill)
                owners[place], devices[place] = owner, now + device_refill
            addresses[bucket] = now + refill

        return spend


def _refusal(rate: int, caller: str, refill_seconds: float) -> RateLimited:
    message = f"This key allows {rate:,} requests a minute from one {caller}."
    return RateLimited(message, refill_seconds - 60)
