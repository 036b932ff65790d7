"""A reply that its client has yet to read."""

from collections import deque
from time import perf_counter

from milliner_service.codecs.json_writing import Pieces

PIECE = 256 * 1024
# A reader that falls this far behind this pace gives way when memory is short.
_MOST_SECONDS_BEHIND, _BYTES_A_SECOND = 10, 256 * 1024


class Unsent:
    def __init__(self, body: bytes | memoryview | Pieces) -> None:
        parts = body.take() if isinstance(body, Pieces) else [body]
        self._parts = deque(memoryview(part) for part in parts)
        # When the reader will count as slow, unless it reads on.
        self.due = perf_counter() + _MOST_SECONDS_BEHIND

    def next_piece(self) -> memoryview | None:
        """Each part is freed once it has been sent, so that no one moment frees them all."""
        if not self._parts:
            return None
        part = self._parts.popleft()
        if len(part) > PIECE:
            self._parts.appendleft(part[PIECE:])
        earned = min(len(part), PIECE) / _BYTES_A_SECOND
        self.due = min(self.due + earned, perf_counter() + _MOST_SECONDS_BEHIND)
        return part[:PIECE]
