"""A new process answers before it has any kernel, and as it will once it has them."""

import json
import subprocess
import sys

import pytest

import milliner
from milliner_models.store import Store
from tests.support.needs import PENGUINS
from tests.support.ports import eventually
from tests.support.server import serving

ROW = {
    "island": "Dream",
    "bill_length_mm": 45.5,
    "bill_depth_mm": 18.0,
    "flipper_length_mm": 196,
    "body_mass_g": 3700,
    "sex": None,
    "year": 2008,
}
SMALL_JOB = """
import json, shutil, sys, milliner
model, row = milliner.load("m", store=sys.argv[1]), json.loads(sys.argv[2])
for calls in (1, 30):
    answer = [model.predict([row]) for _ in range(calls)][-1]
    print(json.dumps(["numba" in sys.modules, answer.probabilities[0]]))
    shutil.rmtree(sys.argv[3], ignore_errors=True)
"""
# The server's kernels cannot be imported until the test makes the file `go`.
HELD_BACK = """
import builtins, pathlib, time
def waiting(name, *arguments, plain=builtins.__import__, **options):
    while name.startswith("numba") and not pathlib.Path(__file__).with_name("go").exists():
        time.sleep(0.02)
    return plain(name, *arguments, **options)
builtins.__import__ = waiting
"""


@pytest.fixture
def trained(tmp_path):
    store = tmp_path / "store"
    milliner.train(PENGUINS, "species", name="m", model="boosting", store=store, quiet=True)
    expected = milliner.load("m", store=store, engine="native").predict([ROW]).probabilities[0]
    return store, pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_job_starts_numba_only_once_it_has_grown(trained, is_pruned):
    store, expected = trained
    removed = store / ("m" if is_pruned else "nothing")
    printed = subprocess.check_output(
        [sys.executable, "-c", SMALL_JOB, store, json.dumps(ROW), removed]
    )
    found = list(map(json.loads, printed.splitlines()))
    assert found == [[False, expected], [not is_pruned, expected]]


def test_a_server_answers_and_counts_before_its_kernels_are_ready(trained, tmp_path):
    store, expected = trained
    (tmp_path / "sitecustomize.py").write_text(HELD_BACK)
    csv = ",".join(ROW) + "\n" + ",".join(str(cell or "") for cell in ROW.values())

    def check_answers():
        replies = [
            server.predict("m", [ROW] * 200),
            server.post("/v1/models/m:predict", data=csv, headers={"Content-Type": "text/csv"}),
        ]
        assert [reply.json()["probabilities"][-1] for reply in replies] == [expected] * 2
        assert server.predict("m", [ROW | {"year": "soon"}]).json()["field"] == "year"

    with serving(Store(store), env={"PYTHONPATH": str(tmp_path)}, until="ready") as server:
        check_answers()
        assert not server.events("at_full_speed")
        (tmp_path / "go").touch()
        eventually(server.workers, 300)
        check_answers()
        eventually(lambda: milliner.monitor("m", store=store).rows == 402)
