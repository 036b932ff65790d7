"""What a retrain inherits from the live version."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import milliner
from milliner_models.runtimes.described import load_description
from milliner_models.store import Store
from milliner_training.pipeline.media.warm_start import backbone_in
from milliner_training.pipeline.recipe import options_for
from tests.support.backbones import extractor
from tests.support.commands import fail, run, succeed
from tests.support.needs import PENGUINS
from tests.support.pictures import write_stripes
from tests.support.stored import STORED

FIRST = {
    "target": "sex",
    "model": "linear",
    "settings": {"alpha": 3, "max_iter": 50},
    "drop": ["year"],
    "types": {"island": "category"},
    "degree": 2,
    "select": 4,
    "metric": "auc",
    "budget": 30.0,
    "seed": 7,
    "time": "none",
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    milliner.train(PENGUINS, name="m", store=folder, quiet=True, encoding="utf-8", **FIRST)
    return Store(folder)


@pytest.mark.parametrize(
    ("given", "changes"),
    [
        ({}, {"encoding": None, "promote": True}),
        ({"model": "linear", "settings": {"alpha": 1}}, {"settings": {"alpha": 1, "max_iter": 50}}),
        ({"settings": {"alpha": "default", "other": "default"}}, {"settings": {"max_iter": 50}}),
        ({"model": "auto"}, {"model": "auto", "settings": {}, "degree": 1}),
        ({"unset": "model"}, {"model": "auto", "settings": {}, "degree": 1}),
        ({"degree": 1, "select": "all"}, {"degree": 1, "select": None}),
        ({"budget": None, "seed": 0}, {"budget": None, "seed": 0}),
        ({"unset": ["set", "drop", "time"]}, {"settings": {}, "drop": [], "time": None}),
        ({"drop": "Island"}, {"drop": ["year", "Island"], "types": {}}),
        ({"optional": "year"}, {"drop": []}),
        ({"target": "body_mass_g"}, {"target": "body_mass_g", "metric": None}),
    ],
)
def test_only_what_is_given_changes(store, given, changes):
    options = options_for(PENGUINS, {"name": "m", **given}, store, None)
    expected = FIRST | changes
    assert {key: getattr(options, key) for key in expected} == expected


def test_a_new_schema_inherits_nothing_and_says_so(store):
    said = []
    given = {"name": "m", "target": "sex", "new_schema": True}
    options = options_for(PENGUINS, given, store, said.append)
    assert (options.model, options.drop, options.budget) == ("auto", [], None)
    assert "without --model linear" in said[0]


def test_a_folder_inherits_nothing_from_a_table(store):
    folder = write_stripes(Path("stripes"), each=1)
    assert options_for(folder, {"name": "m"}, store, None).targets == []


@pytest.mark.parametrize(
    ("name", "message"), [("budgte", "Did you mean 'budget'?"), ("threshold", "--new-schema")]
)
def test_what_cannot_be_unset_is_named(name, message):
    assert message in fail("train", PENGUINS, "--name", "m", "--unset", name)


def test_the_command_says_what_it_inherits_and_changes():
    first = ("--target", "species", "--model", "tree", "--set", "max_depth=4", "--drop", "year")
    succeed("train", PENGUINS, "--name", "m", *first)
    said = run("train", PENGUINS, "--name", "m", "--set", "max_depth=5", "--seed", 1).err
    assert "drops one): --target species --model tree --drop year\n" in said
    assert "Changed from live version 1: --set max_depth=5 (was max_depth=4), --seed 1\n" in said
    assert Store().manifest("m", 2).origin["options"]["drop"] == ["year"]


def test_an_inherited_column_may_be_gone_and_a_given_one_may_not():
    frame = pd.read_csv(PENGUINS)
    milliner.train(frame, "species", name="m", model="linear", drop="year", quiet=True)
    assert milliner.train(frame.drop(columns="year"), name="m", quiet=True).promoted
    with pytest.raises(milliner.MillinerError, match="'year' is not a column"):
        milliner.train(frame.drop(columns="year"), name="m", drop="year", quiet=True)


def test_a_version_of_the_first_release_passes_its_options_on():
    options = options_for(PENGUINS, {"name": "linear"}, Store(STORED / "0.1.0"), None)
    assert (options.target, options.model) == ("species", "linear")


def has_backbone(version):
    store = Store()
    return bool(backbone_in(load_description(store, store.manifest("m", version)).predictor))


def test_a_backbone_is_kept_though_its_file_has_gone():
    folder = write_stripes(Path("stripes"), each=8)
    Path("edges.onnx").write_bytes(extractor().SerializeToString())
    succeed("train", folder, "--name", "m", "--from", "edges.onnx", "--no-augment")
    Path("edges.onnx").unlink()
    for version in (2, 3):
        assert "--from edges.onnx --no-augment" in run("train", folder, "--name", "m").err
        assert has_backbone(version)
        assert Store().manifest("m").origin["backbone"] == "edges.onnx"
    for given in ({"model": "cnn"}, {"unset": "from"}):
        assert options_for(folder, {"name": "m", **given}, Store(), None).start_from is None


def test_a_network_to_start_from_is_kept_and_live_stands_in_for_a_lost_one():
    folder = write_stripes(Path("stripes"), each=8, side=12)
    small = ("--set", "filters=2", "max_iter=2")
    succeed("train", folder, "--name", "base", *small)
    succeed("train", folder, "--name", "m", "--from", "base", "--set", "train=head", "max_iter=2")
    assert options_for(folder, {"name": "m"}, Store(), None).start_from == "base"
    assert options_for(folder, {"name": "m", "unset": "from"}, Store(), None).settings == {
        "max_iter": "2"
    }
    # Another model to start from takes none of a network's settings, as it may be a backbone.
    other = options_for(folder, {"name": "base", "start_from": "other"}, Store(), None)
    assert (other.model, other.settings) == ("auto", {})
    shutil.rmtree("model-store/base")
    assert "starts from live version 1" in run("train", folder, "--name", "m").err
    assert Store().versions("m") == [1, 2]
