import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliner_models.errors import DamagedModel
from milliner_models.steps.median import WeightedMedian
from milliner_training.core.learner import Context
from milliner_training.learners.ensembles.adaboost import AdaBoost
from tests.support.growing import MUSHROOMS, fit, noisy, predict, trees_of
from tests.support.made_up import examples_of


def test_the_first_stump_on_the_mushrooms():
    stage, weights = next(AdaBoost().stages(MUSHROOMS, Context()))
    assert stage.trees.feature[0] == 2
    assert stage.error == pytest.approx(0.2)
    assert round(stage.alpha, 6) == 0.693147
    np.testing.assert_allclose(weights, np.where(MUSHROOMS.X[:, 2] == MUSHROOMS.y, 0.0625, 0.25))


@pytest.mark.parametrize("classes", [2, 4])
def test_weighted_boosting_gives_scikit_learns_tree_weights_and_answers(classes):
    from sklearn.ensemble import AdaBoostClassifier

    examples = noisy(0, 400, classes, (0, 0, 0), gaps=0)
    peer = AdaBoostClassifier(n_estimators=12, learning_rate=0.7).fit(examples.X, examples.y)
    learner = AdaBoost(n_estimators=12, learning_rate=0.7)
    alphas = [stage.alpha for stage, _ in learner.stages(examples, Context())]
    np.testing.assert_allclose(alphas, peer.estimator_weights_ / 2, rtol=1e-6)
    found = predict(learner.fit(examples, Context()), examples.X).argmax(axis=1)
    np.testing.assert_array_equal(found, peer.predict(examples.X))


def test_resampling_follows_the_weights_and_the_seed():
    examples = noisy(0, 2000, 2)
    stump, weighted, first, second = (
        predict(fit("adaboost", examples, Context(seed=seed), **settings), examples.X)
        for seed, settings in enumerate([{"n_estimators": 1}, {}, *[{"resample": True}] * 2])
    )
    assert not np.allclose(first, second)
    accuracy = [(found.argmax(axis=1) == examples.y).mean() for found in (stump, weighted, first)]
    assert accuracy[2] > accuracy[0] + 0.05
    assert accuracy[2] == pytest.approx(accuracy[1], abs=0.02)


@pytest.mark.parametrize(
    ("loss", "shape"),
    [("linear", lambda x: x), ("square", np.square), ("exponential", lambda x: 1 - np.exp(-x))],
)
def test_regression_follows_adaboost_r2(loss, shape):
    examples, weights = noisy(0, 200, 0), np.full(200, 1 / 200)
    for stage, found in AdaBoost(n_estimators=4, loss=loss).stages(examples, Context()):
        misses = abs(stage.trees.compile(1)(examples.X)[:, 0] - examples.y)
        losses = shape(misses / misses.max())
        beta = weights @ losses / (1 - weights @ losses)
        weights = weights * beta ** (1 - losses)
        weights /= weights.sum()
        assert stage.alpha == pytest.approx(np.log(1 / beta) / 2)
        np.testing.assert_allclose(found, weights)


def test_it_stops_at_a_perfect_tree_or_a_useless_one():
    perfect = fit("adaboost", examples_of([[0], [1]], [0, 1]))
    useless = fit("adaboost", examples_of([[0], [0]], [0, 1]))
    assert len(trees_of(perfect).roots) == len(trees_of(useless).roots) == 1
    np.testing.assert_allclose(predict(perfect, [[0], [1]]), np.eye(2), atol=1e-6)
    np.testing.assert_allclose(predict(useless, [[0]]), 0.5, atol=1e-5)


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 9)), min_size=1, max_size=9))
def test_the_weighted_median_is_the_median_of_the_repeated_values(pairs):
    values, weights = np.array(pairs, np.int32).T
    repeated = np.sort(np.repeat(values, weights))
    found = WeightedMedian(weights).compile(1)(values[None].astype(float))
    assert found.tolist() == [[repeated[(len(repeated) - 1) // 2]]]


@pytest.mark.parametrize("weights", [np.int32([1]), np.int32([1, 0]), np.float32([1, 1])])
def test_a_damaged_median_is_refused(weights):
    with pytest.raises(DamagedModel):
        WeightedMedian(weights).check((2,))
