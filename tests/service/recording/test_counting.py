import asyncio
import threading
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
import yaml

from milliner_models.journal.histograms import Histogram
from milliner_models.journal.journal import Journal
from milliner_models.journal.profile import answer_values
from milliner_models.spec.batch import Batch
from milliner_models.store import Store
from milliner_service.core.model_version import LoadOptions, ModelVersion
from milliner_service.recording import counting
from milliner_service.recording.hours import Hours
from milliner_service.recording.losses import Losses
from milliner_service.recording.tally import Tally
from tests.support.journals import counted_rows, counts_in, everything_in
from tests.support.needs import ROOT
from tests.support.ports import eventually
from tests.support.retraining import customers, retrain
from tests.support.server import serving


def test_workers_count_every_row_and_keep_no_value(store):
    headers, folder = {"X-Device-Id": "phone-7", "Connection": "close"}, Path(store.location)
    tensor = {"name": "numbers", "shape": [2, 1], "datatype": "FP32", "data": [1, 2]}
    with serving(store, workers=2) as server:
        for _ in range(20):
            server.predict("one", [{"x0": 31337.25, "my-secret": 1}], headers=headers)
        assert server.post("/v2/models/one/infer", json={"inputs": [tensor]}).ok
        assert server.predict("one", [[None]] * 5000).ok
        assert not server.predict("one", [["abc"]]).ok
        eventually(lambda: counted_rows(store, "one") == 5022)
        server.predict("one", [[1]])
    table = pl.read_ndjson(folder / "_journal/one/counts/*/*.jsonl")
    assert (table["requests"].sum(), table["rows"].sum()) == (23, 5023)
    assert sum(line.signals[0].counts[-1] for line in counts_in(store, "one")) == 5000
    written = everything_in(folder / "_journal")
    assert b"unknown_field" in written
    assert not any(secret in written for secret in (b"31337", b"my-secret", b"phone-7"))
    assert store.names() == ["one"]


def test_requests_of_any_size_are_counted_as_training_counts(tmp_path):
    retrain(customers(500, 0), store := Store(tmp_path), target="bill", model="linear")
    model = ModelVersion(store, store.manifest("m"), LoadOptions(1, 1)).load()
    random, tally = np.random.default_rng(0), Tally(model, False)
    edges = [edge for signal in tally.binning.signals for edge in signal.edges]
    values = random.choice(np.float32([*edges, np.nan, 1e30, -1e30, 0.5]), (12_000, 4))
    values[:, [1, 3]] = random.choice([0, 1, np.nan], (12_000, 2))
    for part in np.split(values, [1, 1, 9, 40, 600]):
        tally.add(Batch(part, []), model.runtime.infer(Batch(part, [])))
    answers = answer_values(model.manifest.output, model.runtime.infer(Batch(values, [])))
    pairs = zip(tally.binning.signals, [*values.T, *answers], strict=True)
    expected = [Histogram(signal, each.dtype).count(np.sort(each)) for signal, each in pairs]
    assert tally.cells().tolist() == np.concatenate(expected).tolist()


def test_a_journal_that_cannot_be_written_fails_no_prediction_and_catches_up(
    store, tmp_path, metric
):
    (blocked := tmp_path / "journal").write_text("a file, where a folder should be")
    correction = {"instances": [[1]], "labels": [2]}
    with serving(store, "--journal", blocked, "--keep-requests=100") as server:
        assert server.predict("one", [[1]] * 3).ok
        for what in ("writes", "requests"):
            eventually(lambda what=what: metric(server, "journal_dropped_total", what=what))
        refused = server.post("/v1/models/one:feedback", json=correction)
        assert (refused.status_code, refused.json()["code"]) == (503, "journal_unavailable")
        assert str(tmp_path) not in refused.text
        assert server.predict("one", [[1]]).ok
        assert len(eventually(lambda: server.events("journal_unwritable"))) == 1
        blocked.unlink()
        eventually(lambda: counted_rows(store, "one", blocked) == 4)


@pytest.mark.parametrize("stuck", ["add", "write"])
def test_a_stuck_thread_holds_up_nobody_and_each_row_is_counted_or_dropped(
    store, monkeypatch, stuck
):
    released, work, metrics = threading.Event(), getattr(Hours, stuck), Mock()
    monkeypatch.setattr(Hours, stuck, lambda *given: released.wait() and work(*given))
    monkeypatch.setattr(counting, "_FOLDER_SECONDS", 0.01)
    model = ModelVersion(store, store.manifest("one"), LoadOptions(1, 1)).load()
    batch = Batch(np.ones((200_000, 1), np.float32), [])
    outputs = model.runtime.infer(batch)

    async def observe():
        observer = counting.Counting(Journal(store), Losses(metrics))
        for _ in range(25):
            observer.observe(1, model, batch, outputs)
        released.set()
        observer.close(time.monotonic() + 60)

    asyncio.run(observe())
    dropped = sum(line.dropped for line in counts_in(store, "one"))
    assert counted_rows(store, "one") + dropped == 5_000_000
    assert dropped == sum(call.args[2] for call in metrics.count_dropped.call_args_list)
    assert dropped or stuck == "write"


def test_counts_and_feedback_go_to_a_bucket(store, s3_proxy):
    with serving(store, "--journal", s3_proxy.location) as server:
        server.predict("one", [[1]] * 3)
        assert server.post("/v1/models/one:feedback", json={"instances": [[1]], "labels": [2]}).ok
    assert counted_rows(store, "one", s3_proxy.location) == 3
    assert len(Journal(store, s3_proxy.location).keys("one/feedback")) == 1
    assert not Path(store.location, "_journal").exists()


def test_the_example_rules_use_metrics_that_a_server_has(store):
    (group,) = yaml.safe_load((ROOT / "deploy" / "alerts.yml").read_text())["groups"]
    names = pl.Series([rule["expr"] for rule in group["rules"]]).str.extract_all(r"milliner_\w+")
    with serving(store) as server:
        text = server.get("/metrics").text
    assert [name for name in names.explode() if f"# TYPE {name} " not in text] == []
