"""A gunicorn worker: one event loop, and everything that is made after the fork."""

import asyncio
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
from typing import NamedTuple, NoReturn

import uvloop
from gunicorn.arbiter import Arbiter
from gunicorn.workers.base import Worker as GunicornWorker

from milliner_models.system.allocator import keep_little_free_memory
from milliner_models.system.scheduling import lower_other_threads, prefer_short_slices
from milliner_service.codecs.v1 import codec as v1
from milliner_service.codecs.v2 import codec as v2
from milliner_service.core.auth import Authorizer, Users
from milliner_service.core.catalog import Catalog
from milliner_service.core.data_plane import DataPlane
from milliner_service.core.mirror import POLL_SECONDS, Mirror
from milliner_service.core.model_version import LoadOptions
from milliner_service.core.observers import warning_counter
from milliner_service.core.rate_limit import RateLimiter
from milliner_service.http.front.acceptor import Acceptor
from milliner_service.http.front.front import Front
from milliner_service.http.views import Service
from milliner_service.recording.recorder import Recorder
from milliner_service.recording.tally import Binning
from milliner_service.settings import DRAIN_SECONDS, MAX_CONNECTIONS, Settings
from milliner_service.telemetry.logs import LogWriter, log
from milliner_service.telemetry.metrics import Metrics
from milliner_service.telemetry.shared_memory import SERVING, STARTING, WorkerSlot, WorkerSlots

_CHECK_SECONDS = 0.05
# The threads that load kernels keep their priority for this long at most.
_KERNEL_SECONDS = 60


class Shared(NamedTuple):
    """What the master makes for its workers."""

    settings: Settings
    threads: int
    exposed: bool
    slots: WorkerSlots
    limiter: RateLimiter
    tls: Callable[[], ssl.SSLContext | None]
    # When the server started, by `time.time`.
    started: float


