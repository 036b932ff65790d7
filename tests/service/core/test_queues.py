import asyncio
import heapq
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from milliner_models.system.cores import map_in_threads
from milliner_models.system.slices import checkpoint
from milliner_service.core import queues
from milliner_service.core.lanes import MAX_WAITING
from milliner_service.core.queues import TURN_SECONDS, Job, Queue
from milliner_service.errors import Cancelled, Unavailable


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
        queue.withdraw(jobs[1])
        queue.withdraw(jobs[0])
        held.set()

    refusal, dropped, first, *others = with_queue(scenario, 1e6)
    assert isinstance(refusal, Unavailable) and isinstance(dropped, Cancelled) and first is True
    assert others == list(range(1, MAX_WAITING))


def test_a_burst_is_cut_back_once_its_cost_is_known():
    def scenario(queue, job):
        for _ in range(100):
            queue.submit(job(lambda: time.sleep(0.05)))

    outcomes = with_queue(scenario, 0.1)
    assert len(outcomes) == 100 and 1 <= outcomes.count(None) <= 8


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
    loop = SimpleNamespace(call_later=lambda wait, call: at(clock[0] + wait + 1e-9, call) or call)
    monkeypatch.setattr(queues, "asyncio", SimpleNamespace(get_running_loop=lambda: loop))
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
    assert len(settled) >= 298 and max(settled) < 0.25
    assert all(wait for arrival, wait in found if arrival == 23)


def test_steady_callers_who_fit_are_refused_only_while_a_flood_lasts(monkeypatch):
    found = waits(monkeypatch, np.arange(10, 15, 0.005), callers=50)
    assert all(wait for arrival, wait in found if not 10 <= arrival < 22)


class Turns:
    """A queue whose clock moves only when a job does a slice, each of which takes a whole turn."""

    def __init__(self, monkeypatch):
        self.now, self.log, self.jobs = 0.0, [], {}
        monkeypatch.setattr(queues, "time", SimpleNamespace(monotonic=lambda: self.now))

    def run(self, scenario, max_wait=1e6):
        async def main():
            with ThreadPoolExecutor(100) as threads:
                self.loop, depths = asyncio.get_running_loop(), []
                self.queue = Queue(threads, 1, max_wait, depths.append)
                outcome = await scenario()
                assert depths[-1] == 0
                return outcome

        return asyncio.run(main())

    def send(self, name, slices, after=None, threads=1):
        """`after` maps the number of a slice to what the event loop does during it."""

        async def on_loop(action):
            action()

        def one_slice(number):
            checkpoint(slices)
            self.log.append(name)
            if action := (after or {}).get(number):
                asyncio.run_coroutine_threadsafe(on_loop(action), self.loop).result()
            self.now += 1.001 * TURN_SECONDS

        outcome = self.loop.create_future()
        self.jobs[name] = Job(
            lambda: len(map_in_threads(one_slice, range(slices), threads)), outcome.set_result
        )
        self.queue.submit(self.jobs[name])
        return outcome


@pytest.fixture
def turns(monkeypatch):
    return Turns(monkeypatch)


def test_shorter_work_goes_first_and_work_of_one_length_in_its_order(turns):
    others = []

    def arrive():
        others.extend([turns.send("B", 6), turns.send("m", 2), turns.send("s", 1)])

    async def scenario():
        return [await turns.send("A", 6, {1: arrive}), *await asyncio.gather(*others)]

    assert turns.run(scenario) == [6, 6, 2, 1]
    assert "".join(turns.log) == "AAsmmAAAABBBBBB"


def test_long_work_keeps_a_quarter_of_the_time_under_a_flood_of_short(turns):
    flood = []

    def arrive():
        flood.extend(turns.send("s", 1) for _ in range(200))

    async def scenario():
        await asyncio.gather(turns.send("A", 100), turns.send("B", 30, {0: arrive}))
        await asyncio.gather(*flood)

    turns.run(scenario)
    during = "".join(turns.log)[10:170]
    assert 18 <= during.count("A") <= 22 and 18 <= during.count("B") <= 22


@pytest.mark.parametrize("threads", [1, 3])
def test_long_work_stops_when_it_is_withdrawn_whether_running_or_paused(turns, threads):
    shorter = []

    def arrive():
        shorter.append(turns.send("s", 1, {0: lambda: turns.queue.withdraw(turns.jobs["B"])}))

    async def scenario():
        leave = {2: lambda: turns.queue.withdraw(turns.jobs["A"])}
        running = await turns.send("A", 500, leave, threads)
        return running, await turns.send("B", 500, {2: arrive}, threads), await shorter[0]

    running, paused, short = turns.run(scenario)
    assert isinstance(running, Cancelled) and isinstance(paused, Cancelled) and short == 1
    assert len(turns.log) == 7 if threads == 1 else len(turns.log) < 500


def test_long_work_times_out_behind_its_like_but_not_once_it_has_begun():
    async def scenario():
        refused, outcomes = threading.Event(), asyncio.Queue()

        def long_work():
            while not refused.wait(0.001):
                checkpoint(100)
            return "finished"

        with ThreadPoolExecutor(2) as threads:
            queue = Queue(threads, 1, 0.3, lambda _: None)
            for _ in range(2):
                queue.submit(Job(long_work, outcomes.put_nowait))
            late = await outcomes.get()
            refused.set()
            return late, await outcomes.get()

    late, first = asyncio.run(scenario())
    assert isinstance(late, Unavailable) and first == "finished"


def test_a_job_times_out_behind_one_that_never_yields():
    async def scenario():
        held, outcomes = threading.Event(), asyncio.Queue()
        with ThreadPoolExecutor(2) as threads:
            queue = Queue(threads, 1, 0.01, lambda _: None)
            for work in (held.wait, list):
                queue.submit(Job(work, outcomes.put_nowait))
            late = await outcomes.get()
            held.set()
            return late, await outcomes.get()

    late, first = asyncio.run(scenario())
    assert isinstance(late, Unavailable) and late.retry_after >= 0.01 and first is True
