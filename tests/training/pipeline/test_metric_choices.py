"""`--metric`."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import f1_score

import milliner
from milliner_training.learners.search import proposals, validation_folds


def frauds(rows, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    is_fraud = random.random(rows) < 1 / (1 + np.exp(3 - 1.2 * x))
    return pl.DataFrame({"x": x, "y": np.where(is_fraud, "fraud", "genuine")})


def train(**options):
    return milliner.train(frauds(2000, 0), "y", name="m", quiet=True, **options)


@pytest.mark.parametrize("options", [{"model": "linear"}, {"model": "tree", "budget": 3600}])
def test_the_threshold_is_chosen_stored_and_said(options):
    fresh = frauds(5000, 1)
    trained = train(metric="f1", test=fresh, **options)
    model = milliner.load("m")
    assert trained.output.classes[trained.output.positive] == "fraud"
    assert f"says fraud from a probability of {trained.output.threshold:g}," in trained.notes[-1]
    delivered = f1_score(fresh["y"], model.predict(fresh).predictions, pos_label="fraud")
    assert trained.test.metrics["f1"].value == pytest.approx(delivered)
    # At a half, it would be about 0.1.
    assert delivered > 0.25


def test_the_users_own_threshold_stands():
    assert train(model="linear", metric="f1", threshold=0.4).output.threshold == 0.4


@pytest.mark.parametrize("model", ["boosting", "auto"])
def test_mae_gets_a_model_of_the_median(model, monkeypatch):
    monkeypatch.setattr(proposals, "_MOST_CANDIDATES", 0)
    monkeypatch.setattr(validation_folds, "_WORK_FOR_A_FOLD", 0)
    random = np.random.default_rng(0)
    x = random.integers(2, size=600)
    # The medians are 0 and 5, and the means 4 more.
    y = 5 * x + 0.1 * random.normal(size=600) + 40 * (random.random(600) < 0.1)
    table = pl.DataFrame({"x": x, "y": y})
    trained = milliner.train(table, "y", name="m", model=model, metric="mae", quiet=True)
    answers = milliner.load("m").predict([{"x": 0}, {"x": 1}]).predictions
    np.testing.assert_allclose(answers, [0, 5], atol=0.7)
    errors = [row["mae"] for row in trained.details.get("leaderboard", [])]
    assert errors == sorted(errors)
