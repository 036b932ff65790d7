"""The printed score against the one delivered, on new subjects and on later rows."""

import numpy as np
import polars as pl
import pytest

import milliner
from tests.support.commands import fail, run
from tests.support.needs import PENGUINS

START = np.datetime64("2023-03-10")


def train(frame, model="boosting", **options):
    return milliner.train(frame, "y", name="m", model=model, quiet=True, **options)


def said(trained):
    return " ".join(trained.notes)


def assert_holds(trained, later):
    delivered = milliner.evaluate("m", later, version=trained.version)
    assert delivered.cost.value <= 1.3 * trained.test.cost.high
    return delivered


def subjects(first, count):
    random = np.random.default_rng(first)
    x = random.normal(size=(count, 3))
    frame = pl.DataFrame(x, ["a", "b", "c"]).with_columns(
        y=x[:, 0] + random.logistic(size=count) > 1
    )
    return frame.with_columns(member_id=pl.format("M{}", pl.int_range(first, first + count)))


def monthly(frame, months=5):
    return pl.concat([frame.with_columns(pl.col("c") + month / 100) for month in range(months)])


def dated(level, days, rows=2500):
    """The rows of `days` days, and those of the 80 that follow."""
    random = np.random.default_rng(0)
    day, x = np.sort(random.integers(days + 80, size=rows)), random.normal(size=rows)
    y = level(day) + 5 * x + random.normal(0, 3, rows)
    frame = pl.DataFrame({"date": START + day, "x": x, "y": y})
    return frame.filter(day < days), frame.filter(day >= days)


def seasons(day):
    return 60 + 30 * np.cos((day - 20) / 365.25 * 2 * np.pi)


@pytest.mark.parametrize("model", ["boosting", "auto"])
def test_the_score_holds_on_new_subjects(model):
    trained = train(monthly(subjects(0, 300)), model, budget=3 if model == "auto" else None)
    assert "Grouped by 'member_id'" in said(trained)
    assert_holds(trained, subjects(1000, 1000))


def test_group_none_undoes_that():
    trained = train(monthly(subjects(0, 300)), group="none")
    assert milliner.evaluate("m", subjects(1000, 1000)).cost.value > 2 * trained.test.cost.high


def test_an_identifier_that_live_takes_is_no_longer_learned():
    frame = monthly(subjects(0, 300))
    train(frame, group="none", time="none")
    trained = train(frame, group="member_id", model="linear", promote=False)
    row = {"a": 0, "b": 0, "c": 0}
    answers = milliner.load("m", trained.version).predict(
        [row | {"member_id": f"M{number}"} for number in range(20)]
    )
    assert np.ptp(answers.probabilities, axis=0).max() == 0


def test_the_score_holds_when_the_rare_class_was_copied():
    once = subjects(0, 1000).drop("member_id")
    trained = train(pl.concat([once, *[once.filter("y")] * 4]), "forest")
    assert trained.test.rows == pytest.approx(200, abs=25)
    delivered = assert_holds(trained, subjects(1000, 2000))
    assert delivered.metrics["accuracy"].value > trained.test.metrics["accuracy"].low


@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_a_category_within_the_groups_is_encoded_without_its_own_group(model):
    def frame(first):
        once = subjects(first, 400).with_columns(device=pl.format("d{}", "member_id"))
        return monthly(once)

    trained = train(frame(0), model, group="member_id")
    assert trained.test.cost.value < 0.7
    assert_holds(trained, frame(1000))


@pytest.mark.parametrize(
    ("level", "days", "model", "most_rmse"),
    [
        (seasons, 335, "boosting", 5),
        (seasons, 335, "auto", 5),
        (lambda day: seasons(day) + day / 20, 450, "linear", 5),
        (lambda day: 50 + 30 * (day > 200), 340, "forest", 5),
        (lambda day: day / 8, 320, "mlp", 10),
    ],
)
def test_the_model_suits_the_next_months_and_its_score_holds(level, days, model, most_rmse):
    history, later = dated(level, days)
    trained = train(history, model, budget=3 if model == "auto" else None)
    assert "Split by time ('date')" in said(trained)
    assert assert_holds(trained, later).metrics["rmse"].value < most_rmse


def test_a_date_in_parts_is_followed_as_a_date_is():
    date = pl.col("date").dt
    history, later = (
        frame.with_columns(year=date.year(), month=date.month(), day=date.day()).drop("date")
        for frame in dated(seasons, 335)
    )
    assert assert_holds(train(history), later).metrics["rmse"].value < 5


def test_a_column_that_moves_with_the_date_does_not_stand_in_for_it():
    history, later = (
        frame.with_columns(
            serial=pl.col("date").dt.epoch("d"), sent=pl.col("date") + pl.duration(days=2)
        )
        for frame in dated(seasons, 335)
    )
    assert assert_holds(train(history), later).metrics["rmse"].value < 5


def test_classes_follow_the_seasons_too():
    history, later = (frame.with_columns(pl.col("y") > 70) for frame in dated(seasons, 335))
    assert assert_holds(train(history), later).metrics["accuracy"].value > 0.9


def test_dates_that_change_nothing_leave_the_split_at_random():
    history, _ = dated(np.zeros_like, 335)
    assert "later rows proved no harder" in said(train(history))


def test_time_none_undoes_the_split_by_time():
    history, _ = dated(seasons, 335)
    assert "by time" not in said(train(history, time="none"))


def test_dates_that_follow_the_class_are_not_split_by():
    history, _ = dated(lambda day: 100 * (day > 280), 335)
    assert "of different classes" in said(train(history.with_columns(pl.col("y") > 50)))


@pytest.mark.parametrize("model", ["linear", "boosting", "mlp"])
def test_a_target_that_was_never_negative_is_never_predicted_so(model):
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 2))
    trained = train(
        pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": random.poisson(np.exp(x[:, 0] - 1))}), model
    )
    assert trained.task == "regression"
    rows = pl.DataFrame(random.normal(0, 3, (500, 2)), ["a", "b"])
    for engine in ("native", "onnx"):
        assert min(milliner.load("m", engine=engine).predict(rows).predictions) >= 0


def test_evaluate_sets_its_score_beside_the_one_at_training_and_a_guess():
    trained = train(subjects(0, 500), metric="f1")
    later = subjects(1000, 400)
    evaluation = milliner.evaluate("m", later)
    assert evaluation.at_training == trained.test
    assert evaluation.guess.metrics["accuracy"].value == pytest.approx(1 - later["y"].mean())
    assert "f1" in evaluation.metrics
    later.write_csv("later.csv")
    printed = run("evaluate", "m", "later.csv").out
    assert str(trained.test) in printed
    assert str(evaluation.guess) in printed


@pytest.mark.parametrize(
    ("target", "metric"), [("species", "auc"), ("species", "mae"), ("bill_length_mm", "f1")]
)
def test_a_metric_must_suit_the_task(target, metric):
    assert "does not suit" in fail(
        "train", PENGUINS, "--name", "m", "--target", target, "--metric", metric
    )
