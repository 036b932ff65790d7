"""A worker's live sessions: how many are let in, and whose job runs next.

Each core runs one session's job at a time, on a copy of the model that uses one thread, which gets
half as much done again as jobs that share all the cores. Only the event loop's thread calls this.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

from milliner_models.runtimes.speech import SpeechModel, load_speech
from milliner_service.core.live_session import Command, Event, LiveSession
from milliner_service.core.model_version import ModelVersion
from milliner_service.core.voice import check_is_speech
from milliner_service.errors import Unavailable

# Every session of a full worker can be looked at this often.
_CYCLE_SECONDS = 0.5
# However quick the model, a core takes no more sessions, and keeps time for other requests.
_MOST_A_CORE = 6
# A job that the caller waits for goes ahead of those that are up to this much older. One of a
# session that has used more than its share, as by sending a whole file, falls back by up to this.
_HEAD_START_SECONDS, _MOST_DEBT_SECONDS = 1.0, 3.0
_RETRY_SECONDS = 5


class LiveModel(NamedTuple):
    runtime: SpeechModel
    # The part of a thread that one session takes.
    share: float


_loading = threading.Lock()


def live_model(model: ModelVersion) -> LiveModel:
    """For a thread: the first session of a version waits for it to be loaded."""
    check_is_speech(model)
    with _loading:
        return model.prepared(_load)


def _load(model: ModelVersion) -> LiveModel:
    if model.options.threads == 1:
        runtime = cast(SpeechModel, model.load().runtime)
    else:
        runtime = load_speech(model.store, model.manifest, threads=1)
    return LiveModel(runtime, max(runtime.seconds_a_look() / _CYCLE_SECONDS, 1 / _MOST_A_CORE))


class LiveSessions:
    def __init__(self, threads: int, most: int | None) -> None:
        """`most` sessions are let in, or else as many as the model's speed allows."""
        self._width, self._most, self._running = threads, most, 0
        self._loop, self._sessions = asyncio.get_running_loop(), set[LiveSession]()
        # Those whose job is due, each with the time since when.
        self._due: dict[LiveSession, float] = {}
        self.thread_ids: list[int] = []
        self._threads = ThreadPoolExecutor(
            threads, "live", lambda: self.thread_ids.append(threading.get_native_id())
        )

    def admit(self, session: LiveSession, model: LiveModel | None) -> None:
        """Again whenever it changes model. However slow that is, there is room for one."""
        share = model.share if model else 1 / _MOST_A_CORE
        share = self._width / self._most if self._most else share
        others = sum(other.share for other in self._sessions if other is not session)
        if others and others + share > self._width * (1 + 1e-9):
            message = "The server has as many live sessions as it can keep up with. Try again."
            raise Unavailable(message, _RETRY_SECONDS, code="too_many_sessions")
        session.share = share
        self._sessions.add(session)

    def remove(self, session: LiveSession) -> None:
        self._sessions.discard(session)
        self._due.pop(session, None)

    def add(self, session: LiveSession, command: Command) -> None:
        session.add(command)
        self._advance(session)

    def _advance(self, session: LiveSession) -> None:
        if session.is_due and session in self._sessions:
            self._due.setdefault(session, time.monotonic())
        while self._due and self._running < self._width:
            first = min(self._due, key=self._turn)
            del self._due[first]
            first.is_running, self._running = True, self._running + 1
            self._threads.submit(self._run, first, first.next_job())

    def _turn(self, session: LiveSession) -> float:
        behind = min(session.debt(), _MOST_DEBT_SECONDS)
        return self._due[session] + behind - _HEAD_START_SECONDS * session.is_awaited

    def _run(self, session: LiveSession, job: Callable[[], list[Event]]) -> None:
        """In a thread."""
        began = time.thread_time()
        try:
            outcome: list[Event] | BaseException = job()
        except BaseException as error:
            outcome = error
        self._loop.call_soon_threadsafe(self._finish, session, outcome, time.thread_time() - began)

    def _finish(
        self, session: LiveSession, outcome: list[Event] | BaseException, seconds: float
    ) -> None:
        session.is_running, self._running = False, self._running - 1
        session.debt(seconds)
        try:
            if session in self._sessions:
                session.tell(outcome)
        finally:
            self._advance(session)
