"""A gunicorn worker: one event loop, and everything that is made after the fork."""

import asyncio
import functools
import gc
import logging
import os
import resource
import signal
import ssl
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import uvloop
from gunicorn.arbiter import Arbiter
from gunicorn.workers.base import Worker as GunicornWorker

from milliner_models.store import Store
from milliner_service.board import SERVING, Board, Slot
from milliner_service.front.connection import Connection
from milliner_service.front.dispatch import Front
from milliner_service.front.gate import Gate
from milliner_service.front.rates import Rates
from milliner_service.front.replies import Replier
from milliner_service.logs import LogWriter, log
from milliner_service.metrics import Metrics
from milliner_service.plane.catalog import POLL_SECONDS, Catalog
from milliner_service.settings import DRAIN_SECONDS, MAX_CONNECTIONS, Settings
from milliner_service.views import Service

BACKLOG = 2048


class Shared(NamedTuple):
    """What the master makes for its workers."""

    settings: Settings
    threads: int
    exposed: bool
    board: Board
    rates: Rates
    tls: Callable[[], ssl.SSLContext | None]


class Worker(GunicornWorker):  # type: ignore[misc]
    slot: Slot

    def run(self) -> NoReturn:
        self._writer = LogWriter()
        logging.getLogger().handlers = [self._writer]
        # A thread that is busy in Python hands the interpreter back to the loop this soon.
        sys.setswitchinterval(0.0005)
        try:
            uvloop.run(self._serve(self.wsgi))
        except BaseException:
            log.exception("worker_failed")
            # gunicorn stops, rather than forking for ever, if a worker cannot start.
            self._exit(1 if self.slot.state == SERVING else Arbiter.WORKER_BOOT_ERROR)
        self._exit()

    def _exit(self, code: int = 0) -> NoReturn:
        """Without waiting for threads, whose work nobody is left to take."""
        self._writer.stop()
        os._exit(code)

    async def _serve(self, shared: Shared) -> None:
        loop, settings, stopping = asyncio.get_running_loop(), shared.settings, asyncio.Event()
        loop.add_signal_handler(signal.SIGTERM, stopping.set)
        for quick in (signal.SIGINT, signal.SIGQUIT):
            loop.add_signal_handler(quick, self._exit)
        if not self.alive:
            return
        store = Store(settings.store)
        if settings.local_copy:
            store.keep_copy(Path(settings.local_copy))
        catalog = Catalog(store, shared.threads, settings.max_rows)
        gate, metrics = (
            Gate(settings, shared.rates, shared.exposed),
            Metrics(shared.board, self.slot),
        )
        service = Service(settings, catalog, metrics, lambda: gate.ready and catalog.ready)
        front = Front(service, gate, Replier(service, gate, self._writer), _most_connections())
        clock = asyncio.create_task(self._keep_time(front, stopping))

        # Until this worker can answer, connections wait for it or go to another.
        read_keys = functools.partial(catalog.guarded, "keys", lambda: gate.refresh(store))
        loading = asyncio.gather(
            asyncio.to_thread(read_keys), asyncio.to_thread(catalog.refresh, patient=True)
        )
        while not loading.done():
            await asyncio.wait([loading], timeout=0.1)
            if stopping.is_set():
                self._exit()
        for refresh in (read_keys, catalog.refresh):
            threading.Thread(target=_poll, args=[refresh], name="store", daemon=True).start()
        # The libraries' objects live for ever, and looking them over would stall a request.
        gc.freeze()
        tls = shared.tls()
        timeouts: dict[str, Any] = {"ssl_handshake_timeout": settings.stall_timeout} if tls else {}
        server = await loop.create_server(
            lambda: Connection(front),
            sock=self.sockets[0].sock,
            backlog=BACKLOG,
            ssl=tls,
            **timeouts,
        )
        self.slot.state = SERVING
        log.info("ready")

        await stopping.wait()
        # In a restart, gunicorn stops the old workers as soon as it has forked the new.
        await _while(lambda: shared.board.anyone_starting() and self.ppid == os.getppid())
        server.close()
        front.draining = True
        await asyncio.sleep(0.05)  # for connections that were accepted in this turn
        await _while(lambda: bool(front.connections))
        clock.cancel()
        self._exit()

    async def _keep_time(self, front: Front, stopping: asyncio.Event) -> None:
        while True:
            self.notify()
            if self.ppid != os.getppid():
                stopping.set()
            await asyncio.sleep(1)
            front.next_second()


async def _while(condition: Callable[[], bool]) -> None:
    for _ in range(DRAIN_SECONDS * 20):
        if not condition():
            return
        await asyncio.sleep(0.05)


def _poll(refresh: Callable[[], None]) -> None:
    while True:
        time.sleep(POLL_SECONDS)
        refresh()


def _most_connections() -> int:
    """Takes the descriptors that connections need, if it may, and keeps some for files."""
    spare, (soft, hard) = 128, resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = min(n for n in (hard, MAX_CONNECTIONS + spare) if n != resource.RLIM_INFINITY)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(allowed - spare, allowed // 2)
