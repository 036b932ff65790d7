"""A worker's open connections, and the clock by which they time out."""

from collections.abc import Callable
from typing import Protocol


class Pooled(Protocol):
    """What the pool needs of a connection."""

    last_active: int

    @property
    def is_busy(self) -> bool: ...

    def check_time(self, tick: int, draining: bool) -> None: ...

    def abort(self) -> None: ...


class ConnectionPool:
    """Time is counted in ticks of a second, which stand still if the whole process does."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.tick, self.draining = capacity, 0, False
        self.on_removal: Callable[[], None] = lambda: None
        self._connections: set[Pooled] = set()

    def __len__(self) -> int:
        return len(self._connections)

    def add(self, connection: Pooled) -> None:
        """When there are too many, those that have been silent longest make room."""
        if len(self._connections) >= self.capacity:
            ranked = sorted(self._connections, key=lambda c: (c.is_busy, c.last_active))
            for quiet in ranked[: len(ranked) // 20 + 1]:
                self._connections.discard(quiet)
                quiet.abort()
        self._connections.add(connection)

    def remove(self, connection: Pooled) -> None:
        self._connections.discard(connection)
        self.on_removal()

    def next_second(self) -> None:
        self.tick += 1
        for connection in list(self._connections):
            connection.check_time(self.tick, self.draining)
