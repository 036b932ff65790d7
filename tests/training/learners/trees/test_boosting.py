import json

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax

from benchmarks.tree_fit.tables import real
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost
from tests.support.growing import every_split, fit, newton_gain, noisy, predict, trees_of, visit
from tests.support.made_up import examples_of
from tests.support.needs import shared_data


def probabilities(scores):
    return expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)


def derivatives(examples, scores):
    if examples.task == "regression":
        return scores - examples.y[:, None], np.ones_like(scores)
    p, width = probabilities(scores), scores.shape[1]
    targets = np.eye(examples.outputs)[examples.y][:, -width:]
    return p - targets, p * (1 - p) * (width / (width - 1) if width > 1 else 1)


@pytest.mark.parametrize(("classes", "numbers"), [(0, 3), (2, 19), (3, 3)])
def test_every_split_and_leaf_is_what_the_formulas_give(classes, numbers):
    # Trees this small, on so few categories, are not shrunk.
    examples = noisy(classes, 150, classes, (2, *[0] * numbers))
    settings = {"learning_rate": 0.5, "reg_lambda": 2, "min_child_weight": 1.3, "gamma": 0.4}
    trees = trees_of(fit("boosting", examples, n_estimators=3, max_depth=3, **settings))
    width = len(trees.base)
    scores = np.tile(trees.base, (150, 1))
    np.testing.assert_allclose(derivatives(examples, scores)[0].sum(axis=0), 0, atol=1e-9)
    for tree in range(3 * width):
        if tree % width == 0:
            gradients, hessians = derivatives(examples, scores)
        for node, depth, rows, left in visit(trees, examples.X, tree):
            g, h = gradients[rows, tree % width], hessians[rows, tree % width]
            splits = every_split(examples.X[rows], examples.levels) if depth < 3 else []
            allowed = (split for split in splits if min(h[split].sum(), h[~split].sum()) >= 1.3)
            best = max((newton_gain(g, h, 2, split) for split in allowed), default=0)
            if left is None:
                value = trees.leaves.values[trees.left[node]]
                assert value == pytest.approx(-0.5 * g.sum() / (h.sum() + 2), abs=1e-5)
                assert best <= 0.4
                scores[rows, tree % width] += value
            else:
                assert newton_gain(g, h, 2, left) == pytest.approx(best, rel=1e-4)
                assert best > 0.4


def test_classic_boosting_starts_at_the_mean_and_fits_the_residuals():
    examples = examples_of([[0], [0], [1], [1]], [1.0, 3, 9, 11])
    fitted = fit("boosting", examples, method="classic", n_estimators=2, learning_rate=0.5)
    np.testing.assert_allclose(predict(fitted, [[0], [1]])[:, 0], [6 - 2 - 1, 6 + 2 + 1])


@pytest.mark.parametrize("classes", [2, 3])
def test_classic_boosting_steps_as_far_as_lowers_the_loss_most(classes):
    examples = noisy(0, 300, classes)
    settings = {"method": "classic", "n_estimators": 1, "learning_rate": 0.25, "max_depth": 2}
    trees = trees_of(fit("boosting", examples, **settings))
    start = np.tile(trees.base, (300, 1))
    residuals, step = -derivatives(examples, start)[0], np.zeros_like(start)
    for tree in range(len(trees.base)):
        for _, _, rows, left in visit(trees, examples.X, tree):
            if left is None:
                step[rows, tree] = residuals[rows, tree].mean()

    def loss(gamma):
        p = probabilities(start + gamma * step)
        return cost(np.hstack([1 - p, p]) if classes == 2 else p, examples)

    gamma = minimize_scalar(loss, bounds=(0, 50)).x
    assert gamma > 2
    np.testing.assert_allclose(trees.compile(1)(examples.X), start + 0.25 * gamma * step, atol=1e-3)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_early_stopping_keeps_the_best_round(classes):
    everything = noisy(1, 600, classes)
    learn, held = everything.take(slice(300)), everything.take(slice(300, None))
    fitted = fit("boosting", learn, Context(validation=held), learning_rate=0.4, n_iter_no_change=5)
    rounds = fitted.details["rounds"]
    losses = [
        cost(predict(fit("boosting", learn, learning_rate=0.4, n_estimators=n), held.X), held)
        for n in range(1, rounds + 6)
    ]
    assert losses[rounds - 1] == pytest.approx(min(losses), rel=2e-4)
    assert cost(predict(fitted, held.X), held) == losses[rounds - 1]
    assert fitted.refit_learner.n_estimators == rounds


def test_given_rounds_are_all_used():
    examples = noisy(0, 200, 2)
    fitted = fit("boosting", examples, Context(validation=noisy(1, 50, 2)), n_estimators=80)
    assert len(trees_of(fitted).roots) == 80


def test_limits_and_samples_hold():
    examples = noisy(0, 2000, 0, (0,) * 10)
    trees = trees_of(fit("boosting", examples, n_estimators=5, max_depth=None, max_leaf_nodes=20))
    assert trees.sizes().tolist() == [39] * 5
    trees = trees_of(fit("boosting", examples, n_estimators=1, max_depth=None, min_samples_leaf=7))
    assert min(len(rows) for _, _, rows, _ in visit(trees, examples.X)) == 7
    trees = trees_of(fit("boosting", examples, n_estimators=20, colsample_bytree=0.3))
    used = [set(features) - {-1} for features in np.split(trees.feature, trees.roots[1:])]
    assert {len(features) for features in used} == {3}
    assert len(set.union(*used)) == 10
    trees = trees_of(fit("boosting", examples, n_estimators=1, colsample_bynode=0.1))
    assert len(set(trees.feature)) > 6


def test_a_subsample_is_that_share_of_the_rows():
    # With the ridge at 1000, a leaf of n rows moves n / (n + 1000) of the way.
    examples = examples_of(np.arange(20_000)[:, None] % 2, np.arange(20_000.0) % 2 * 2 - 1)
    settings = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 1000, "subsample": 0.3}
    moved = abs(predict(fit("boosting", examples, **settings), [[0], [1]]))
    np.testing.assert_allclose(1000 * moved / (1 - moved), 3000, rtol=0.05)


def test_a_constant_feature_gives_the_share_of_positives():
    examples = examples_of(np.ones((200, 1)), (np.arange(200) >= 20).astype(int))
    np.testing.assert_allclose(predict(fit("boosting", examples), [[1]]), [[0.1, 0.9]], atol=1e-6)


@pytest.mark.parametrize("file", ["credit.csv", "adult.csv.gz", "california-housing.csv"])
def test_the_defaults_are_within_two_percent_of_lightgbm(file):
    peer = json.loads(shared_data("peers.json").read_text())["tables"][file]["peers"]["lightgbm"]
    table = real(file)
    examples = examples_of(table.X, table.y, tuple(table.levels))
    learn, test = examples.take(slice(table.learned)), examples.take(slice(table.learned, None))
    loss = cost(predict(fit("boosting", learn), test.X), test)
    assert (
        loss < 1.02 * peer["log_loss"] if table.classes else (2 * loss) ** 0.5 < 1.02 * peer["rmse"]
    )
