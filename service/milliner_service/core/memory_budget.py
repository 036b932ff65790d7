"""The memory that one worker gives to the inputs of requests."""

from collections.abc import Callable
from time import perf_counter

from milliner_service.core.context import RequestContext
from milliner_service.errors import Unavailable

# A body up to this size is always taken in, whatever else the worker holds.
SMALL_BODY = 64 * 1024

_LARGEST_BODIES, _LEAST_BYTES = 4, 16 * 1024 * 1024
# Kept for modest bodies, so that one model's photographs cannot shut out another's rows.
_MODEST_BODY, _MODEST_EXTRA = 1024 * 1024, 16 * 1024 * 1024
_SLOW_SECONDS = 2


class MemoryBudget:
    def __init__(self, max_body_bytes: int) -> None:
        self._left = self._most = max(_LARGEST_BODIES * max_body_bytes, _LEAST_BYTES)
        # The requests whose bodies are still arriving, each with the way to refuse it.
        self._uploads: dict[RequestContext, Callable[[Exception], None]] = {}

    def hold(self, request: RequestContext, size: int) -> None:
        """Count this much for the request in all, or refuse it."""
        self._left -= size - request.held
        request.held = size
        floor = -_MODEST_EXTRA if size <= _MODEST_BODY else 0
        if self._left < floor:
            self._make_room(request, floor)
        # However much one request's rows take up, it is let in when it is alone.
        if self._left < floor and self._left + size < self._most:
            raise _full()

    def hold_upload(
        self, request: RequestContext, size: int, refuse: Callable[[Exception], None]
    ) -> None:
        """Until `end_upload`, `refuse` may be called to make room. It must release the request."""
        self._uploads[request] = refuse
        self.hold(request, size)

    def end_upload(self, request: RequestContext) -> None:
        self._uploads.pop(request, None)

    def release(self, request: RequestContext) -> None:
        self.end_upload(request)
        self._left += request.held
        request.held = 0

    def _make_room(self, request: RequestContext, floor: int) -> None:
        """Large, slow uploads give way, or a few that trickle could shut out all the others."""
        since = min(perf_counter() - _SLOW_SECONDS, request.started)
        slow = [upload for upload in self._uploads if upload.started < since]
        slow.sort(key=lambda upload: upload.held)
        while slow and self._left < floor:
            self._uploads.pop(slow.pop())(_full())


def _full() -> Unavailable:
    return Unavailable("The server holds too many large requests. Try again shortly.", 2)
