"""The memory that one worker gives to the bodies of requests."""

from __future__ import annotations

from collections.abc import Iterable
from time import perf_counter
from typing import TYPE_CHECKING

from milliner_service.errors import Unavailable
from milliner_service.http.messages import Call

if TYPE_CHECKING:
    from milliner_service.http.front.connection import Connection

# A body up to this size is always taken in, whatever else the worker holds.
SMALL_BODY = 64 * 1024

_LARGEST_BODIES, _LEAST_BYTES = 4, 16 * 1024 * 1024
# Kept for modest bodies, so that one model's photographs cannot shut out another's rows.
_MODEST_BODY, _MODEST_EXTRA = 1024 * 1024, 16 * 1024 * 1024
_SLOW_SECONDS = 2


class Allowance:
    def __init__(self, max_body_bytes: int, connections: Iterable[Connection]) -> None:
        self._left = self._most = max(_LARGEST_BODIES * max_body_bytes, _LEAST_BYTES)
        self._connections = connections

    def hold(self, call: Call, size: int) -> None:
        """Count this much for the call in all, or refuse it."""
        self._left -= size - call.held
        call.held = size
        floor = -_MODEST_EXTRA if size <= _MODEST_BODY else 0
        if self._left < floor:
            self._make_room(call, floor)
        # However much one call's rows take up, it is let in when it is alone.
        if self._left < floor and self._left + size < self._most:
            raise _full()

    def release(self, call: Call) -> None:
        self._left += call.held
        call.held = 0

    def _make_room(self, call: Call, floor: int) -> None:
        """Large, slow uploads give way, or a few that trickle could shut out all the others."""
        since = perf_counter() - _SLOW_SECONDS
        slow = {
            connection: other.held
            for connection in self._connections
            if (other := connection.arriving) and other is not call and other.held
            if other.started < min(since, call.started)
        }
        while slow and self._left < floor:
            largest = max(slow, key=slow.__getitem__)
            del slow[largest]
            largest.give_up(_full())


def _full() -> Unavailable:
    return Unavailable("The server holds too many large requests. Try again shortly.", 2)