class Worker(GunicornWorker):  # type: ignore[misc]
    slot: WorkerSlot
    _recorder: Recorder | None = None
    _is_warm = False

    def run(self) -> NoReturn:
        self._writer = LogWriter()
        logging.getLogger().handlers = [self._writer]
        # A thread that is busy in Python hands the interpreter back to the loop this soon.
        sys.setswitchinterval(0.0005)
        keep_little_free_memory()
        try:
            uvloop.run(self._serve(self.wsgi))
        except BaseException:
            log.exception("worker_failed")
        # gunicorn stops, rather than forking for ever, if a worker cannot start.
        self._exit(Arbiter.WORKER_BOOT_ERROR if self.slot.state == STARTING else 1)

    def _exit(self, code: int = 0) -> NoReturn:
        """Without waiting for threads, whose work nobody is left to take."""
        if self._recorder:
            self._recorder.close()
        self._writer.stop()
        os._exit(code)

    async def _serve(self, shared: Shared) -> NoReturn:
        loop, settings, slots = asyncio.get_running_loop(), shared.settings, shared.slots
        loop.add_signal_handler(signal.SIGTERM, setattr, self, "alive", False)
        for quick in (signal.SIGINT, signal.SIGQUIT):
            loop.add_signal_handler(quick, self._exit)
        store = Mirror(settings.store, Path(settings.local_copy or ""), shared.started)
        service = _service(shared, store, self.slot)
        self._recorder = service.recorder
        self._front = Front(service, self._writer, _capacity())
        self._next_second = time.monotonic()

        # Until this worker can answer, connections wait for it or go to another.
        catalog = service.plane.catalog
        catalog.is_hurried = not slots.anyone(SERVING)
        await self._read_store(service.plane.follow_store)
        catalog.is_hurried = False
        # The libraries' objects live for ever, and looking them over would stall a request.
        gc.freeze()
        prefer_short_slices()
        acceptor = Acceptor(self.sockets[0].sock, shared.tls(), self._front, slots, self.slot)
        log.info("ready")
        threading.Thread(None, _poll, "store", [service.plane.follow_store], daemon=True).start()
        await self._warm_up(catalog)
        await self._while(self._is_wanted)

        # In a restart, gunicorn stops the old workers as soon as it has forked the new.
        await self._while(lambda: slots.anyone(STARTING) and self._has_master(), DRAIN_SECONDS)
        acceptor.close()
        self._front.pool.draining = True
        await self._while(lambda: self.slot.connections > 0, DRAIN_SECONDS)
        self._exit()

    async def _read_store(self, follow: Callable[[bool], None]) -> None:
        first = asyncio.ensure_future(asyncio.to_thread(follow, True))
        while self._is_wanted() and not first.done():
            await asyncio.wait([first], timeout=_CHECK_SECONDS)
            self._keep_time()
        if not first.done():
            self._exit()
        first.result()

    async def _warm_up(self, catalog: Catalog) -> None:
        def is_waiting() -> bool:
            return self._is_wanted() and catalog.is_provisional

        await self._while(is_waiting, _KERNEL_SECONDS)
        gc.freeze()
        self._is_warm = True
        await self._while(is_waiting)
        if not catalog.is_provisional:
            log.info("at_full_speed")

    async def _while(self, condition: Callable[[], bool], most_seconds: float = 1e12) -> None:
        last_tick = self._front.pool.tick + most_seconds
        while condition() and self._front.pool.tick < last_tick:
            await asyncio.sleep(_CHECK_SECONDS)
            self._keep_time()

    def _keep_time(self) -> None:
        """Once a second, advance the front's clock and send gunicorn a heartbeat."""
        if (now := time.monotonic()) >= self._next_second:
            self._next_second = max(self._next_second + 1, now + 0.5)
            self.notify()
            self._front.next_second()
            if self._is_warm:
                # Otherwise a small request waits for a core behind every job that is running,
                # and so does a live session.
                live = self._front.plane.live.thread_ids
                lower_other_threads([self._writer.thread.native_id, *live])

    def _is_wanted(self) -> bool:
        return bool(self.alive) and self._has_master()

    def _has_master(self) -> bool:
        return bool(self.ppid == os.getppid())


def _service(shared: Shared, store: Mirror, slot: WorkerSlot) -> Service:
    """Puts a worker's data plane together, with each transport's codecs and the observers."""
    settings, metrics = shared.settings, Metrics(shared.slots, slot)
    prepared = [v1.make_codec, v2.make_codec, Binning]
    catalog = Catalog(store, LoadOptions(shared.threads, settings.max_rows, prepared))
    users = _users(settings)
    auth = Authorizer(shared.limiter, exposed=shared.exposed, no_auth=settings.no_auth, users=users)
    recorder = Recorder(settings, catalog, metrics, shared.limiter)
    observers, counters = recorder.observers, [warning_counter(metrics), recorder.counting.observe]
    plane = DataPlane(settings, catalog, auth, metrics, observers, counters, recorder.counting)
    return Service(settings, plane, metrics, recorder)


def _users(settings: Settings) -> Users | None:
    if not (settings.jwks_url and settings.issuer):
        return None
    # PyJWT takes a tenth of a second to import, which other servers are spared.
    from milliner_service.core.signing_keys import SigningKeys
    from milliner_service.core.tokens import Tokens

    signing = SigningKeys(settings.jwks_url)
    threading.Thread(target=signing.follow, name="issuer", daemon=True).start()
    return Users(Tokens(signing, settings.issuer, settings.audience), settings.user_rights)


def _poll(follow: Callable[[bool], None]) -> None:
    while True:
        follow(False)
        time.sleep(POLL_SECONDS)


def _capacity() -> int:
    """The most connections. Takes the descriptors for them, if it may, and keeps some spare."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = min(n for n in (hard, MAX_CONNECTIONS * 4 // 3 + 1) if n != resource.RLIM_INFINITY)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed * 3 // 4
