"""A lane of a queue: the jobs of one length, in their order of arrival, and which to refuse.

A job may wait `max_wait`, which lets a burst through. Under lasting overload so long a lane only
makes every answer late, so it is kept short for as long as more work is refused than could be done.
"""

from collections import deque
from typing import Generic, TypeVar

from milliner_service.errors import Unavailable

J = TypeVar("J")

MAX_WAITING = 1024
# The share of `max_wait` that a job may wait under lasting overload.
_SHORT_SHARE = 1 / 30


class Lane(Generic[J]):
    def __init__(self, width: int, max_wait: float) -> None:
        """Up to `width` of its jobs have begun, and each of those is running or paused."""
        self._width, self._max_wait = width, max_wait
        # Each with the time at which it joined.
        self.waiting: dict[J, float] = {}
        self.paused: deque[J] = deque()
        self._begun: set[J] = set()
        self.last_turn = 0.0
        self._recent: deque[float] = deque(maxlen=16)
        self._job_seconds = 0.0
        # When the refused work would all be done, had a second lane like this one taken it.
        self._refused_until = 0.0

    @property
    def is_ready(self) -> bool:
        return bool(self.paused or (self.waiting and len(self._begun) < self._width))

    def refusal(self, now: float) -> Unavailable | None:
        """The refusal for a job that arrives now, if it is not to be let in."""
        wait = max(self._expected_wait(), now - next(iter(self.waiting.values()), now))
        overloaded_for_long = self._refused_until - now > self._max_wait
        limit = self._max_wait * (_SHORT_SHARE if overloaded_for_long else 1)
        if len(self.waiting) < MAX_WAITING and wait <= limit:
            return None
        until = max(self._refused_until, now) + self._job_seconds / self._width
        self._refused_until = min(until, now + 1.5 * self._max_wait)
        return self.overloaded()

    def overloaded(self) -> Unavailable:
        # Callers are told to wait at least `max_wait`, or their retries could pass for overload.
        wait = min(max(self._expected_wait(), self._max_wait), 60)
        return Unavailable("The server has too much of this work waiting. Try again shortly.", wait)

    def next_job(self, now: float) -> J:
        self.last_turn = now
        if self.paused:
            return self.paused.popleft()
        job = next(iter(self.waiting))
        del self.waiting[job]
        self._begun.add(job)
        return job

    def remove(self, job: J) -> None:
        self.waiting.pop(job, None)
        self._begun.discard(job)
        if job in self.paused:
            self.paused.remove(job)

    def record(self, seconds: float) -> None:
        """A job has run for this long in the lane."""
        self._recent.append(seconds)
        # The slowest is left out, since one huge request or first import says little of the next.
        others = sorted(self._recent)[:-1]
        self._job_seconds = sum(others) / max(len(others), 1)

    def hopeless_job(self, now: float) -> J | None:
        """One that has waited for `max_wait`, or was let in on an estimate that was far too low."""
        if len(self.waiting) > 1 and self._expected_wait() > 2 * self._max_wait:
            return next(reversed(self.waiting))
        oldest = next(iter(self.waiting), None)
        is_late = oldest is not None and now >= self.waiting[oldest] + self._max_wait
        return oldest if is_late else None

    def _expected_wait(self) -> float:
        return len(self.waiting) * self._job_seconds / self._width
