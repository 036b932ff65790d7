"""Gathers the small replies of one iteration of the loop, and then writes them all.

Python runs markedly slower between system calls, so a batch is quicker when those come together.
"""

import asyncio
from collections.abc import Callable


class Outbox:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: list[tuple[Callable[[], None], Callable[[], None]]] = []

    def add(self, write: Callable[[], None], written: Callable[[], None]) -> None:
        """Every `write` is called before any `written`."""
        if not self._waiting:
            self._loop.call_soon(self._flush)
        self._waiting.append((write, written))

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        for write, _ in waiting:
            write()
        for _, written in waiting:
            written()
