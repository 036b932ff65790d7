import asyncio
import heapq
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np

from milliner_service.core import queues
from milliner_service.core.queues import MAX_WAITING, Job, Queue
from milliner_service.errors import Unavailable


def with_queue(scenario, max_wait):
    async def run():
        outcomes, depths = [], []
        with ThreadPoolExecutor(1) as threads:
            queue = Queue(threads, 1, max_wait, depths.append)
            scenario(queue, lambda work: Job(work, outcomes.append))
            while depths[-1]:
                await asyncio.sleep(0.01)
        return outcomes

    return asyncio.run(run())


def test_a_queue_is_bounded_and_drops_withdrawn_jobs():
    def scenario(queue, job):
        held = threading.Event()
        jobs = [job(held.wait), *(job(lambda n=n: n) for n in range(MAX_WAITING + 1))]
        for each in jobs:
            queue.submit(each)
        assert queue.withdraw(jobs[1]) and not queue.withdraw(jobs[0])
        held.set()

    refusal, first, *others = with_queue(scenario, 1e6)
    assert isinstance(refusal, Unavailable) and first is True
    assert others == list(range(1, MAX_WAITING))


def test_a_burst_is_cut_back_once_its_cost_is_known():
    def scenario(queue, job):
        for _ in range(100):
            queue.submit(job(lambda: time.sleep(0.05)))

    outcomes = with_queue(scenario, 0.1)
    assert len(outcomes) == 100 and 2 <= outcomes.count(None) <= 8


def waits(monkeypatch, arrivals, callers=0):
    """In made-up time, with jobs of 50 ms: each call's arrival, and its wait or None if refused.

    Each of the `callers` comes back when answered, or as late as it was told to.
    """
    clock, events, order, found = [0.0], [], itertools.count(), []

    def at(moment, action):
        heapq.heappush(events, (moment, next(order), action))

    def arrive(again):
        def done(outcome):
            refused = isinstance(outcome, Unavailable)
            found.append((arrival, None if refused else clock[0] - arrival))
            if again and clock[0] < 30:
                at(clock[0] + (outcome.retry_after if refused else 0), lambda: arrive(True))

        arrival = clock[0]
        queue.submit(Job(None, done))

    def start(_, job):
        at(clock[0] + 0.05, lambda: queue._finish(job, None, 0.05))

    monkeypatch.setattr(queues, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(queues, "asyncio", SimpleNamespace(get_running_loop=lambda: None))
    queue = Queue(SimpleNamespace(submit=start), 1, 3.0, lambda _: None)
    for moment in arrivals:
        at(moment, lambda: arrive(False))
    for _ in range(callers):
        at(0, lambda: arrive(True))
    while events:
        clock[0], _, action = heapq.heappop(events)
        action()
    return found


def test_lasting_overload_keeps_the_queue_short_and_busy_and_then_bursts_fit_again(monkeypatch):
    found = waits(monkeypatch, [*np.arange(0, 20, 0.005), *[23] * 55])
    settled = [wait for arrival, wait in found if 5 <= arrival < 20 and wait]
    assert len(settled) >= 299 and max(settled) < 0.25
    assert all(wait for arrival, wait in found if arrival == 23)


def test_steady_callers_who_fit_are_refused_only_while_a_flood_lasts(monkeypatch):
    found = waits(monkeypatch, np.arange(10, 15, 0.005), callers=50)
    assert all(wait for arrival, wait in found if not 10 <= arrival < 22)
