"""The loop, through a real server: drift, corrections and a retrain, for every kind of model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import milliner
from milliner_models.store import Store
from tests.support import speech
from tests.support.commands import run, succeed
from tests.support.journals import counted_rows, counts_in, everything_in, feedback_in
from tests.support.pictures import saved, stripes, turned, write_stripes
from tests.support.ports import eventually
from tests.support.recordings import encode
from tests.support.retraining import customers
from tests.support.reviews import reviews
from tests.support.server import serving
from tests.support.stored import STORED


def in_days(rows):
    return rows.assign(months=rows["months"] * 30 + 60)


def correct(server, rows, target):
    for phone in range(20):
        with milliner.Client(server.url, device_id=f"phone-{phone}") as client:
            client.feedback("m", rows[phone::20].drop(columns=target), rows[target][phone::20])


def test_the_world_changes_and_a_retrain_from_corrections_mends_it_unless_they_lie(
    tmp_path, metric
):
    store, data = Store(tmp_path / "store"), tmp_path / "customers.csv"
    at, later = ("--store", store.location), in_days(customers(3000, 9))
    customers(3000, 0).to_csv(data, index=False)
    succeed("train", data, "--target=left", "--name=m", "--model=boosting", *at)

    def ask(rows, total):
        answer = server.predict("m", rows.drop(columns="left").to_dict("records")).json()
        eventually(lambda: counted_rows(store, "m") == total)
        return answer

    def loss():
        return milliner.evaluate("m", later, store=store.location).cost.value

    with serving(store) as server:
        ask(customers(500, 1), 500)
        assert run("monitor", "m", *at).code == 0
        ask(in_days(customers(500, 2)), 1000)
        alerted = run("monitor", "m", "--json", *at)
        assert (alerted.code, json.loads(alerted.out)["drifted"]) == (2, ["months"])
        eventually(lambda: metric(server, "drift", name="months") > 0.2)
        assert metric(server, "drift", name="bill") == 0

        correct(server, in_days(customers(1500, 3)), "left")
        assert "The live score has fallen" in run("monitor", "m", *at).out
        before = loss()
        assert succeed("train", data, "--name=m", "--feedback", *at)["promoted"]
        assert loss() < 0.9 * before
        eventually(lambda: server.get("/v1/models/m").json()["version"] == 2)
        assert ask(later, 4000)["version"] == 2
        assert run("monitor", "m", *at).code == 0

        lies = customers(2000, 4)
        correct(server, lies.assign(left=np.where(lies["left"] == "no", "yes", "no")), "left")
        held = json.loads(run("train", data, "--name=m", "--json", *at).out)
        assert (held["version"], held["promoted"], store.live("m").version) == (3, False, 2)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    store = Store(folder / "store")
    shutil.copytree(speech.store_with(tmp_path_factory, "whisper").location, store.location)
    for name in (
        "0.1.0/multilabel",
        "0.1.0/imported",
        "0.3.0-text/text",
        "0.3.0-sound/sound-blend",
    ):
        shutil.copytree(STORED / name, Path(store.location, Path(name).name))
    photos = write_stripes(folder / "stripes", each=30)
    small = {"filters": "4", "max_iter": 30}
    milliner.train(photos, name="m", model="cnn", settings=small, store=store.location, quiet=True)
    with serving(store, "--keep-requests=100") as server:
        server.store, server.photos = store, photos
        yield server


def example_for(name):
    tone = encode(np.sin(np.arange(8000) * 300 / 2500) / 2)
    if name == "whisper":
        samples, said = speech.clip("ls-1688-142285-0004")
        return [encode(samples)], said, "word_error_rate"
    return {
        "multilabel": (
            [["Gentoo", "Biscoe", 45, 15, 210, 5000, "male", "2008-02-01"]],
            ["heavy"],
            "label_accuracy",
        ),
        "text": (reviews(1).select("price", "review").to_dicts(), 2.5, "mae"),
        "imported": ([[0.5, 2.0]], 1, "accuracy"),
        "sound-blend": ([tone], "300", "accuracy"),
    }[name]


@pytest.mark.parametrize("name", ["multilabel", "text", "imported", "sound-blend", "whisper"])
def test_every_kind_of_model_is_counted_and_takes_feedback_both_ways(server, name, tmp_path):
    rows, label, score = example_for(name)
    with milliner.Client(server.url, device_id="phone") as client:
        client.predict(name, rows, request_id="asked")
        assert client.feedback(name, rows, [label]).rows == 1
        eventually(lambda: counted_rows(server.store, name) == 1)
        assert client.feedback(name, labels=[label], request_id="asked").rows == 1
    by_example, by_id = feedback_in(server.store, name)
    assert (by_example.instance, by_example.prediction) == (by_id.instance, by_id.prediction)
    assert {sum(signal.counts) for signal in counts_in(server.store, name)[0].signals} <= {1}
    found = milliner.monitor(name, store=server.store.location, page=tmp_path / "page.html")
    assert (found.feedback.scored, score in found.feedback.metrics, found.alerts) == (2, True, [])


def test_pictures_of_another_kind_alert_and_corrections_of_pictures_are_learned_or_held(server):
    store, random = server.store, np.random.default_rng(0)
    options = {"name": "m", "store": store.location}
    with milliner.Client(server.url) as client:
        client.predict("m", [saved(stripes(seed % 2, seed)) for seed in range(100, 140)])
        eventually(lambda: counted_rows(store, "m") == 40)
        assert milliner.monitor(**options).alerts == []
        blanks = [
            Image.new("RGB", (32, 32), tuple(random.integers(256, size=3))) for _ in range(40)
        ]
        client.predict("m", list(map(saved, blanks)))
        eventually(lambda: counted_rows(store, "m") == 80)
        assert "unlike the training examples" in milliner.monitor(**options).alerts[0]

        def retrain(seeds, names):
            photos = [turned(stripes(seed % 2, seed), 6, "PNG") for seed in seeds]
            client.feedback("m", photos, [names[seed % 2] for seed in seeds])
            return milliner.train(server.photos, feedback=True, quiet=True, **options)

        result = retrain(range(200, 220), ["lying", "upright"])
        assert (result.promoted, result.rows) == (True, 80)
        assert not retrain(range(300, 460), ["upright", "lying"]).promoted
    assert b"eXIf" not in everything_in(Path(store.location, "_journal", "m"))
