import os
import signal
import threading
from pathlib import Path

import pytest
import requests

import milliner
from milliner_client.errors import ServerError
from milliner_models.errors import InvalidInput
from milliner_models.store import Store
from tests.support.commands import succeed
from tests.support.journals import counted_rows, everything_in, feedback_in
from tests.support.ports import eventually
from tests.support.served import add_constant
from tests.support.server import serving

ONE = {"instances": [[1]], "labels": [2]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Each test has a model of its own."""
    store = Store(tmp_path_factory.mktemp("feedback") / "store")
    for name in ("retry", "bad", "quota", "kept", "erased", "client"):
        add_constant(store, name, 1)

    def create(*arguments):
        return succeed("keys", "create", *arguments, "--store", store.location)["key"]

    scopes = ("--scope=predict", "--scope=feedback")
    keys = {
        "app": create("app", *scopes),
        "small": create("small", *scopes, "--feedback-quota=3"),
        "plain": create("plain"),
    }
    with serving(store, "--keep-requests=100", "--max-rows=100", workers=2) as server:
        server.store, server.keys = store, keys
        yield server


def send(server, name, body, device="a", key="app", **headers):
    headers |= {"Authorization": f"Bearer {server.keys[key]}", "X-Device-Id": device}
    return server.post(f"/v1/models/{name}:feedback", json=body, headers=headers)


def client(server, device="a"):
    return milliner.Client(server.url, server.keys["app"], device_id=device)


def test_a_retry_counts_once_and_a_change_of_mind_replaces(server):
    for _ in range(3):
        reply = send(server, "retry", ONE, Connection="close")
        assert reply.json() == {"model": "retry", "version": 1, "rows": 1}
    send(server, "retry", {"instances": [{"x0": "1.0"}], "labels": [3]})
    (line,) = feedback_in(server.store, "retry")
    assert (line.instance, line.prediction, line.label) == ({"x0": 1}, 1, 3)
    send(server, "retry", ONE, device="b")
    send(server, "retry", ONE, **{"Idempotency-Key": "another order"})
    assert len(feedback_in(server.store, "retry")) == 3
    assert counted_rows(server.store, "retry") == 0


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ([], 400, "The body must be"),
        ({"instances": [[1]]}, 400, "The body must be"),
        (ONE | {"request_id": "r"}, 400, "The body must be"),
        (ONE | {"labels": [1, 2]}, 400, "It has 2, for 1"),
        ({"instances": [], "labels": []}, 400, "one or more"),
        ({"instances": [[1], [1]], "labels": [1, "much"]}, 400, "Row 1: the label 'much'"),
        (ONE | {"labels": [None]}, 400, "not a finite number"),
        (ONE | {"instances": [["abc"]]}, 400, "abc"),
        (ONE | {"complaint": "yes"}, 400, "true or false"),
        ({"request_id": "never", "labels": [1]}, 404, "--keep-requests"),
    ],
)
def test_bad_feedback_is_refused_whole_with_its_cause(server, body, status, cause):
    reply = send(server, "bad", body)
    assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text
    assert feedback_in(server.store, "bad") == []


def test_it_has_a_scope_and_a_quota_for_each_device(server):
    def status(x, device="a", rows=1):
        body = {"instances": [[x]] * rows, "labels": [2] * rows}
        return send(server, "quota", body, device, "small", Connection="close").status_code

    assert send(server, "quota", ONE, key="plain").status_code == 403
    assert status(0, rows=4) == 413
    assert [status(x) for x in (1, 2, 3, 4, 3)] == [200, 200, 200, 429, 200]
    # New ids do not escape the limit of their address.
    assert [status(0, str(device), 3) for device in range(20)] == [200] * 19 + [429]
    assert len(feedback_in(server.store, "quota")) == 60


def test_a_kept_request_takes_its_answers_from_its_device_and_later_from_the_owner(
    server, tmp_path
):
    with client(server) as own, client(server, "b") as other:
        own.predict("kept", [[5], [6]], request_id="order-1")
        kept = Path(server.store.location, "_journal", "kept", "requests")
        eventually(lambda: list(kept.glob("*/*.jsonl")))
        with pytest.raises(ServerError, match="order-1"):
            other.feedback("kept", labels=[7, 8], request_id="order-1")
        assert own.feedback("kept", labels=[7, 8], request_id="order-1").rows == 2
    (tmp_path / "late.csv").write_text("request_id,row,y\norder-1,1,9\norder-2,0,9\n")
    taken = succeed("feedback", "kept", tmp_path / "late.csv", "--store", server.store.location)
    assert (taken["rows"], "1 row whose request is not kept" in taken["notes"][0]) == (1, True)
    found = [(n.instance["x0"], n.label, n.is_trusted) for n in feedback_in(server.store, "kept")]
    assert found == [(5, 7, False), (6, 9, True)]


def test_a_device_is_erased(server):
    folder = Path(server.store.location, "_journal", "erased")
    for device, x in (("leaving", 31337), ("staying", 4242)):
        with client(server, device) as phone:
            phone.predict("erased", [[x]])
            phone.feedback("erased", [[x]], [2])
    eventually(lambda: len(list(folder.glob("requests/*/*.jsonl"))) == 2)
    erased = succeed("feedback", "erased", "--erase=leaving", "--store", server.store.location)
    assert (erased["feedback_rows"], erased["requests"]) == (1, 1)
    left = everything_in(folder)
    assert (left.count(b'"x0":31337'), left.count(b'"x0":4242'), b"staying" in left) == (0, 2, 0)


def test_the_client_sends_many_rows_in_pieces_and_names_a_bad_one(server):
    with client(server) as phone:
        for _ in range(2):
            assert phone.feedback("client", {"x0": [1.5] * 300}, [2] * 300).rows == 300
        assert len(feedback_in(server.store, "client")) == 300
        with pytest.raises(ServerError, match="Row 149"):
            phone.feedback("client", [[x] for x in range(150)], [2] * 149 + ["much"])
        with pytest.raises(InvalidInput, match="2 examples and 1 labels"):
            phone.feedback("client", [[1], [2]], [3])


def test_killing_the_server_loses_nothing_that_it_acknowledged(store):
    acknowledged = []

    def call(first):
        with requests.Session() as session, pytest.raises(requests.RequestException):
            session.trust_env = False
            for x in range(first, 10**6, 3):
                body = {"instances": [[x]], "labels": [x]}
                if session.post(f"{server.url}/v1/models/one:feedback", json=body).ok:
                    acknowledged.append(x)

    with serving(store) as server:
        callers = [threading.Thread(target=call, args=[first]) for first in range(3)]
        for caller in callers:
            caller.start()
        eventually(lambda: len(acknowledged) > 50)
        for pid in (server.process.pid, *server.workers()):
            os.kill(pid, signal.SIGKILL)
        for caller in callers:
            caller.join()
    assert set(acknowledged) <= {line.label for line in feedback_in(store, "one")}
