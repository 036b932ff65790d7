"""A table with text, through the splits, the report, the retrain check and the estimators."""

import html
import pickle
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import milliner
from milliner_models.errors import InvalidInput
from milliner_models.store import Store
from tests.support.retraining import retrain
from tests.support.reviews import noise, reviews

QUICK = {"model": "linear", "target": "mood"}


def table(rows=400, seed=0):
    return reviews(rows, seed).select("review", "price", "mood")


def test_the_report_ranks_a_text_and_shows_its_mistakes_as_text(tmp_path):
    data = table().with_columns(pl.col("review") + " <b>&")
    result = milliner.train(data, name="m", store=tmp_path, **QUICK)
    assert result.study["importances"][0]["column"] == "review"
    assert not result.study["giveaways"]
    page = (tmp_path / "m" / "1" / "report.html").read_text()
    assert any(html.escape(review) in page for review in data["review"])
    assert "<b>&" not in page


def test_a_text_that_only_one_outcome_has_is_a_likely_leak(tmp_path):
    data = table().with_columns(complaint=pl.Series(noise(400, 5)))
    data = data.with_columns(pl.when(pl.col("mood") == "bad").then("complaint").alias("complaint"))
    (leak,) = milliner.train(data, name="m", store=tmp_path, **QUICK).study["giveaways"]
    assert (leak["column"], leak["by_presence"]) == ("complaint", True)


def test_callers_need_not_send_a_text_that_is_not_read(tmp_path):
    milliner.train(
        table().with_columns(note=pl.Series(noise(400, 5))), name="m", store=tmp_path, **QUICK
    )
    model = milliner.load("m", store=tmp_path)
    answer = model.predict([{"review": "good", "price": 0}])
    assert (answer.predictions, answer.warnings) == (["good"], [])
    with pytest.raises(InvalidInput, match="'review'"):
        model.predict([{"price": 0}])


def test_a_retrain_is_judged_on_the_texts(tmp_path):
    store = Store(tmp_path)
    assert retrain(table(), store, **QUICK).promoted
    swapped = table(seed=1).with_columns(pl.col("mood").replace({"good": "bad", "bad": "good"}))
    misaligned = table(seed=2).with_columns(pl.col("review").shuffle(0))
    emptied = table(seed=3).with_columns(review=pl.lit(""))
    for spoiled in (swapped, misaligned, emptied):
        assert not retrain(spoiled, store).promoted
    # Longer texts are not a column in another unit.
    longer = table(seed=4).with_columns(pl.col("review") + " and then it came" * 12)
    assert retrain(pl.concat([table(), longer]), store).promoted


def test_words_that_change_their_meaning_make_the_splits_look_forward(tmp_path):
    random, rows = np.random.default_rng(0), 900
    mood, month = random.integers(2, size=rows), np.arange(rows) // 75
    words = random.choice(list("abcdefghijklmnopqrstuvwxyz"), (12, 2, 7))
    texts = [
        f"{a} {''.join(words[m, y])}" for a, m, y in zip(noise(rows), month, mood, strict=True)
    ]
    days = [date(2024, 1, 1) + timedelta(days=row * 2 // 5) for row in range(rows)]
    result = retrain(
        pl.DataFrame({"on": days, "review": texts, "mood": mood}), Store(tmp_path), **QUICK
    )
    assert any(note.startswith("Split by time") for note in result.notes)


@pytest.mark.parametrize("kind", ["GradientBoosting", "RandomForest", "Stacking", "MLP"])
def test_estimators_learn_from_text(kind, tmp_path):
    learn, later = table(), table(seed=1)
    model = getattr(milliner, f"{kind}Classifier")(random_state=0)
    model.fit(learn.drop("mood"), learn["mood"])
    rows = later.drop("mood")
    assert model.score(rows, later["mood"]) > 0.85
    assert (pickle.loads(pickle.dumps(model)).predict(rows) == model.predict(rows)).all()
    model.publish("m", tmp_path)
    served = milliner.load("m", store=tmp_path).predict(rows)
    assert served.predictions == model.predict(rows).tolist()
