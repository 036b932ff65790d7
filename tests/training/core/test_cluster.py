import contextlib
import operator
import subprocess
import sys

import distributed
import numpy as np
import pytest
from msgspec import structs

from milliner_models.errors import InvalidInput
from milliner_models.store import Store
from milliner_training.core import cluster
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.learners.search import proposals
from milliner_training.learners.search.auto import Auto
from milliner_training.pipeline.jobs import run_job
from milliner_training.report.build import build_report
from tests.support.made_up import examples_of
from tests.support.needs import PENGUINS
from tests.support.ports import eventually, free_port


@pytest.fixture
def scheduler():
    """A real scheduler's address, and its two worker processes."""
    address, dask = f"tcp://127.0.0.1:{free_port()}", [sys.executable, "-m", "dask"]
    quiet = ["--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    worker = [*dask, "worker", address, "--host=127.0.0.1", "--nthreads=1", "--no-nanny", *quiet]
    with contextlib.ExitStack() as stack:
        processes = []
        for command in ([*dask, "scheduler", f"--host={address}", *quiet], worker, worker):
            processes.append(stack.enter_context(subprocess.Popen(command)))
            stack.callback(processes[-1].kill)
        with distributed.Client(address, timeout=300, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=300)
            yield address, client, processes[1:]


def test_a_search_survives_the_loss_of_a_worker(scheduler, monkeypatch):
    address, client, processes = scheduler
    monkeypatch.setattr(proposals, "_MOST_CANDIDATES", 2)
    monkeypatch.setattr("milliner_training.learners.search.validation_folds._FOLDS", 3)
    X = np.random.default_rng(0).normal(size=(300, 3))
    examples, killed_at = examples_of(X, X[:, 0] * X[:, 1] > 0), []

    def kill_one_midway(done, total):
        busy = [tasks for tasks in client.processing().values() if tasks]
        if len(busy) == 2 and len(client.get_task_stream()) > 6 and not killed_at:
            killed_at.append(len(client.get_task_stream()))
            processes[0].kill()

    client.get_task_stream()
    auto = Auto(budget=3600, max_milliseconds=100, scheduler=address)
    searched = auto.fit(examples, Context(progress=kill_one_midway))
    assert killed_at and len(client.get_task_stream()) > killed_at[0]
    eventually(lambda: len(client.nthreads()) == 1)

    def results(fitted):
        return {
            (row["model"], row["settings"]): row["cost"] for row in fitted.details["leaderboard"]
        }

    assert results(searched) == results(
        structs.replace(auto, scheduler=None).fit(examples, Context(threads=2))
    )
    assert cost(predict_scores(searched.predictor, examples.X), examples) < 0.3


def test_a_job_trains_on_the_cluster_and_one_failure_stops_nothing(scheduler, tmp_path):
    address, client, _ = scheduler
    entry = '[[train]]\nname = "{0}"\ntarget = "{0}"\nmodel = "linear"\ndata = "{1}"\n'
    job = tmp_path / "job.toml"
    job.write_text("".join(entry.format(target, PENGUINS) for target in ("absent", "species")))
    client.get_task_stream()
    store = Store(tmp_path / "store")
    assert [outcome.status for outcome in run_job(job, store, build_report, print, address)] == [
        "failed",
        "live",
    ]
    eventually(lambda: len(client.get_task_stream()) == 2)
    assert store.manifest("species").version == 1


def test_threads_serve_without_a_scheduler():
    with cluster.workers(None, 2) as pool:
        assert (pool.slots, pool.submit(operator.add, pool.broadcast(1), 2).result()) == (2, 3)


def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_TO_CONNECT", 0.2)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(InvalidInput, match=f"No Dask scheduler answers at '{address}'"):
        cluster.workers(address, 1).__enter__()
