"""How one server behaves as it starts, changes, and is overloaded."""

import contextlib
import json
import os
import resource
import signal
import socket
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.serving.arrivals import Arrivals
from benchmarks.serving.load import Measured, Server, loading, measure, milliner
from benchmarks.serving.throughput import CASES, CONNECTIONS, PREDICT
from benchmarks.serving.workload import NAME, Workload, as_lists, random_rows
from milliner_models.spec.description import Description
from milliner_models.store import Store, rollout
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.learners.trees.boosting import Boosting

ONE_ROW = [as_lists(rows) for rows in CASES["1 row, list"].batches()]

Findings = Iterator[tuple[str, str]]


def start(workload: Workload) -> Findings:
    began = time.monotonic()
    with _ready(workload) as server:
        yield "start to the first answer at full speed", f"{time.monotonic() - began:.2f} s"
        lone = measure(server, PREDICT, ONE_ROW, 1, 1)
        yield "a lone client", _latency(lone)
        measure(server, PREDICT, [as_lists(random_rows(256, 0))], CONNECTIONS, 1)
        yield "a worker's memory after load", f"{_megabytes(_workers(workload)[0]):.0f} MB"


def scaling(workload: Workload) -> Findings:
    """wrk has to share the two cores, so the larger request shows more."""
    for name in ("1 row, list", "256 rows, lists"):
        bodies, rates = [as_lists(rows) for rows in CASES[name].batches()], []
        for workers in (1, 2):
            with _ready(workload, workers) as server:
                rates.append(measure(server, PREDICT, bodies, 2 * CONNECTIONS, 2).rate)
        yield f"two workers, {name}", f"{rates[1]:,.0f} a second, {rates[1] / rates[0]:.2f}x one"


def rollouts(workload: Workload) -> Findings:
    store, delays = workload.store, []
    with _ready(workload) as server, loading(server, PREDICT, ONE_ROW, CONNECTIONS) as results:
        for _ in range(100):
            version = _add_copy(store)
            rollout.promote(store, NAME, version)
            began = time.monotonic()
            while server.post(PREDICT, ONE_ROW[0]).json()["version"] != version:
                time.sleep(0.02)
            delays.append(time.monotonic() - began)
        broken = _add_copy(store)
        Path(store.location, NAME, str(broken), "model.json").write_text("{")
        store.change_labels(NAME, lambda labels: labels.labels.update(live=broken))
        time.sleep(1.5)
        assert server.post(PREDICT, ONE_ROW[0]).json()["version"] == version
        rollout.rollback(store, NAME)
    yield "100 promotions and a corrupt version", _losses(results[0])
    yield "slowest promotion to take effect", f"{max(delays):.2f} s"


def restarts(workload: Workload) -> Findings:
    with _ready(workload, 2) as server:
        with loading(server, PREDICT, ONE_ROW, CONNECTIONS) as results:
            time.sleep(0.5)
            old = set(_workers(workload))
            server.process.send_signal(signal.SIGHUP)
            while any(Path(f"/proc/{pid}").exists() for pid in old):
                time.sleep(0.1)
        yield "graceful restart", _losses(results[0])
        with loading(server, PREDICT, ONE_ROW, CONNECTIONS, 2) as results:
            time.sleep(0.5)
            os.kill(_workers(workload)[-1], signal.SIGKILL)
        yield f"kill -9 of one of two workers, {CONNECTIONS} in flight", _losses(results[0])


def overload(workload: Workload) -> Findings:
    """Calls arrive at a fixed rate, whether or not earlier ones have been answered."""
    X = random_rows(4000, 2).astype(np.float32)
    examples = Examples(
        X, (X[:, 0] > X[:, 1] ** 3).astype(np.int32), "classification", 2, (0,) * 30
    )
    learner = Boosting(n_estimators=3000, learning_rate=0.001)
    source, output = workload.description.input, workload.description.output
    slow = Description(
        input=source, output=output, predictor=learner.fit(examples, Context()).predictor
    )
    files = {"model.json": slow.to_json()}
    rollout.release(
        workload.store,
        workload.store.add("slow", files, runtime="described", input=source, output=output),
    )
    path, body = "/v1/models/slow:predict", as_lists(random_rows(2000, 3, decimals=1))
    with _ready(workload) as server:
        capacity, memory = measure(server, path, [body], 4, 2).rate, []
        with loading(server, PREDICT, ONE_ROW, 1) as fast, Arrivals(server, path, body) as arrivals:
            for _ in range(12):
                arrivals.send_for_a_second(10 * capacity)
                memory.append(_megabytes(_workers(workload)[0]))
    yield f"10x a slow model's {capacity:.0f} a second, for 12 s", arrivals.summary(0, 1)
    yield "its first 4 s, which begin as a burst would", arrivals.summary(0, 1 / 3)
    yield "its last 8 s", arrivals.summary(1 / 3, 1)
    yield (
        "memory after 4, 8 and 12 s of that",
        ", ".join(f"{mb:.0f}" for mb in memory[3::4]) + " MB",
    )
    yield "a fast model meanwhile", _latency(fast[0])


def stalls(workload: Workload) -> Findings:
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    with _ready(workload) as server, contextlib.ExitStack() as stalled:
        before, request = (
            measure(server, PREDICT, ONE_ROW, CONNECTIONS, 1),
            server.raw(PREDICT, ONE_ROW[0]),
        )
        for number in range(1000):
            connection = stalled.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            connection.sendall(request[: 30 if number % 2 else -30])
        after = measure(server, PREDICT, ONE_ROW, CONNECTIONS, 1)
    yield "1,000 stalled connections", f"{after.rate / before.rate:.0%} of the rate without them"


SCENARIOS = {f.__name__: f for f in (start, scaling, restarts, stalls, rollouts, overload)}


@contextlib.contextmanager
def _ready(workload: Workload, workers: int = 1) -> Iterator[Server]:
    with milliner(workload, workers) as server:
        server.wait_for(PREDICT, ONE_ROW[0])
        while workers > 1 and len(_workers(workload)) < workers:
            time.sleep(0.05)
        yield server


def _workers(workload: Workload) -> list[int]:
    with (workload.folder / "server.log").open() as log:
        return [json.loads(line)["pid"] for line in log if '"event":"ready"' in line]


def _megabytes(pid: int) -> float:
    """Resident, with the pages that it shares with the master."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def _add_copy(store: Store) -> int:
    first = store.manifest(NAME, 1)
    files = {file: store.read(first, file) for file in first.files}
    return store.add(
        NAME, files, runtime="described", input=first.input, output=first.output
    ).version


def _latency(measured: Measured) -> str:
    return f"median {measured.median_ms:.2f} ms, p99 {measured.p99_ms:.2f} ms"


def _losses(measured: Measured) -> str:
    return f"{measured.lost + measured.refused} lost of {measured.requests:,}"
