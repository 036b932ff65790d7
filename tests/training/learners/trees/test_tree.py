from dataclasses import replace

import numpy as np
import pytest

from milliner_models.errors import InvalidInput
from milliner_training.core.metrics import cost
from milliner_training.learners.trees.binning import LAST_BIN, bin_table
from milliner_training.learners.trees.cart.builder import GrowthLimits, TreeBuilder
from tests.support.growing import (
    MUSHROOMS,
    entropy,
    every_split,
    fit,
    gini,
    information_gain,
    noisy,
    predict,
    trees_of,
    variance,
    visit,
)
from tests.support.made_up import examples_of

PLAIN = {"min_samples_leaf": 1, "smoothing": 0}


def build(examples, criterion, weights=None, **limits):
    weights = np.ones(len(examples)) if weights is None else weights
    binned = bin_table([examples.X], examples.levels, weights, LAST_BIN, 1)
    return TreeBuilder(binned, examples, criterion, GrowthLimits(**limits)).build(weights, 0)


@pytest.mark.parametrize(
    ("criterion", "impurity", "positives", "expected"),
    [("gini", gini, 7, 0.42), ("entropy", entropy, 5, 1.0)],
)
def test_a_perfect_split_gains_the_whole_impurity(criterion, impurity, positives, expected):
    y = (np.arange(10) < positives).astype(int)
    assert impurity(y, np.ones(10)) == pytest.approx(expected)
    assert build(examples_of(y[:, None], y), criterion).gains[0] / 10 == pytest.approx(expected)


@pytest.mark.parametrize("levels", [0, 2])
@pytest.mark.parametrize(("column", "expected"), list(enumerate([0.034852, 0.124511, 0.278072])))
def test_the_mushrooms_gains(column, expected, levels):
    alone = examples_of(MUSHROOMS.X[:, [column]], MUSHROOMS.y, (levels,))
    plain = information_gain(entropy, alone.y, np.ones(10), alone.X[:, 0] == 0)
    assert round(plain, 6) == round(build(alone, "entropy").gains[0] / 10, 6) == expected


def test_the_mushrooms_split_first_on_solitary():
    assert trees_of(fit("tree", MUSHROOMS, criterion="entropy")).feature[0] == 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("criterion", "impurity", "classes"),
    [
        ("squared_error", variance, 0),
        ("gini", gini, 2),
        ("gini", gini, 5),
        ("entropy", entropy, 2),
        ("entropy", entropy, 4),
    ],
)
def test_every_split_is_the_best_there_is(criterion, impurity, classes, seed):
    # Only with one number for a target is the best set of categories sure to be found.
    examples = noisy(seed, 70, classes, (0, 0, 0, 0, 0, 3 if classes <= 2 else 0))
    weights = np.random.default_rng(seed).uniform(0.1, 2, 70).astype(np.float32).astype(float)
    built = build(examples, criterion, weights, max_depth=4)
    gains, values = np.zeros(6), built.trees.leaves.dense(examples.outputs)
    for node, depth, rows, left in visit(built.trees, examples.X):
        y, own = examples.y[rows], weights[rows]
        assert built.node_rows[node] == len(rows)
        if left is None:
            assert depth == 4 or len(set(y)) == 1
            assert (built.leaf_of_row[rows] == built.trees.left[node]).all()
            targets = np.eye(classes)[y] if classes else y
            expected = np.average(targets, axis=0, weights=own)
            np.testing.assert_allclose(values[built.trees.left[node]], expected, rtol=1e-6)
            continue
        splits = every_split(examples.X[rows], examples.levels)
        best = max(information_gain(impurity, y, own, split) for split in splits)
        assert information_gain(impurity, y, own, left) == pytest.approx(best, rel=1e-4)
        gains[built.trees.feature[node]] += best * own.sum()
    np.testing.assert_allclose(built.gains, gains, rtol=1e-4)


def test_rows_without_weight_reach_the_leaf_that_prediction_gives():
    examples = noisy(0, 3000, 0, (0, 0, 40, 400))
    built = build(examples, None, np.arange(3000) % 3)
    for node, _, rows, left in visit(built.trees, examples.X):
        assert left is not None or (built.leaf_of_row[rows] == built.trees.left[node]).all()


