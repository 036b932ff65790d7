"""`milliner train`, as a user calls it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn import metrics

import milliner
from milliner_models.store import Store
from tests.support.commands import fail, run, succeed
from tests.support.needs import PENGUINS, shared_data

SPECIES = (PENGUINS, "--name", "m", "--target", "species")


def on_stock_onnxruntime(path, frame):
    session = onnxruntime.InferenceSession(path)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    inputs = {
        "numbers": frame[about["milliner.numbers"]].to_numpy(np.float32),
        "categories": frame[about["milliner.categories"]].fillna("").to_numpy(object),
    }
    return session.run(None, inputs)


@pytest.mark.parametrize(
    "kind", ["linear", "mlp", "tree", "forest", "boosting", "adaboost", "bagging", "stacking"]
)
@pytest.mark.parametrize("target", ["species", "body_mass_g"])
def test_every_kind_learns_and_its_onnx_file_gives_the_same_answers(kind, target):
    trained = succeed("train", PENGUINS, "--name", "m", "--target", target, "--model", kind)
    assert (trained["version"], trained["promoted"], trained["reasons"]) == (1, True, [])
    succeed("export", "m", "-o", "report.html")
    succeed("export", "m", "--format", "onnx", "-o", "m.onnx")
    succeed("export", "m", "--format", "json", "-o", "m.json")
    frame = pd.read_csv(PENGUINS)
    frame.loc[0, "island"] = "Atlantis"
    answer, outputs = milliner.load("m.json").predict(frame), on_stock_onnxruntime("m.onnx", frame)
    assert (answer.warnings[0].row, answer.warnings[0].code) == (0, "unseen_category")
    if target == "species":
        assert trained["test"]["metrics"]["accuracy"]["value"] > 0.9
        assert outputs[0].tolist() == answer.predictions
        np.testing.assert_allclose(outputs[1], answer.probabilities, atol=1e-5)
    else:
        assert trained["test"]["metrics"]["rmse"]["value"] < 480
        np.testing.assert_allclose(outputs[0], answer.predictions, rtol=1e-5)


def test_it_says_what_it_read_and_records_how_to_repeat_it():
    finished = run("train", *SPECIES, "--model", "linear", "--seed", 3, "--drop", "year")
    assert "category (female, male), 11 missing, optional" in finished.err
    assert "Task: classification of species into Adelie (152)" in finished.err
    assert "accuracy" in finished.out
    assert "m version 1 is live." in finished.out
    origin = Store().manifest("m").origin
    assert (origin["data"]["name"], len(origin["data"]["sha256"])) == ("penguins.csv", 64)
    assert (origin["seed"], origin["options"]["drop"]) == (3, ["year"])
    assert origin["versions"]["numpy"] == np.__version__


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PENGUINS, "--name", "m"), "--target"),
        ((PENGUINS, "--name", "m", "--target", "speceis"), "Did you mean 'species'?"),
        (("nowhere.csv", "--name", "m", "--target", "y"), "nowhere.csv"),
        ((PENGUINS, "--name", "../m", "--target", "species"), "not a valid model name"),
        ((*SPECIES, "--model", "boosting", "--set", "max_dept=3"), "Did you mean 'max_depth'?"),
        ((*SPECIES, "--model", "boosting", "--set", "max_depth=deep"), "max_depth"),
        ((*SPECIES, "--threshold", "0.3"), "two classes"),
        ((*SPECIES, "--budget", "-1"), "budget"),
        ((*SPECIES, "--set", "metric=auc"), "not a setting"),
        ((*SPECIES, "--model", "mlp", "--set", "loss=absolute_error"), "for regression"),
        ((*SPECIES, "--test", __file__), "--test: "),
        ((*SPECIES, "--type", "year=prose"), "'prose'"),
        ((*SPECIES, "--no-augment"), "only to a folder"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_stored(arguments, message):
    assert message in fail("train", *arguments)
    assert not Path("model-store").exists()


def test_a_retrain_inherits_the_schema_and_a_changed_one_is_held():
    frame = pd.read_csv(PENGUINS)
    first = milliner.train(frame, "species", name="m", model="linear", quiet=True)
    shuffled = frame.dropna().iloc[::-1, ::-1]
    second = milliner.train(shuffled, "species", name="m", model="linear", quiet=True)
    assert second.promoted, second.reasons
    assert second.output == first.output
    assert [(c.name, c.type, c.optional) for c in second.input.columns] == [
        (c.name, c.type, c.optional) for c in first.input.columns
    ]
    held = succeed("train", *SPECIES, "--model", "linear", "--drop", "island")
    assert not held["promoted"]
    assert "removes the columns 'island'" in held["reasons"][0]


def churn(rows, seed):
    random = np.random.default_rng(seed)
    use, plans = random.normal(size=rows), random.choice(["a", "b", f"new{seed}"], rows)
    left = random.random(rows) < 1 / (1 + np.exp(3 + 2 * use + (plans == "a")))
    return pd.DataFrame({"use": use, "plan": plans, "left": np.where(left, "yes", "no")})


def train_churn(frame, **options):
    return milliner.train(frame, "left", name="m", quiet=True, **{"model": "linear", **options})


def test_a_threshold_is_stored_in_both_files_and_inherited():
    frame = churn(2000, 0)
    train_churn(frame, positive="YES", threshold=0.1)
    assert train_churn(frame).output.threshold == 0.1
    for engine in ("native", "onnx"):
        answer = milliner.load("m", engine=engine).predict(frame)
        flagged = np.array(answer.probabilities)[:, answer.classes.index("yes")] >= np.float32(0.1)
        assert answer.predictions == np.where(flagged, "yes", "no").tolist()


@pytest.mark.parametrize("new_rows", [0, 500, 3000])
def test_a_worse_retrain_is_held_and_an_equal_one_is_not(new_rows):
    old = churn(3000, 0)
    new = pd.concat([old[new_rows:], churn(new_rows, 1)])
    train_churn(old, model="boosting")
    feeble = {"n_estimators": 1, "learning_rate": 0.01}
    worse = train_churn(new, model="boosting", settings=feeble)
    assert not worse.promoted
    assert "measurably worse than live version 1" in worse.reasons[-1]
    assert train_churn(new, model="boosting").promoted


def test_live_gains_nothing_from_rows_that_it_learned_by_heart():
    frame = churn(2000, 0)
    train_churn(frame, model="forest", settings={"min_samples_leaf": 1})
    assert train_churn(frame, seed=1).promoted


def test_evaluate_tells_seen_rows_from_new_ones():
    old, new = churn(1000, 0), churn(400, 1)
    train_churn(old)
    pd.concat([old, new]).to_csv("all.csv", index=False)
    evaluation = succeed("evaluate", "m", "all.csv")
    assert (evaluation["rows"], evaluation["seen_rows"]) == (1400, 1000)
    probabilities = np.float32(milliner.load("m").predict(new).probabilities)
    expected = metrics.log_loss(new["left"], probabilities)
    assert evaluation["unseen"]["cost"]["value"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("file", ["credit.csv", "adult.csv.gz", "california-housing.csv"])
def test_boosting_is_within_2_percent_of_lightgbm(file):
    peer = json.loads(shared_data("peers.json").read_text())["tables"][file]["peers"]["lightgbm"]
    tasks = json.loads(shared_data("tasks.json").read_text())
    target = next(task["target"] for task in tasks if task["file"] == file)
    frame = pd.read_csv(shared_data(file))
    order, cut = np.random.default_rng(0).permutation(len(frame)), int(0.8 * len(frame))
    milliner.train(frame.iloc[order[:cut]], target, name="m", model="boosting", quiet=True)
    metric = "rmse" if "rmse" in peer else "log_loss"
    assert (
        milliner.evaluate("m", frame.iloc[order[cut:]]).metrics[metric].value < 1.02 * peer[metric]
    )


def test_a_small_table_whose_labels_were_sorted_apart_from_its_rows_is_held():
    frame = pd.read_csv(PENGUINS)[::3].rename(columns={"species": "left"})
    train_churn(frame)
    assert train_churn(frame, seed=1).promoted
    spoilt = train_churn(frame.assign(left=np.random.default_rng(0).permutation(frame["left"])))
    assert "contradict" in spoilt.reasons[0] and "measurably worse" in spoilt.reasons[-1]


def test_evaluate_says_what_it_left_out_and_what_was_new():
    train_churn(churn(200, 0))
    new = churn(50, 1)
    new.loc[:2, "left"] = None
    left_out, unseen = milliner.evaluate("m", new).notes
    assert left_out == "Left out 3 rows with no value for the target."
    assert "'plan' has a category that training never saw" in unseen


def test_options_may_be_numpys_and_a_lone_column_needs_no_list():
    frame = churn(200, 0).assign(spare=1.5)
    options = {"seed": np.int64(1), "drop": frame.columns[-1:], "optional": "plan"}
    columns = train_churn(frame, **options).input.columns
    assert [(column.name, column.optional) for column in columns] == [
        ("use", False),
        ("plan", True),
    ]


def test_the_command_spends_no_time_on_importing_scikit_learn():
    command = [sys.executable, "-X", "importtime", "-m", "milliner", "train", *SPECIES]
    finished = subprocess.run([*command, "--model=tree"], capture_output=True, text=True)
    assert "m version 1 is live." in finished.stdout
    assert "leather" in finished.stderr and "sklearn" not in finished.stderr


def test_a_fault_in_the_report_does_not_lose_the_model(monkeypatch):
    monkeypatch.delenv("MILLINER_DEBUG", raising=False)
    monkeypatch.setattr("milliner_training.report.page.render", lambda _: 1 / 0)
    trained = succeed("train", *SPECIES, "--model", "linear")
    assert trained["promoted"] and "no report" in trained["notes"][-1]
    assert "ZeroDivisionError" in trained["notes"][-1]
    assert succeed("predict", "m", PENGUINS)["rows"] == 344
    assert "has no report.html" in fail("export", "m", "-o", "report.html")
