"""A bounded queue of jobs that take turns to run in threads. Only the event loop's thread calls it.

Every job joins the first lane. One that says at a `checkpoint` that it is long moves to the lane
for its length, and from then on runs in short turns, with its thread blocked between them:

    lane     0    1      2       3        4
    slices   1    2-4    5-16    17-64    65-256    and so on

The lowest lane goes first, but the others keep a share of the time. Jobs of one lane are never
interleaved, which would make them all late and hold the memory of each.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from milliner_models.errors import MillinerError
from milliner_models.system.slices import scheduled_by
from milliner_service.core.lanes import Lane
from milliner_service.errors import Cancelled

TURN_SECONDS = 0.05
# What longer jobs are owed for each second that they are passed over, and the most that adds up.
_OWED_SHARE, _MOST_OWED_SECONDS = 1 / 3, 0.25
# A job that waits in a later lane holds a thread. With this many, no new job starts.
_MOST_HELD_THREADS = 64


class Job:
    """`done` is called on the event loop, with what `work` returned or raised."""

    def __init__(self, work: Callable[[], Any], done: Callable[[Any], None]) -> None:
        self.work, self.done = work, done
        # Its lane, and how long it has run there.
        self.lane, self.seconds = 0, 0.0
        self.has_started, self.turn_ends = False, math.inf
        # What its next checkpoint raises.
        self.error: MillinerError | None = None
        # The first of its threads to pause waits for `resumed`, and the others for `pausing`.
        self.pausing, self.resumed = threading.Lock(), threading.Semaphore(0)


class Queue:
    def __init__(
        self, threads: Executor, width: int, max_wait: float, report: Callable[[int], None]
    ) -> None:
        """`width` jobs run at once. `report` hears how many are waiting, paused or running."""
        self._threads, self._width, self._max_wait, self._report = threads, width, max_wait, report
        self._loop = asyncio.get_running_loop()
        self._lanes: list[Lane[Job]] = [Lane(width, max_wait)]
        self._jobs: set[Job] = set()
        self._running: set[Job] = set()
        self._owed_seconds = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def submit(self, job: Job) -> None:
        if refusal := self.refusal():
            job.done(refusal)
        else:
            self._jobs.add(job)
            self._lanes[0].waiting[job] = time.monotonic()
            self._advance()

    def refusal(self) -> MillinerError | None:
        """The refusal for a job that arrives now, if it is not to be let in."""
        return self._lanes[0].refusal(time.monotonic())

    def withdraw(self, job: Job) -> None:
        """The job ends with `Cancelled`: now, or if it is running, at its next checkpoint."""
        if job in self._jobs:
            self._stop(job, Cancelled("The caller left before its request was answered."))
            self._advance()

    def _stop(self, job: Job, error: MillinerError) -> None:
        if job.error:
            return
        job.error = error
        if job in self._running:
            return
        self._lanes[job.lane].remove(job)
        if job.has_started:
            job.resumed.release()
        else:
            self._jobs.remove(job)
            job.done(error)

    def _advance(self) -> None:
        now = time.monotonic()
        while len(self._running) < self._width and (lane := self._next_lane()):
            job = lane.next_job(now)
            self._running.add(job)
            if job.has_started:
                job.turn_ends = now + TURN_SECONDS
                job.resumed.release()
            else:
                job.has_started = True
                self._threads.submit(self._run, job)
        if self._timer is None:
            joined = [next(iter(lane.waiting.values())) for lane in self._lanes if lane.waiting]
            if joined:
                wait = min(joined) + self._max_wait - now
                self._timer = self._loop.call_later(wait, self._time_out)
        self._report(len(self._jobs))

    def _next_lane(self) -> Lane[Job] | None:
        held = sum(len(lane.waiting) for lane in self._lanes[1:])
        ready = [lane for lane in self._lanes[held >= _MOST_HELD_THREADS :] if lane.is_ready]
        if len(ready) > 1 and self._owed_seconds >= TURN_SECONDS:
            return min(ready[1:], key=lambda lane: lane.last_turn)
        return ready[0] if ready else None

    def _time_out(self) -> None:
        self._timer = None
        self._refuse_hopeless()

    def _refuse_hopeless(self) -> None:
        for lane in self._lanes:
            while job := lane.hopeless_job(time.monotonic()):
                self._stop(job, lane.overloaded())
        self._advance()

    def _run(self, job: Job) -> None:
        """In the job's thread."""
        began = time.monotonic()

        def checkpoint(slices: int) -> None:
            nonlocal began
            with job.pausing:
                lane, now = max(job.lane, _lane_for(slices)), time.monotonic()
                if not job.error and (lane > job.lane or now >= job.turn_ends):
                    self._loop.call_soon_threadsafe(self._pause, job, lane, now - began)
                    while not job.resumed.acquire(timeout=1):
                        if self._loop.is_closed():
                            raise Cancelled("The server has stopped.")
                    began = time.monotonic()
                if job.error:
                    raise job.error

        try:
            with scheduled_by(checkpoint):
                outcome = job.work()
        except BaseException as error:  # a panic in a Rust library is no Exception
            outcome = error
        self._loop.call_soon_threadsafe(self._finish, job, outcome, time.monotonic() - began)

    def _pause(self, job: Job, lane: int, seconds: float) -> None:
        if job.error:
            job.resumed.release()
            return
        self._end_turn(job, seconds)
        if lane == job.lane:
            self._lanes[lane].paused.append(job)
        else:
            self._leave_lane(job)
            while len(self._lanes) <= lane:
                self._lanes.append(Lane(self._width, self._max_wait))
            job.lane, now = lane, time.monotonic()
            if refusal := self._lanes[lane].refusal(now):
                self._stop(job, refusal)
            else:
                self._lanes[lane].waiting[job] = now
        self._advance()

    def _finish(self, job: Job, outcome: Any, seconds: float) -> None:
        self._jobs.remove(job)
        if job in self._running:
            self._end_turn(job, seconds)
            self._leave_lane(job)
        if job.error:
            # Its frames hold the job and all that it had decoded, in a cycle.
            job.error.__traceback__ = None
        self._advance()
        job.done(outcome)
        self._refuse_hopeless()

    def _end_turn(self, job: Job, seconds: float) -> None:
        self._running.remove(job)
        job.seconds += seconds
        ready = [number for number, lane in enumerate(self._lanes) if lane.is_ready]
        went_first = bool(ready) and job.lane <= ready[0] and job.lane < ready[-1]
        owed = self._owed_seconds + (seconds * _OWED_SHARE if went_first else -seconds)
        self._owed_seconds = min(max(owed, 0), _MOST_OWED_SECONDS)

    def _leave_lane(self, job: Job) -> None:
        lane = self._lanes[job.lane]
        lane.remove(job)
        lane.record(job.seconds)
        job.seconds = 0.0


def _lane_for(slices: int) -> int:
    return (max(slices - 1, 0).bit_length() + 1) // 2
