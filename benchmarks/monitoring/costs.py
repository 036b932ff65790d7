"""What counting takes from a server's throughput, and how long `monitor` takes for a month."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import milliner
from benchmarks.harness import MILLINER, print_table, run_measured
from benchmarks.monitoring.traffic import Replay
from benchmarks.serving.load import check_machine, measure, started
from benchmarks.serving.throughput import CASES, CONNECTIONS, PREDICT
from benchmarks.serving.workload import NAME, NAMES, random_rows
from milliner_models.store import Store
from milliner_service.core.keys import create_key

_WORKERS, _HOURS, _PREDICTIONS = 10, 30 * 24, 10_000_000
_TURNS, _SECONDS = 9, 2
# No option turns counting off.
_UNCOUNTED = """
from milliner_service.process.forking import import_numpy_without_threads
import_numpy_without_threads()
from milliner_service.recording.counting import Counting
Counting.observe = lambda *_: None
import milliner.__main__
"""


def run(seed: int) -> None:
    check_machine()
    X = random_rows(20_000, seed)
    y = np.sin(X[:, :10]).sum(axis=1) > np.random.default_rng(seed).normal(size=len(X))
    table = dict(zip(NAMES, X.T, strict=True)) | {"y": y}
    options = {"model": "boosting", "settings": {"n_estimators": 100}, "quiet": True}
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(Path(scratch, "store"))
        milliner.train(table, "y", name=NAME, store=store.location, **options)
        header = ["request", "a second, counted", "not counted", "cost"]
        print_table(header, _throughputs(store, Path(scratch)))
        print_table(["a month's journal", "seconds", "peak MB"], _month(store, Path(scratch)))


def _throughputs(store: Store, folder: Path) -> Iterator[list[str]]:
    serve = ["serve", "--store", store.location, "--port={port}", "--workers=1"]
    key = {"Authorization": f"Bearer {create_key(store, 'benchmark', rate=10**9)[1]}"}
    (other := folder / "other").mkdir()
    with (
        started([*MILLINER, *serve], folder) as counted,
        started([sys.executable, "-c", _UNCOUNTED, *serve], other) as uncounted,
    ):
        servers = [each._replace(headers={**each.headers, **key}) for each in (counted, uncounted)]
        for name in ("1 row, list", "1 row, object", "256 rows, lists"):
            bodies = [CASES[name].form(rows) for rows in CASES[name].batches()]
            for server in servers:
                server.wait_for(PREDICT, bodies[0])
            turns = [
                [measure(server, PREDICT, bodies, CONNECTIONS, _SECONDS).rate for server in servers]
                for _ in range(_TURNS)
            ]
            ours, bare = np.median(turns, axis=0)
            yield [name, f"{ours:,.0f}", f"{bare:,.0f}", f"{1 - ours / bare:.1%}"]


def _month(store: Store, folder: Path) -> Iterator[list[str]]:
    """Each worker has rows of its own, which it counts again every hour."""
    replay, journal = Replay(store, NAME), folder / "month"
    for worker in range(_WORKERS):
        rows = random_rows(-(-_PREDICTIONS // (_WORKERS * _HOURS)), 100 + worker)
        tally = replay.tally(dict(zip(NAMES, rows.T, strict=True)))
        replay.write(journal, ((ago, tally) for ago in reversed(range(_HOURS))))
    monitor = [*MILLINER, "monitor", NAME, "--store", store.location, "--journal", journal]
    for name, more in (("`monitor`", []), ("with its page", ["-o", "page.html"])):
        seconds, megabytes = min(run_measured(folder, *monitor, *more) for _ in range(3))
        yield [name, f"{seconds:.2f}", f"{megabytes:.0f}"]
