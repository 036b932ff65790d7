"""Starting, overload, restarts and stopping."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.needs import program
from tests.support.ports import eventually
from tests.support.served import ROW, Wire, add_constant, post, rows, steady_calls
from tests.support.server import serving

SLOW = post(rows(600), path="/v1/models/slow:predict")


def refusal(store, *options):
    command = [sys.executable, "-m", "milliner", "serve", "--store", store.location, *options]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 1 and "Traceback" not in finished.stderr
    return finished.stderr


def test_unsafe_or_impossible_settings_are_refused(store):
    assert "--no-auth" in refusal(store, "--host", "0.0.0.0", "--port", "0")
    assert "--no-auth" in refusal(store, "--trust-proxy", "127.0.0.1", "--port", "0")
    assert "--workers" in refusal(store, "--workers", "0")
    assert "certificate" in refusal(store, "--certificate", "absent.pem")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal(store, "--port", str(taken.getsockname()[1]))


def test_one_usable_core_means_one_lean_worker_and_nothing_under_home(store, tmp_path):
    (home := tmp_path / "home").mkdir()
    pinned = [program("taskset"), "-c", min(os.sched_getaffinity(0))]
    with serving(store, workers=None, prefix=pinned, env={"HOME": str(home)}) as server:
        assert server.predict("one", [[1]]).ok
        (worker,) = server.workers()
        libraries = Path(f"/proc/{worker}/maps").read_text()
        for heavy in ("sklearn", "leather", "polars", "onnx", "PIL", "av"):
            assert f"site-packages/{heavy}/" not in libraries
    assert not list(home.iterdir())


def test_restarts_lose_no_request_and_no_count(store, metric):
    def counted():
        return metric(server, "requests_total", model="one", version="1", status="200")

    with serving(store, workers=2) as server:
        with steady_calls(server, post()) as replies:
            eventually(lambda: len(replies) > 200)
            old = set(server.workers())
            server.process.send_signal(signal.SIGHUP)
            eventually(lambda: len(new := set(server.workers())) == 2 and not new & old, 200)
        assert {reply and reply[0] for reply in replies} == {200}
        before = counted()
        assert before == len(replies) == metric(server, "request_seconds_count", model="one")

        with steady_calls(server, post(), clients=4) as replies:
            eventually(lambda: len(replies) > 100)
            os.kill(victim := server.workers()[0], signal.SIGKILL)
            eventually(lambda: len(set(server.workers()) - {victim}) == 2, 200)
        lost = replies.count(None)
        assert lost <= 4 and len(replies) - lost <= counted() - before <= len(replies)
        server.predict("one", [[None]])
        assert metric(server, "warnings_total", model="one", code="unexpected_missing") == 1


def test_sigterm_finishes_what_has_begun(store):
    with serving(store) as server, Wire(server, post() + post()[:-5]) as begun:
        assert begun.reply()[0] == 200
        with Wire(server, post()) as idle:
            idle.reply()
            server.process.terminate()
            assert idle.is_closed()
        with pytest.raises(ConnectionError):
            Wire(server)
        begun.send(ROW[-5:])
        assert begun.reply()[0] == 200 and begun.headers["connection"] == "close"
        assert server.process.wait() == 0


def test_a_slow_model_sheds_load_and_blocks_no_other(store, metric):
    def call(_):
        with Wire(server, SLOW) as wire:
            return wire.reply()[0], wire.headers["retry-after"]

    def depth():
        return metric(server, "queue_depth", model="slow")

    add_constant(store, "slow", 1, trees=40_000)
    with serving(store, "--max-wait", 0.3) as server, ThreadPoolExecutor(100) as pool:
        replies = list(pool.map(call, range(100)))
        assert {status for status, _ in replies} == {200, 503}
        assert all(int(wait) >= 1 for status, wait in replies if status == 503)
        assert metric(server, "errors_total", code="overloaded") == sum(
            s == 503 for s, _ in replies
        )

    with serving(store, "--max-wait", 1000) as server:
        wires = [Wire(server, SLOW) for _ in range(120)]
        eventually(lambda: depth() > 60)
        assert server.predict("one", [[1]]).ok and server.predict("one", [[1]] * 9999).ok
        assert depth() > 10
        for wire in wires:
            wire.close()
        eventually(lambda: depth() == 0)
        assert metric(server, "errors_total", code="client_left") > 10


def test_the_quietest_connections_make_room_when_descriptors_run_out(store):
    with serving(store, prefix=[program("prlimit"), "--nofile=200"]) as server:
        wires = [Wire(server, b"POST /v1") for _ in range(300)]
        assert server.predict("one", [[1]]).ok
        for wire in wires:
            wire.close()
