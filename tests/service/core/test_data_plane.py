"""The data plane with no server. `Rows` and `send` are the whole of a transport."""

import asyncio
import shutil
import threading
from time import perf_counter

import numpy as np
import pytest

import milliner
from milliner_models.errors import InvalidInput
from milliner_models.runtimes.imported import Instances
from milliner_models.runtimes.speech import Recordings
from milliner_models.spec.batch import Batch, Notice
from milliner_models.store import Store
from milliner_service.core.auth import Authorizer
from milliner_service.core.catalog import Catalog
from milliner_service.core.context import RequestContext
from milliner_service.core.data_plane import DataPlane
from milliner_service.core.inference import Inference
from milliner_service.core.keys import create_key
from milliner_service.core.lanes import MAX_WAITING
from milliner_service.core.model_version import LoadOptions
from milliner_service.core.rate_limit import RateLimiter
from milliner_service.settings import Settings
from milliner_service.telemetry.metrics import Metrics
from milliner_service.telemetry.shared_memory import WorkerSlots
from tests.support.served import add_constant, mirror_of
from tests.support.stored import STORED

ROW = Batch(np.ones((1, 1), np.float32), [])


class Rows(Inference[tuple]):
    """Examples that need no decoding. A reply is the version and the predictions."""

    examples: object = ROW
    quick: bool = False
    decoding: object = None
    is_unwritable: bool = False

    def decode_quickly(self, model):
        return self.decode(model) if self.quick else None

    def decode(self, model):
        if self.decoding:
            self.decoding()
        return self.examples

    def encode(self, model, examples, outputs):
        if self.is_unwritable:
            raise InvalidInput("No.")
        return model.version, outputs.prediction.tolist()


def send(plane, name="one", version=None, request=None, **fields):
    """A future for the reply, or for the error that is given in its place."""
    outcome = asyncio.get_running_loop().create_future()
    plane.infer(Rows(request or authorized(plane), name, version, **fields), outcome.set_result)
    return outcome


def authorized(plane, secret=None, body=b""):
    request = RequestContext("id", "127.0.0.1", perf_counter(), None, body)
    plane.auth.authorize(request, secret, ["predict"])
    return request


def run(store, scenario, observers=(), counters=(), **settings):
    async def main():
        catalog, slots = (
            Catalog(mirror_of(store), LoadOptions(threads=1, max_rows=10)),
            WorkerSlots(1),
        )
        auth = Authorizer(RateLimiter(), exposed=False, no_auth=False)
        catalog.follow(snapshot := catalog.store.refresh(), wait=True)
        auth.follow(snapshot)
        # However busy this machine is, one row counts as cheap.
        for routing in catalog.models.values():
            for model in routing.versions.values():
                model.call_seconds = model.row_seconds = 1e-6
        metrics = Metrics(slots, slots.claim())
        plane = DataPlane(Settings(**settings), catalog, auth, metrics, observers, counters)
        return await scenario(plane)

    return asyncio.run(main())


def test_cheap_rows_are_answered_in_the_next_iteration_and_others_from_a_thread(store):
    threads = []

    def note_thread():
        threads.append(threading.current_thread())

    async def scenario(plane):
        quick = send(plane, quick=True, decoding=note_thread)
        await asyncio.sleep(0)
        return quick.result(), await send(plane, decoding=note_thread)

    assert run(store, scenario) == ((1, [1]), (1, [1]))
    assert threads[0] is threading.current_thread() is not threads[1]


def test_the_version_is_chosen_by_label_or_number_and_loaded_if_need_be(store):
    add_constant(store, "one", 2)

    async def scenario(plane):
        assert await send(plane) == await send(plane, version="live") == (2, [2])
        assert await send(plane, version=1, quick=True) == (1, [1])
        absent = [("one", 3), ("one", "beta"), ("two", None)]
        return [(await send(plane, *wanted)).code for wanted in absent]

    assert run(store, scenario) == ["version_not_found", "label_not_found", "model_not_found"]


