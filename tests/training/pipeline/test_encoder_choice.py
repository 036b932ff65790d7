"""Which sentence encoder a table's text gets, in a first training and in a retrain."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import constants

import milliner
from milliner_models.runtimes.described import load_description
from milliner_models.steps.sentence_encoder import encoder_in
from milliner_models.store import Store
from milliner_training.core.options import Options
from milliner_training.pipeline.jobs import read_job
from milliner_training.pipeline.planning import plan
from tests.support.commands import fail, run, succeed
from tests.support.encoders import write_bert
from tests.support.needs import PENGUINS

FIRST = ("train", "t.csv", "--name", "m", "--target", "mood", "--model", "linear")
AGAIN = ("train", "t.csv", "--name", "m")


@pytest.fixture(autouse=True)
def table_and_no_network(in_an_empty_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    rows = [
        f"it was {mood} on day {n},{n % 7},{mood}" for n in range(20) for mood in ("good", "bad")
    ]
    Path("t.csv").write_text("\n".join(["said,weekday,mood", *rows]))
    write_bert(Path("tiny"))


def newest(name="m"):
    store = Store(None)
    manifest = store.manifest(name, store.version_folders(name)[-1])
    return manifest, encoder_in(load_description(store, manifest).predictor)


def test_a_retrain_keeps_the_encoder_without_its_source_until_told_otherwise():
    succeed(*FIRST, "--from", "tiny")
    shutil.rmtree("tiny")
    for change in ((), ("--model", "tree", "--no-promote")):
        finished = run(*AGAIN, *change)
        manifest, encoder = newest()
        assert "--from tiny" in finished.err
        assert manifest.origin["encoder"] == encoder.name == "tiny"

    succeed("export", "m", "--format", "json", "-o", "m.json")
    for source in ("m", "m:1", "m.json"):
        options = Options(name="other", target="mood", model="linear", start_from=source)
        assert plan("t.csv", options, Store(None), print)[1].encoder.name == "tiny"

    succeed(*AGAIN, "--drop", "said", "--no-promote", "--baseline", "100")
    assert newest()[1] is None
    run(*AGAIN, "--from", "none")
    succeed("promote", "m", newest()[0].version)
    assert "--from none" in run(*AGAIN).err
    assert newest()[1] is None


def test_with_no_network_a_search_says_so_and_uses_ngrams():
    result = milliner.train("t.csv", "mood", name="m", budget=1, quiet=True)
    assert any("n-grams alone" in note and "Check the network" in note for note in result.notes)
    assert newest()[1] is None
    assert list(milliner.load("m").predict([["it was bad", 1]]).predictions) == ["bad"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("all-MiniLM-L6-v2", "of sentence-transformers/all-MiniLM-L6-v2 from Hugging Face"),
        ("e5-small-v2", "of intfloat/e5-small-v2 from Hugging Face"),
        ("./gone", "no folder or file './gone'"),
        ("t.csv", "an encoder's folder or a model.json"),
        (".", "has no config.json"),
        ("other:3", "other"),
    ],
)
def test_an_encoder_that_is_named_and_cannot_be_had_is_an_error(source, message):
    assert message in fail(*FIRST, "--from", source)


def test_a_table_without_text_takes_no_encoder():
    arguments = ("--name", "m", "--target", "species", "--from", "tiny")
    assert "a table with a column of text" in fail("train", PENGUINS, *arguments)


def test_a_job_finds_an_encoder_beside_it(tmp_path):
    Path("job.toml").write_text('[[train]]\nname = "m"\ndata = "t.csv"\nstart_from = "tiny"\n')
    _, (training,) = read_job(Path("job.toml"))
    assert training.options["start_from"] == str(tmp_path / "tiny")
