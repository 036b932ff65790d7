"""The claims under "Trust" in README.md that no one part's tests hold."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

import milliner
from milliner_models.errors import Refused
from milliner_models.steps.dense import Dense
from milliner_models.store import Store, publishing
from milliner_training.core.options import Options
from milliner_training.pipeline.planning import plan
from milliner_training.pipeline.records.files import read_record
from milliner_training.pipeline.records.sample import SAMPLE_FILE, Sample
from tests.support.needs import PENGUINS, ROOT
from tests.support.server import serving

_PACKAGES = ("milliner", "models", "training", "service", "clients/milliner_client")
_PICKLERS = {"pickle", "_pickle", "cloudpickle", "dill", "joblib", "marshal", "shelve"}
# Every Python process runs this at its start, and notes each address that it looks up or calls.
_WATCH = """
import sys

def note(event, given):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        address = given[1]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        address = given
    else:
        return
    if isinstance(address, tuple):
        with open({calls!r}, "a") as file:
            print(*address[:2], file=file)

sys.addaudithook(note)
"""
_USE = """
import sys, milliner, pandas
from tests.support.server import serving

store, rows = sys.argv[1], pandas.read_csv(sys.argv[2])
milliner.train(rows, "species", name="m", model="linear", store=store)
milliner.load("m", engine="onnx", store=store).predict(rows)
with serving(store) as server, milliner.Client(server.url) as client:
    client.predict("m", rows)
    client.feedback("m", rows[:1], ["Gentoo"])
milliner.monitor("m", store=store)
print(server.port)
"""


def train(store):
    milliner.train(PENGUINS, "body_mass_g", name="m", model="linear", store=store.location)


@pytest.mark.parametrize("options", [{"model": "boosting"}, {"model": "auto", "budget": 2}])
def test_the_score_is_from_rows_that_the_scored_fit_never_had(tmp_path, monkeypatch, options):
    X = np.random.default_rng(0).normal(size=(300, 3))
    frame, store = pd.DataFrame(X, columns=[*"abc"]).assign(y=X.prod(axis=1)), Store(tmp_path)
    kind, had = type(plan(frame, Options(name="m", target="y", **options), store, print)[1]), []
    fit = kind.fit

    def watched(learner, examples, context):
        had.append({row.tobytes() for e in (examples, context.validation) if e for row in e.X})
        return fit(learner, examples, context)

    monkeypatch.setattr(kind, "fit", watched)
    score = milliner.train(frame, "y", name="m", store=tmp_path, **options).test
    tested = read_record(store, store.manifest("m"), SAMPLE_FILE, Sample).X
    assert score.rows == len(tested) == 60
    # Fits that only time the learner may come first. Later ones may learn from every row.
    scored = [len(rows) for rows in had].index(240)
    assert set().union(*had[: scored + 1]).isdisjoint(row.tobytes() for row in tested)
    assert all(each.low < each.value < each.high for each in score.metrics.values())


def test_a_model_whose_files_disagree_is_not_stored(tmp_path, monkeypatch):
    to_onnx, store = publishing.to_onnx, Store(tmp_path)

    def with_other_weights(description):
        weights = next(step for step in description.walk() if isinstance(step, Dense)).weights
        weights *= 2
        try:
            return to_onnx(description)
        finally:
            weights /= 2

    monkeypatch.setattr(publishing, "to_onnx", with_other_weights)
    with pytest.raises(Refused, match="differs from the native engine"):
        train(store)
    assert not list(tmp_path.rglob("model.*"))


def test_every_file_of_a_version_is_json_onnx_or_the_report(tmp_path):
    train(Store(tmp_path))
    milliner.feedback("m", pd.read_csv(PENGUINS)[:3], store=tmp_path)
    readers = {
        ".json": json.loads,
        ".jsonl": lambda content: [json.loads(line) for line in content.splitlines()],
        ".onnx": onnx.load_from_string,
        ".html": bytes.decode,
    }
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]
    assert {path.suffix for path in files} == readers.keys()
    assert all(readers[path.suffix](path.read_bytes()) for path in files)


def test_no_module_imports_a_pickler_or_lets_numpy_unpickle():
    paths = [path for package in _PACKAGES for path in (ROOT / package).rglob("*.py")]
    assert len(paths) > 100
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Import(names):
                    assert _PICKLERS.isdisjoint(each.name.split(".")[0] for each in names), path
                case ast.ImportFrom(str(module)):
                    assert module.split(".")[0] not in _PICKLERS, path
                case ast.keyword("allow_pickle", value):
                    assert ast.literal_eval(value) is False, path


def test_a_server_listens_on_loopback_by_default(tmp_path):
    train(store := Store(tmp_path))
    with serving(store) as server:
        sockets = [
            line.split()
            for table in Path("/proc/net").glob("tcp*")
            for line in table.read_text().splitlines()[1:]
        ]
        listening = {local for _, local, _, state, *_ in sockets if state == "0A"}
        port = f":{server.port:04X}"
        assert {local for local in listening if local.endswith(port)} == {f"0100007F{port}"}


def test_training_serving_and_monitoring_reach_only_the_server(tmp_path):
    """A native library's own sockets are not seen. test_cli.py has onnxruntime's telemetry."""
    calls = tmp_path / "calls"
    (tmp_path / "sitecustomize.py").write_text(_WATCH.format(calls=str(calls)))
    # Without the variables by which conftest.py turns the libraries' own telemetry off.
    env = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), env.get("PYTHONPATH", "")])
    command = [sys.executable, "-c", _USE, tmp_path / "store", PENGUINS]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    # The server looks up port 0, to listen on any.
    allowed = {"127.0.0.1 0", f"127.0.0.1 {done.stdout.split()[-1]}"}
    assert set(calls.read_text().splitlines()) == allowed
