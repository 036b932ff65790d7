"""Takes connections from the socket that all the workers share.

The event loop's own server accepts one in each iteration, which is too few when the loop is busy.
It also gives a whole burst to the worker that wakes first, which then keeps all those connections.
"""

import asyncio
import contextlib
import functools
import select
import socket
import ssl
from typing import Any

from milliner_service.http.front.connection import Connection
from milliner_service.http.front.front import Front
from milliner_service.telemetry.shared_memory import DRAINING, SERVING, WorkerSlot, WorkerSlots

_ACCEPTS_AT_ONCE = 32
_KERNEL_UNSENT = 256 * 1024
# A worker this many connections ahead leaves new ones to the others, though not for long.
_LEAD, _PAUSE_SECONDS, _MOST_PAUSES = 2, 0.001, 20


class Acceptor:
    def __init__(
        self,
        listener: socket.socket,
        tls: ssl.SSLContext | None,
        front: Front,
        slots: WorkerSlots,
        slot: WorkerSlot,
    ) -> None:
        self._listener, self._front, self._loop = listener, front, front.loop
        self._slot, self._others = slot, [other for other in slots if other is not slot]
        # The kernel would take megabytes of each reply, outside the budget, and hide a slow reader.
        with contextlib.suppress(AttributeError, OSError):
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _KERNEL_UNSENT)
        self._tls: dict[str, Any] = {}
        if tls:
            self._tls = {"ssl": tls, "ssl_handshake_timeout": front.settings.stall_timeout}
        self._opening: dict[asyncio.Task[Any], None] = {}
        self._pending = select.poll()
        self._pending.register(listener, select.POLLIN)
        self._retry: asyncio.TimerHandle | None = None
        slot.state, slot.connections, front.pool.on_removal = SERVING, 0, self._count
        self._loop.add_reader(listener, self._accept)

    def _count(self) -> None:
        """Let the other workers see how many connections this one has."""
        self._slot.connections = len(self._front.pool) + len(self._opening)

    def close(self) -> None:
        # If no other worker takes over, those who have connected but are not accepted are reset.
        self._accept(_MOST_PAUSES)
        self._slot.state = DRAINING
        if self._retry:
            self._retry.cancel()
        self._loop.remove_reader(self._listener)
        self._listener.close()

    def _accept(self, pauses: int = 0) -> None:
        counts = [other.connections for other in self._others if other.state == SERVING]
        room = _ACCEPTS_AT_ONCE
        if counts and pauses < _MOST_PAUSES:
            room = min(room, min(counts) + _LEAD - self._slot.connections)
        if room <= 0:
            self._pause(pauses + 1)
        for _ in range(room):
            try:
                self._open(self._listener.accept()[0])
            except (BlockingIOError, ConnectionError):
                break
            except OSError:  # No descriptor is free.
                self._pause(0)
                break
        self._count()

    def _pause(self, pauses: int) -> None:
        self._loop.remove_reader(self._listener)
        self._retry = self._loop.call_later(_PAUSE_SECONDS, self._resume, pauses)

    def _resume(self, pauses: int) -> None:
        self._loop.add_reader(self._listener, self._accept)
        if self._pending.poll(0):
            self._accept(pauses)

    def _open(self, accepted: socket.socket) -> None:
        if self._tls and len(self._opening) > self._front.pool.capacity // 8:
            # Handshakes that stall must not use up the descriptors.
            oldest = next(iter(self._opening))
            del self._opening[oldest]
            oldest.cancel()
        connect = functools.partial(Connection, self._front)
        opening = self._loop.connect_accepted_socket(connect, accepted, **self._tls)
        task = self._loop.create_task(opening)
        self._opening[task] = None
        task.add_done_callback(self._opened)

    def _opened(self, task: asyncio.Task[Any]) -> None:
        self._opening.pop(task, None)
        self._count()
        if not task.cancelled():
            task.exception()  # A failed handshake is the client's affair, and not worth a log line.
