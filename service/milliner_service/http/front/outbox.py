"""Gathers the small replies of one iteration of the loop, and then writes them all.

Python runs markedly slower between system calls, so a batch is quicker when those come together.
"""

import asyncio
from typing import Protocol


class Sender(Protocol):
    def write_whole(self) -> None: ...

    def finish_whole(self) -> None: ...


class Outbox:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: list[Sender] = []

    def add(self, sender: Sender) -> None:
        """All the senders write before any finishes."""
        if not self._waiting:
            self._loop.call_soon(self._flush)
        self._waiting.append(sender)

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        for sender in waiting:
            sender.write_whole()
        for sender in waiting:
            sender.finish_whole()
