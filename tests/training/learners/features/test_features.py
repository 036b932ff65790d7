from dataclasses import replace

import numpy as np
import pytest

from milliner_models.errors import TooLarge
from milliner_models.spec.schema import Column, TableInput
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.registry import make_learner
from milliner_training.learners.features import Featured
from milliner_training.learners.features.base import BaseFeatures, dates_of
from milliner_training.learners.features.blocks import Pair
from milliner_training.learners.features.crosses import Axis, encoded
from milliner_training.learners.features.log_target import LogTarget
from milliner_training.learners.search.feature_search import search_features
from tests.support.made_up import examples_of


def held_out_cost(learner, examples):
    half = len(examples) // 2
    fitted, held = (
        learner.fit(examples.take(slice(half)), Context()),
        examples.take(slice(half, None)),
    )
    return cost(predict_scores(fitted.predictor, held.X), held), fitted


def test_polynomial_features_let_a_linear_model_fit_a_cubic():
    X = np.random.default_rng(0).uniform(1000, 1010, (400, 2))
    examples = examples_of(X, (X[:, 0] - 1005) ** 2 * (X[:, 1] - 1003))
    square, cubic = (
        held_out_cost(Featured(learner=make_learner("linear"), degree=degree), examples)[0]
        for degree in (2, 3)
    )
    assert cubic < 1e-3 < 10 < square


def test_too_many_polynomial_features_are_refused():
    examples = examples_of(np.zeros((10, 50)), np.zeros(10))
    with pytest.raises(TooLarge, match="--degree 4 makes 316,200 features"):
        Featured(learner=make_learner("linear"), degree=4).fit(examples, Context())


def test_selection_keeps_the_columns_that_matter_and_credits_them():
    X = np.random.default_rng(0).normal(size=(600, 12))
    learner = Featured(learner=make_learner("boosting"), select=2)
    _, fitted = held_out_cost(learner, examples_of(X, X[:, 3] + X[:, 8] ** 2))
    assert np.flatnonzero(fitted.importances).tolist() == [3, 8]
    assert fitted.refit_learner.select == 2


def test_a_weekly_pattern_carries_over_to_later_dates():
    days = np.arange(600)
    table = TableInput((Column("day", "date", offset=19_000.0),))
    weekend = ((days + 19_000 + 3) % 7 >= 5).astype(float)
    learner = Featured(learner=make_learner("boosting"), base=BaseFeatures(dates=dates_of(table)))
    loss, fitted = held_out_cost(learner, examples_of(days[:, None], weekend))
    assert loss < 1e-3
    assert fitted.importances.tolist() == pytest.approx([1])


@pytest.mark.parametrize("apart", [None, "groups", "times"])
def test_an_encoding_never_shows_a_row_its_own_target(apart):
    random = np.random.default_rng(0)
    # Alone in its category, or sharing it and its target only with its own group or moment.
    codes = np.arange(4000) // (4 if apart else 1)
    examples = examples_of(codes[:, None], random.normal(size=4000)[codes], (4000,))
    examples = replace(examples, **{apart: codes} if apart else {})
    block = encoded(examples, [(Axis(0, 0.0, 1.0, 4000),)], seed=0)
    assert not block.out_of_fold.any()
    assert np.corrcoef(predict_scores(block.step, examples.X)[:, 1], examples.y)[0, 1] > 0.99


def test_a_log_target_keeps_the_mean():
    random = np.random.default_rng(0)
    X = random.uniform(0, 3, (4000, 1))
    examples = examples_of(X, np.exp(X[:, 0] + random.normal(size=4000) * 0.8))
    fitted = LogTarget(learner=make_learner("linear"), shift=0.01).fit(examples, Context())
    assert predict_scores(fitted.predictor, examples.X).mean() == pytest.approx(
        examples.y.mean(), 0.1
    )


def discovered(examples):
    return search_features(
        examples, (np.arange(len(examples)), None), BaseFeatures(), seed=0, seconds=600
    )


def test_discovery_finds_a_ratio_and_a_cross():
    random = np.random.default_rng(0)
    numbers, codes = random.lognormal(size=(6000, 3)), random.integers(15, size=(6000, 3))
    cross = random.normal(size=(15, 15))[codes[:, 0], codes[:, 2]]
    y = np.cos(3 * np.log(numbers[:, 0] / numbers[:, 1])) + cross
    derived = discovered(examples_of(np.hstack([numbers, codes]), y, (0, 0, 0, 15, 15, 15)))
    assert derived.pairs[0] in (Pair("ratio", 0, 1), Pair("ratio", 1, 0))
    assert [axis.column for axis in derived.crosses[0]] == [3, 5]


@pytest.mark.parametrize("seed", range(3))
def test_discovery_finds_nothing_in_noise(seed):
    random = np.random.default_rng(seed)
    X = np.hstack([random.normal(size=(2000, 5)), random.integers(10, size=(2000, 5))])
    examples = examples_of(X, random.random(2000) < 0.2, (0,) * 5 + (10,) * 5)
    assert discovered(examples) == ((), (), ())