def test_imported_and_speech_models_answer_through_the_same_call(tmp_path):
    for name in ("imported", "speech"):
        shutil.copytree(STORED / "0.1.0" / name, tmp_path / name)
    store, rows = Store(tmp_path), [[2, 3]]

    async def scenario(plane):
        clip = Recordings([tmp_path / "speech" / "clip.ogg"])
        assert await send(plane, "speech", examples=clip) == (1, ["still reads"])
        return await send(plane, "imported", examples=Instances(rows))

    expected = milliner.load("imported", store=tmp_path).predict(rows).predictions
    assert run(store, scenario) == (1, expected)


def test_only_a_request_that_was_authorised_for_the_model_reaches_it(store):
    add_constant(store, "two", 2)
    _, secret = create_key(store, "app", models=("one",))

    async def scenario(plane):
        unchecked = RequestContext("id", "127.0.0.1", 0, None, b"")
        assert (await send(plane, request=unchecked)).code == "missing_scope"
        assert await send(plane, request=authorized(plane, secret.encode())) == (1, [1])
        return await send(plane, "two", request=authorized(plane, secret.encode()))

    assert run(store, scenario).code == "model_not_allowed"


@pytest.mark.parametrize("quick", [True, False])
def test_observers_see_each_answer_and_one_that_fails_changes_nothing(store, quick, caplog):
    seen = []

    def fail(*_):
        raise OSError("The disk is full.")

    def observe(request, model, examples, outputs):
        seen.append((request.id, model.version, examples is ROW, outputs.prediction.tolist()))

    def refuse():
        raise InvalidInput("No.")

    async def scenario(plane):
        assert isinstance(await send(plane, quick=quick, decoding=refuse), InvalidInput)
        return await asyncio.gather(send(plane, quick=quick), send(plane, quick=quick))

    assert run(store, scenario, [fail, observe]) == [(1, [1])] * 2
    assert seen == [("id", 1, True, [1])] * 2
    assert caplog.messages.count("observer_failed") == 1


@pytest.mark.parametrize("one_fails", [False, True])
def test_a_micro_batch_is_divided_among_its_requests_and_counted_once(store, one_fails):
    counted, warning = [], Notice(0, "x0", "out_of_range")

    def count(requests, _, examples, outputs):
        counted.append([requests, len(outputs.prediction), len(examples.warnings)])

    async def scenario(plane):
        three = Batch(np.ones((3, 1), np.float32), [warning])
        last = {"is_unwritable": one_fails}
        sent = (send(plane, quick=True, **fields) for fields in ({}, {"examples": three}, last))
        return await asyncio.gather(*sent)

    assert run(store, scenario, counters=[count])[:2] == [(1, [1]), (1, [1, 1, 1])]
    assert counted == ([[1, 1, 0], [1, 3, 1]] if one_fails else [[3, 5, 1]])


def test_cancelling_drops_work_that_waits_and_not_work_that_has_begun(store):
    async def scenario(plane):
        held, requests = threading.Event(), [authorized(plane) for _ in range(3)]
        plane.cancel(requests[2])
        outcomes = [send(plane, request=request, decoding=held.wait) for request in requests]
        plane.cancel(requests[0])
        plane.cancel(requests[1])
        held.set()
        return await asyncio.gather(*outcomes)

    begun, *dropped = run(store, scenario)
    assert begun == (1, [1]) and [error.code for error in dropped] == ["client_left"] * 2


def test_a_full_queue_refuses_its_own_models_work_only(store):
    add_constant(store, "two", 2)

    async def scenario(plane):
        held = threading.Event()
        waiting = [send(plane, decoding=held.wait) for _ in range(MAX_WAITING + 1)]
        outcomes = await send(plane), await send(plane, "two")
        held.set()
        assert await asyncio.gather(*waiting) == [(1, [1])] * len(waiting)
        return outcomes

    refusal, other = run(store, scenario, max_wait=1e6)
    assert refusal.code == "overloaded" and other == (1, [2])


def test_waiting_bodies_hold_memory_until_they_are_answered(store):
    body = bytes(4 << 20)

    async def scenario(plane):
        def large():
            return send(plane, request=authorized(plane, body=body), decoding=held.wait)

        held = threading.Event()
        *waiting, refused = (large() for _ in range(5))
        held.set()
        assert "too many large requests" in str(await refused)
        return [*await asyncio.gather(*waiting), await large()]

    assert run(store, scenario, max_body_bytes=len(body), max_wait=1e6) == [(1, [1])] * 5