def test_a_split_that_gains_nothing_yet_is_still_made():
    examples = examples_of([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])
    assert predict(fit("tree", examples, **PLAIN), examples.X)[:, 1].tolist() == [0, 1, 1, 0]


def test_an_outlier_does_not_blur_the_other_rows():
    y = np.append(np.arange(100.0) % 7, 1e15)
    examples = examples_of(np.arange(101)[:, None], y)
    np.testing.assert_array_equal(predict(fit("tree", examples, **PLAIN), examples.X)[:, 0], y)


def test_limits_hold():
    examples = noisy(0, 2000, 3)

    def sizes(at_leaves, **settings):
        nodes = visit(trees_of(fit("tree", examples, **settings)), examples.X)
        return [len(rows) for _, _, rows, left in nodes if (left is None) == at_leaves]

    assert len(sizes(True, max_depth=3)) == 8
    assert len(sizes(True, max_leaf_nodes=11)) == 11
    assert min(sizes(True, min_samples_leaf=9)) == 9
    assert min(sizes(True, min_weight_fraction_leaf=0.01)) == 20
    assert min(sizes(False, min_samples_split=12)) == 12


def test_with_a_leaf_limit_the_largest_gain_is_taken_first():
    examples = examples_of(np.arange(8)[:, None], [0.0, 0, 1, 1, 100, 100, 110, 110])
    found = predict(fit("tree", examples, max_leaf_nodes=3), examples.X)[:, 0]
    assert found.tolist() == [0.5] * 4 + [100, 100, 110, 110]


def test_a_threshold_lies_between_the_values_of_its_own_node():
    X = [[0, 0], [0, 10], *([1, value] for value in range(11))]
    fitted = fit("tree", examples_of(X, [0.0, 1] + [50] * 11))
    assert predict(fitted, [[0, 4], [0, 6]])[:, 0].tolist() == [0, 1]


def test_what_training_never_saw_goes_with_most_rows():
    for levels, unseen in ((0, np.nan), (3, np.nan), (3, 2)):
        for usual in (0, 1):
            y = np.array([usual] * 9 + [1 - usual])
            fitted = fit("tree", examples_of(y[:, None], y, (levels,)), **PLAIN)
            assert predict(fitted, [[unseen]])[0, usual] == 1


def test_by_default_a_tree_is_no_surer_than_its_rows_allow():
    random = np.random.default_rng(0)
    X = random.random((4000, 5))
    clean = (X[:, 0] > 0.5) ^ (X[:, 1] > 0.3)
    for flipped, least_cost, sizes in ((0.25, 0.5623, range(16, 300)), (0, 0, range(1, 64))):
        examples = examples_of(X, (clean ^ (random.random(4000) < flipped)).astype(int))
        learn, test = examples.take(slice(2000)), examples.take(slice(2000, None))
        fitted = fit("tree", learn)
        found = predict(fitted, test.X)
        assert cost(found, test) < least_cost + 0.04
        assert found.min() > 0
        np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-6)
        assert fitted.refit_learner.min_samples_leaf in sizes
        assert fit("tree", learn, max_depth=9).details["min_samples_leaf"] == 1


def test_smoothing_adds_rows_to_the_mean_leaf():
    examples = examples_of(np.arange(8)[:, None], [0] * 6 + [1] * 2)
    # Two added rows among ten, shared 7 to 3.
    expected = [[0.8 + 0.14, 0.06], [0.14, 0.8 + 0.06]]
    np.testing.assert_allclose(predict(fit("tree", examples), [[0], [7]]), expected, rtol=1e-6)


def test_a_criterion_must_suit_the_task():
    with pytest.raises(InvalidInput, match="'gini' is not one for regression"):
        fit("tree", noisy(0, 20, 0), criterion="gini")
    with pytest.raises(InvalidInput, match="one target"):
        fit("tree", replace(MUSHROOMS, task="multilabel"))
