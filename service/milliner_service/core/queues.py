"""A bounded queue of jobs that run in threads. Only the event loop's thread calls it.

A job may wait `max_wait`, which lets a burst through. Under lasting overload so long a queue only
makes every answer late, so it is kept short for as long as more work is refused than could be done.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from msgspec import Struct

from milliner_service.errors import Unavailable

MAX_WAITING = 1024
# The share of `max_wait` that a job may wait under lasting overload.
_SHORT_SHARE = 1 / 30


class Job(Struct, eq=False):
    """`done` is called on the event loop, with what `work` returned or raised."""

    work: Callable[[], Any]
    done: Callable[[Any], None]


class Queue:
    def __init__(
        self, threads: Executor, width: int, max_wait: float, report: Callable[[int], None]
    ) -> None:
        """`width` jobs run at once. `report` hears how many are waiting or running."""
        self._threads, self._width, self._max_wait, self._report = threads, width, max_wait, report
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Job, float] = {}
        self._running = 0
        self._recent: deque[float] = deque(maxlen=16)
        self._job_seconds = 0.0
        # When the refused work would all be done, had a second queue like this one taken it.
        self._refused_until = 0.0

    def submit(self, job: Job) -> None:
        if refusal := self.refusal():
            job.done(refusal)
        else:
            self._waiting[job] = time.monotonic()
            self._advance()

    def refusal(self) -> Unavailable | None:
        """The refusal for a job that arrives now, if it is not to be let in."""
        now = time.monotonic()
        wait = max(self._expected_wait(), now - next(iter(self._waiting.values()), now))
        overloaded_for_long = self._refused_until - now > self._max_wait
        limit = self._max_wait * (_SHORT_SHARE if overloaded_for_long else 1)
        if len(self._waiting) < MAX_WAITING and wait <= limit:
            return None
        until = max(self._refused_until, now) + self._job_seconds / self._width
        self._refused_until = min(until, now + 1.5 * self._max_wait)
        return self._overloaded()

    def withdraw(self, job: Job) -> bool:
        """Drop a job that has not started, and say whether it had not."""
        withdrawn = self._waiting.pop(job, None) is not None
        self._advance()
        return withdrawn

    def _expected_wait(self) -> float:
        return len(self._waiting) * self._job_seconds / self._width

    def _overloaded(self) -> Unavailable:
        # Callers are told to wait at least `max_wait`, or their retries could pass for overload.
        wait = min(max(self._expected_wait(), self._max_wait), 60)
        return Unavailable("The server has too much of this work waiting. Try again shortly.", wait)

    def _advance(self) -> None:
        while self._waiting and self._running < self._width:
            job = next(iter(self._waiting))
            del self._waiting[job]
            self._running += 1
            self._threads.submit(self._run, job)
        self._report(len(self._waiting) + self._running)

    def _run(self, job: Job) -> None:
        start = time.monotonic()
        try:
            outcome = job.work()
        except BaseException as error:  # a panic in a Rust library is no Exception
            outcome = error
        self._loop.call_soon_threadsafe(self._finish, job, outcome, time.monotonic() - start)

    def _finish(self, job: Job, outcome: Any, seconds: float) -> None:
        self._running -= 1
        self._recent.append(seconds)
        # The slowest is left out, since one huge request or first import says little of the next.
        others = sorted(self._recent)[:-1]
        self._job_seconds = sum(others) / max(len(others), 1)
        self._advance()
        job.done(outcome)
        # If jobs were let in on an estimate that has proved far too low, the newest are refused.
        while len(self._waiting) > 1 and self._expected_wait() > 2 * self._max_wait:
            self._waiting.popitem()[0].done(self._overloaded())
        self._advance()
