import numpy as np
import pytest

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.steps.dense import Dense
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.model_size import megabytes
from milliner_training.core.registry import make_learner
from milliner_training.learners.features.residuals import OnResiduals
from milliner_training.learners.search import proposals, validation_folds
from milliner_training.learners.search.auto import Auto
from milliner_training.learners.search.averaging import averaged
from milliner_training.learners.search.blend import Blend, Member
from tests.support.made_up import columns_of, examples_of, train

# Never reached, so that a slow machine changes nothing.
LONG = 3600


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(proposals, "_MOST_CANDIDATES", 2)
    monkeypatch.setattr("milliner_training.learners.search.validation_folds._FOLDS", 3)
    monkeypatch.setattr("milliner_training.learners.search.leaderboard._MOST_MEMBERS", 3)
    monkeypatch.setattr("milliner_training.learners.search.auto._LONGEST_STUDY", 0.2)


def smooth_and_stepped(rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5))
    return examples_of(X, X.sum(axis=1) + 2 * (X[:, 0] > 0.5) + 0.3 * random.normal(size=rows))


def test_the_search_beats_default_boosting():
    examples, fresh = smooth_and_stepped(400), smooth_and_stepped(2000, seed=1)
    searched = Auto(budget=LONG).fit(examples, Context())
    final, plain = (
        each.fit(examples, Context()) for each in (searched.refit_learner, make_learner("boosting"))
    )
    costs = [cost(predict_scores(each.predictor, fresh.X), fresh) for each in (final, plain)]
    assert costs[0] < 0.7 * costs[1]
    tried = {entry["model"].split(",")[0] for entry in searched.details["leaderboard"]}
    assert tried >= {"boosting", "mlp", "linear", "forest"}
    assert sorted(searched.out_of_fold.rows) == list(range(400))


def test_the_size_limit_is_kept_or_named():
    examples = smooth_and_stepped(100)
    searched = Auto(budget=LONG, max_megabytes=0.05).fit(examples, Context())
    assert megabytes(searched.refit_learner.fit(examples, Context()).predictor) < 0.05
    with pytest.raises(InvalidInput, match="max_milliseconds=1e-06"):
        Auto(budget=LONG, max_milliseconds=1e-6).fit(examples, Context())


def test_a_deadline_that_has_passed_still_gives_a_model():
    examples, late = smooth_and_stepped(300), Context(deadline=clock.now() - 1)
    searched = Auto().fit(examples, late)
    assert len(searched.details["leaderboard"]) == 1
    assert cost(predict_scores(searched.predictor, examples.X), examples) < examples.y.var() / 2


def two_candidates(examples):
    """The first has two copies. Each stand-in has learned from only a few rows."""
    linear, tree = make_learner("linear"), make_learner("tree", {"max_depth": 3})
    first, second = (
        Member(each, weight, 1.0, each.fit(examples.take(slice(10)), Context()).predictor)
        for each, weight in ((linear, 0.75), (tree, 0.25))
    )
    return first, second, first


def test_copies_divide_their_candidates_weight():
    examples = smooth_and_stepped(50)
    fitted = Blend(members=two_candidates(examples)).fit(examples, Context())
    assert (fitted.predictor.weights, fitted.is_cut_short) == ([0.375, 0.375, 0.25], False)


@pytest.mark.parametrize("limit", ["max_milliseconds", "max_megabytes"])
def test_a_refit_that_turns_out_over_a_limit_sheds_copies(limit):
    examples = smooth_and_stepped(50)
    fitted = Blend(members=two_candidates(examples), **{limit: 1e-9}).fit(examples, Context())
    assert (fitted.predictor.weights, fitted.is_cut_short) == ([0.75, 0.25], False)


def test_a_member_that_has_outgrown_the_limit_stays_as_it_was():
    examples, tree = smooth_and_stepped(200), make_learner("tree", {"min_samples_leaf": 1})
    small = tree.fit(examples.take(slice(100)), Context()).predictor
    blend = Blend(members=(Member(tree, 1, 1.0, small),), max_megabytes=megabytes(small))
    assert blend.fit(examples, Context()).predictor is small


