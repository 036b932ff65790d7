import asyncio
import random
from concurrent.futures import Future
from time import perf_counter

import pytest

from milliner_models.errors import TooLarge
from milliner_models.system.cores import map_in_threads
from milliner_models.system.memory import reserve, reserve_reply, reserved
from milliner_service.core.context import RequestContext
from milliner_service.core.job_account import JobAccount
from milliner_service.core.memory_budget import Claim, MemoryBudget
from milliner_service.errors import Cancelled, Unavailable
from milliner_service.settings import MIB, Settings


def with_budget(scenario):
    """Runs it with 500 MiB, of which bodies may take about 40."""

    async def main():
        await scenario(MemoryBudget(Settings(max_body_bytes=10 * MIB, max_memory_bytes=500 * MIB)))

    return lambda: asyncio.run(main())


def request():
    return RequestContext("id", "", perf_counter(), None, b"")


def claim(budget, size, content=None, patience=0):
    made = Claim(request(), size * MIB, content, perf_counter(), patience, Future())
    budget.claim(made)
    return made


def is_granted(made):
    return made.granted.done() and made.granted.exception() is None


def job(budget, work, max_wait=100):
    return asyncio.to_thread(JobAccount(budget, request(), 0, max_wait).run, work)


@with_budget
async def test_only_as_many_slow_uploads_give_way_as_must_and_the_largest_first(budget):
    refused = []

    def upload(name, size, due):
        budget.hold(made := request(), size * MIB)
        budget.may_give_way(made, perf_counter() + due, lambda _: refused.append(name))

    upload("small", 4, due=-60)
    upload("large", 9, due=-60)
    upload("recent", 10, due=60)
    budget.hold(request(), 10 * MIB)
    budget.hold(request(), 10 * MIB)
    assert refused == ["large"]
    with pytest.raises(Unavailable):
        budget.hold(request(), 20 * MIB)
    assert refused == ["large"]
    budget.hold(request(), 6 * MIB)
    budget.hold(request(), MIB)


@with_budget
async def test_large_claims_wait_their_turn_and_modest_ones_need_not(budget):
    first, second, third, modest = (claim(budget, n, patience=100) for n in (300, 400, 100, 20))
    assert [*map(is_granted, (first, second, third, modest))] == [True, False, False, True]
    third.request.cancelled = True
    budget.end_job(first.request)
    await asyncio.wrap_future(second.granted)
    assert isinstance(third.granted.exception(), Cancelled)
    assert isinstance(claim(budget, 100).granted.exception(), Unavailable)


@with_budget
async def test_a_claim_that_only_a_client_can_make_room_for_holds_up_no_other(budget):
    unsent, waiting = claim(budget, 140, "reply"), claim(budget, 400, patience=100)
    assert is_granted(unsent) and is_granted(claim(budget, 300)) and not waiting.granted.done()


@with_budget
async def test_unsent_replies_leave_room_for_smaller_ones_and_for_work(budget):
    huge, another, smaller, work = (
        claim(budget, *wanted) for wanted in [(140, "a"), (140, "b"), (30, "c"), (300, None)]
    )
    assert [*map(is_granted, (huge, another, smaller, work))] == [True, False, True, True]
    same = claim(budget, 140, "a")
    assert is_granted(same) and budget.used == 470 * MIB
    cut = []
    for reader in (huge, same):
        budget.may_give_way(reader.request, perf_counter() - 1, cut.append)
    assert is_granted(claim(budget, 140, "b")) and len(cut) == 2


@with_budget
async def test_what_can_never_fit_is_refused_at_once_and_a_stored_file_always_fits(budget):
    def work():
        reserve(300 * MIB, "its rows")
        reserve_reply(201 * MIB, "its reply")

    await job(budget, lambda: reserve_reply(2000 * MIB, "model.onnx", "checksum"))
    with pytest.raises(TooLarge, match=r"With its rows, .* needs 501 MiB .* limit is 500 MiB"):
        await job(budget, lambda: reserve(501 * MIB, "its rows"))
    with pytest.raises(Unavailable):
        await job(budget, work, max_wait=0)


@with_budget
async def test_a_jobs_threads_take_turns_at_what_fits_only_once(budget):
    def decode(_):
        with reserved(400 * MIB, "a picture"):
            return budget.used

    assert await job(budget, lambda: map_in_threads(decode, range(8), 4), 0) == [400 * MIB] * 8
    assert budget.used == 0


@with_budget
async def test_whatever_happens_the_budget_holds_and_all_comes_back(budget):
    chance, holders = random.Random(0), []
    for _ in range(2000):
        size, choice = chance.choice([1, 3, 9, 60, 200]), chance.random()
        if choice < 0.4 and holders:
            budget.end_job(gone := holders.pop(chance.randrange(len(holders))))
            budget.release(gone)
        elif choice < 0.8:
            holders.append(claim(budget, size, chance.choice([None, size])).request)
        elif size < 10:
            try:
                budget.hold(made := request(), size * MIB)
            except Unavailable:
                continue
            holders.append(made)
            budget.may_give_way(made, perf_counter() + chance.choice([-1, 60]), lambda _: None)
        assert budget.used <= budget.total + 16 * MIB
    for holder in holders:
        budget.end_job(holder)
        budget.release(holder)
    assert budget.used == 0
