import numpy as np
import pytest

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.registry import make_learner
from milliner_training.learners.search import proposals
from milliner_training.learners.search.auto import Auto
from milliner_training.learners.search.blend import Blend, Member
from milliner_training.learners.search.ensemble_selection import choose_weights
from milliner_training.learners.search.trials import megabytes
from tests.support.made_up import columns_of, examples_of, train

# Never reached, so that a slow machine changes nothing.
LONG = 3600


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(proposals, "_MOST_CANDIDATES", 2)
    monkeypatch.setattr("milliner_training.learners.search.auto._FOLDS", 3)
    monkeypatch.setattr("milliner_training.learners.search.leaderboard._MOST_MEMBERS", 3)
    monkeypatch.setattr("milliner_training.learners.search.auto._LONGEST_STUDY", 0.2)


def smooth_and_stepped(rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5))
    return examples_of(X, X.sum(axis=1) + 2 * (X[:, 0] > 0.5) + 0.3 * random.normal(size=rows))


def test_blending_joins_opposite_errors_and_leaves_out_a_poor_candidate():
    error = np.random.default_rng(0).normal(size=200)
    weights, blended = choose_weights([error, -error, 5 + error], True, lambda _: True)
    assert weights == {0: 0.5, 1: 0.5}
    assert blended == pytest.approx(0)
    assert choose_weights([error, -2 * error], True, lambda chosen: len(chosen) < 2)[0] == {0: 1}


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
    final = searched.refit_learner.fit(examples, late)
    assert cost(predict_scores(final.predictor, examples.X), examples) < examples.y.var() / 2


def test_a_late_refit_leaves_out_members_that_it_cannot_finish():
    blend = Blend(members=(Member(make_learner("linear"), 1, 1.0),) * 3)
    examples = smooth_and_stepped(50)
    assert blend.fit(examples, Context()).details == {"members": 3}
    assert blend.fit(examples, Context(deadline=clock.now())).details == {"members": 1}


@pytest.mark.parametrize("limit", ["max_milliseconds", "max_megabytes"])
def test_a_refit_that_turns_out_over_a_limit_sheds_members(limit):
    blend = Blend(members=(Member(make_learner("linear"), 1, 1.0),) * 3, **{limit: 1e-9})
    assert blend.fit(smooth_and_stepped(50), Context()).details == {"members": 1}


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