def test_a_blend_without_time_is_still_the_one_that_was_scored():
    examples = smooth_and_stepped(50)
    members = two_candidates(examples)
    fitted = Blend(members=members).fit(examples, Context(deadline=clock.now()))
    scored = sum(each.weight * predict_scores(each.stand_in, examples.X) for each in members[:2])
    np.testing.assert_allclose(predict_scores(fitted.predictor, examples.X), scored, atol=1e-6)
    assert fitted.is_cut_short


def test_a_search_on_a_sample_ends_by_learning_from_every_row(monkeypatch):
    monkeypatch.setattr(validation_folds, "_MOST_WORK", 0)
    monkeypatch.setattr(validation_folds, "_FEWEST_ROWS", 100)
    examples, fresh = smooth_and_stepped(1500), smooth_and_stepped(1000, seed=1)
    searched = Auto(budget=LONG).fit(examples, Context(threads=2))
    assert (searched.is_cut_short, searched.sample_size) == (False, None)
    # The noise alone costs 0.045, and the best model of 100 rows over 0.15.
    assert cost(predict_scores(searched.predictor, fresh.X), fresh) < 0.1


def test_with_hundreds_of_classes_a_network_comes_first():
    random, y = np.random.default_rng(0), np.arange(600) % 150
    examples = examples_of(random.normal(size=(150, 8))[y] + 0.1 * random.normal(size=(600, 8)), y)
    searched = Auto().fit(examples, Context(deadline=clock.now() - 1))
    assert [row["model"] for row in searched.details["leaderboard"]] == ["mlp"]


def test_shuffled_labels_score_as_chance(tmp_path):
    random = np.random.default_rng(0)
    columns = columns_of(random.normal(size=(1000, 4))) | {
        "shop": [f"s{number}" for number in random.integers(200, size=1000)],
        "y": random.permutation(1000) % 2 == 0,
    }
    result, page = train(tmp_path, columns, f"--budget={LONG}")
    accuracy, study = result["test"]["metrics"]["accuracy"], result["study"]
    assert accuracy["low"] < 0.5 < accuracy["high"]
    assert study["J_test"] == pytest.approx(np.log(2), abs=0.03)
    assert study["J_cv"] == pytest.approx(np.log(2), abs=0.03)
    assert not study["beats_guessing"]
    assert "not measurably better than a guess" in page


def test_several_labels_with_a_date_and_a_split_by_time(tmp_path):
    random = np.random.default_rng(0)
    days, x = np.datetime64("2024-01-01") + np.arange(300), random.normal(size=300)
    columns = {"day": days, "x": x, "y": np.is_busday(days), "z": x > 0}
    result, _ = train(tmp_path, columns, "--target=z", "--time=day", f"--budget={LONG}")
    assert result["task"] == "multilabel"
    assert result["test"]["metrics"]["label_accuracy"]["value"] > 0.95


def test_no_member_runs_away_on_an_unusual_row():
    slopes = [Dense(np.float32([[slope]]), np.zeros(1, np.float32)) for slope in (1, 1.25, 50)]
    blend = averaged(list(zip(slopes, (0.25, 0.5, 0.25), strict=True)), reach=2)
    # Within reach it is the plain mean. Beyond, the third counts as the median of 5, plus 2.
    assert predict_scores(blend, np.float32([[1 / 32], [4]]))[:, 0].tolist() == [13.375 / 32, 5.25]


def test_trees_on_residuals_follow_a_slope_and_a_step():
    examples, fresh = smooth_and_stepped(400), smooth_and_stepped(2000, seed=1)
    boosting = make_learner("boosting", {"max_depth": 3})
    plain, joined = (
        cost(predict_scores(each.fit(examples, Context()).predictor, fresh.X), fresh)
        for each in (boosting, OnResiduals(learner=boosting))
    )
    assert joined < plain / 2


def test_input_gates_help_where_most_columns_are_noise():
    X = np.random.default_rng(0).normal(size=(3000, 40))
    table = examples_of(X, np.sin(2 * X[:, 0]) * X[:, 1])
    examples, fresh = table.take(slice(1000)), table.take(slice(1000, None))
    plain, gated = (
        make_learner("mlp", {"bins": 0} | more).fit(examples, Context()).predictor
        for more in ({}, {"input_gates": True, "input_noise": 0.05})
    )
    costs = [cost(predict_scores(each, fresh.X), fresh) for each in (gated, plain)]
    assert costs[0] < 0.7 * costs[1]
