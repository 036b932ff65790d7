"""What `--budget` does to the stored model, and what is said of it. benchmarks/ times it."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import milliner
from milliner_models.runtimes.described import load_description
from milliner_models.steps.trees import Trees
from milliner_models.store import Store
from milliner_training.learners.pilot import Pilot
from milliner_training.pipeline import budget, holdout_fit
from tests.support.commands import run
from tests.support.pictures import write_stripes

# Far more rounds than any machine gets through in a moment.
ENDLESS = ["--model=boosting", "--set", "n_estimators=100000", "learning_rate=0.0001"]


@pytest.fixture(autouse=True)
def table(in_an_empty_folder, monkeypatch):
    monkeypatch.setattr(budget, "LEAST_FIT_SECONDS", 0.05)
    random = np.random.default_rng(0)
    x = random.normal(size=900)
    frame = pl.DataFrame({"x": x, "y": 3 * x + random.normal(size=900)})
    frame.write_csv("table.csv")
    return frame


def train(*flags):
    finished = run("train", "table.csv", "--target=y", "--name=m", "--json", *flags)
    return json.loads(finished.out), finished.err


def stored_trees():
    steps = load_description(Store(), Store().manifest("m", 1)).predictor.walk()
    return sum(len(step.roots) for step in steps if isinstance(step, Trees))


def test_a_fit_that_is_cut_short_says_so_and_its_figures_are_the_stored_models(table):
    result, said = train(*ENDLESS, "--budget=0.01")
    assert result["cut_short"]
    assert "The budget of 0.01 s cut the fit short: it had not finished learning" in said
    assert stored_trees() == result["details"]["rounds"] < 100_000
    study = result["study"]
    assert (study["J_cv"], study["learning_curve"]) == (None, None)
    whole = 0.8 * study["J_train"] + 0.2 * study["J_test"]
    assert milliner.evaluate("m", table, version=1).cost.value == pytest.approx(whole)


def test_a_budget_that_is_not_needed_changes_nothing():
    (result, said), _ = train("--model=boosting", "--budget=3600"), train("--model=boosting")
    assert not result["cut_short"] and "budget of" not in said
    first, second = (Store().read(Store().manifest("m", n), "model.json") for n in (1, 2))
    assert first == second


def test_a_sample_is_named_and_its_model_is_stored(monkeypatch):
    monkeypatch.setattr(holdout_fit, "run_pilot", lambda *_: Pilot(0.0, 100))
    result, said = train("--model=tree", "--budget=3600")
    steps = load_description(Store(), Store().manifest("m", 1)).predictor.walk()
    rows = int(next(step for step in steps if isinstance(step, Trees)).counts[0])
    assert result["cut_short"] and rows < 130
    assert f"it learned from a sample of {rows} of 900 rows" in said


def test_a_folder_that_there_is_no_time_to_read_is_sampled():
    folder = write_stripes(Path("stripes"), each=30, side=8)
    trained = milliner.train(folder, name="m", model="linear", budget=1e-6, quiet=True)
    assert (trained.rows, trained.cut_short) == (20, True)
    assert "of 60 files" in trained.notes[-1]


def test_pictures_that_are_slow_to_score_are_tested_on_fewer(monkeypatch):
    monkeypatch.setattr(holdout_fit, "_FEWEST_TEST_ROWS", 4)
    monkeypatch.setattr(holdout_fit, "run_pilot", lambda *_: Pilot(seconds_a_prediction=200))
    folder = write_stripes(Path("stripes"), each=20, side=8)
    trained = milliner.train(folder, name="m", model="linear", budget=3600, quiet=True)
    assert (trained.rows, trained.test.rows, trained.cut_short) == (40, 4, False)


def test_a_forest_of_too_few_trees_rules_no_class_out(table):
    table.with_columns(y=pl.col("y") > 0).write_csv("table.csv")
    train("--model=forest", "--set=n_estimators=100000", "--budget=0.01")
    assert np.min(milliner.load("m", 1).predict(table).probabilities) > 0


def test_a_dated_table_is_stored_with_as_many_rounds_as_were_scored(table):
    table.with_columns(day=np.arange(900)).write_csv("table.csv")
    result, _ = train(*ENDLESS, "--time=day", "--budget=0.01")
    assert result["cut_short"] and stored_trees() == result["details"]["rounds"]
