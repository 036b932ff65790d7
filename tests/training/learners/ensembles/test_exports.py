"""What a learner made, its JSON file and its ONNX file give the same answers."""

import numpy as np
import pytest

from milliner_models.engines.agreement import probes
from milliner_models.engines.engine import decide, native_engine, onnx_engine
from milliner_models.engines.onnx.export import to_onnx
from milliner_models.spec.schema import Classification, Regression
from milliner_models.steps.registry import read_description
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.core.metrics import predict_scores
from milliner_training.core.registry import make_learner
from tests.support.trees import described, random_rows

KINDS = {
    "tree": {},
    "forest": {"n_estimators": 6},
    "adaboost": {"n_estimators": 12, "max_depth": 3},
    "boosting": {"n_estimators": 8},
    "bagging": {"n_estimators": 4},
    "stacking": {"members": "tree,forest,n_estimators=4", "meta": "boosting,n_estimators=8"},
}


def agreed(kind, settings, X, y, levels, classes=0, rows=None):
    """The answers on `rows`, after checking those, the training rows, gaps and split thresholds."""
    task = "classification" if classes else "regression"
    examples = Examples(X, y.astype(np.int32 if classes else float), task, classes or 1, levels)
    predictor = make_learner(kind, settings).fit(examples, Context()).predictor
    output = (
        Classification("y", tuple(range(classes))) if classes else Regression("y", float(y.std()))
    )
    description = described(predictor, levels, output)
    rows = X if rows is None else rows
    every = np.concatenate([rows, probes(description, X)])

    trained = decide(predict_scores(predictor, every), output)
    from_json = native_engine(read_description(description.to_json()))(every)
    from_onnx = onnx_engine(to_onnx(description), description.input, output)(every)
    assert np.array_equal(from_json.prediction, trained.prediction)
    np.testing.assert_allclose(from_onnx.prediction, trained.prediction, rtol=1e-12, atol=1e-12)
    if classes:
        assert np.array_equal(from_json.probabilities, trained.probabilities)
        np.testing.assert_allclose(from_onnx.probabilities, trained.probabilities, atol=1e-7)
        assert from_onnx.probabilities.min() >= 0
        assert from_onnx.probabilities.max() <= 1
    return from_onnx.take(slice(len(rows)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(8))
def test_any_table(kind, seed):
    random = np.random.default_rng(seed)
    levels = tuple(random.choice([0, 0, 2, 9, 70, 3000], random.integers(1, 6)).tolist())
    X, classes = random_rows(random, levels, random.integers(10, 500)), (0, 2, 3, 26)[seed % 4]
    signal = np.sin(np.nan_to_num(X, nan=1.5)).sum(axis=1) + random.normal(size=len(X))
    y = (signal * 2).astype(int) % classes if classes else signal
    agreed(kind, KINDS[kind], X, y, levels, classes)


def test_a_threshold_and_its_neighbours_reach_the_leaves_that_they_trained():
    at = np.float32(0.1)
    X = np.float32([np.nextafter(at, np.float32(0)), at, np.nextafter(at, np.float32(1))])[:, None]
    assert agreed("tree", {}, X, np.arange(3), (0,), 3).prediction.tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", ["boosting", "forest"])
def test_two_classes_on_a_constant_feature(kind):
    X, y = np.ones((1000, 1), np.float32), np.arange(1000) >= 100
    answers = agreed(kind, {"n_estimators": 20}, X, y, (0,), 2)
    np.testing.assert_allclose(answers.probabilities[0], [0.1, 0.9], atol=0.01)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("gaps_are_high", [False, True])
def test_the_learned_direction_for_gaps(kind, gaps_are_high):
    X = random_rows(np.random.default_rng(0), (0,), 400, gaps=0.15)
    y = np.where(np.isnan(X[:, 0]), gaps_are_high, X[:, 0] > 0)
    answers = agreed(kind, KINDS[kind], X, y, (0,), 2, rows=np.float32([[np.nan], [-1], [1]]))
    assert answers.prediction.tolist() == [gaps_are_high, 0, 1]


@pytest.mark.parametrize("classes", [2, 3])
def test_adaboost_on_noise(classes):
    random, levels = np.random.default_rng(0), (0, 0, 6)
    X, y = random_rows(random, levels, 300), random.integers(classes, size=300)
    assert len(set(agreed("adaboost", {}, X, y, levels, classes).prediction)) == classes


def test_five_hundred_trees_with_targets_near_a_million():
    random = np.random.default_rng(0)
    X = random_rows(random, (0, 0), 300, gaps=0)
    y = 1e6 + X[:, 0].astype(float) + random.normal(size=300) / 10
    answers = agreed("boosting", {"n_estimators": 500, "max_depth": 3}, X, y, (0, 0))
    assert np.abs(answers.prediction - y).mean() < 0.1
