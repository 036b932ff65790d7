from dataclasses import replace

import numpy as np
import pytest

from benchmarks.tree_fit.tables import real
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost
from milliner_training.learners.trees.bootstrap import Bootstrap
from tests.support.growing import fit, noisy, predict, trees_of, visit
from tests.support.made_up import examples_of
from tests.support.needs import shared_data


@pytest.mark.parametrize("classes", [0, 3])
def test_the_error_out_of_bag_uses_only_the_trees_that_never_saw_a_row(classes):
    examples = noisy(0, 200, classes)
    fitted = fit("forest", examples, Context(seed=5), n_estimators=7, min_samples_leaf=4)
    trees, bootstrap = trees_of(fitted), Bootstrap(examples, np.ones(200, np.float32))
    values = trees.leaves.dense(examples.outputs)
    sums, counts = np.zeros((200, examples.outputs)), np.zeros(200)
    for tree in range(7):
        unseen = bootstrap.draw(np.random.default_rng([5, tree])) == 0
        counts += unseen
        for node, _, rows, left in visit(trees, examples.X, tree):
            if left is None:
                sums[rows[unseen[rows]]] += values[trees.left[node]]
    means, y = sums[counts > 0] / counts[counts > 0, None], examples.y[counts > 0]
    errors = means.argmax(axis=1) != y if classes else (means[:, 0] - y) ** 2
    assert fitted.details["oob_error"] == pytest.approx(errors.mean(), rel=1e-4)


def test_a_bootstrap_sample_leaves_out_about_a_third():
    drawn = Bootstrap(noisy(0, 20_000, 2), np.ones(20_000)).draw(np.random.default_rng(0))
    assert drawn.sum() == 20_000
    assert (drawn == 0).mean() == pytest.approx(1 / np.e, abs=0.01)


def test_without_chance_a_forest_is_one_tree():
    examples = noisy(0, 500, 0)
    forest = fit(
        "forest", examples, n_estimators=3, bootstrap=False, max_features=None, max_depth=3
    )
    assert forest.details["oob_error"] is None
    expected = predict(fit("tree", examples, max_depth=3), examples.X)
    np.testing.assert_allclose(predict(forest, examples.X), expected)


def test_each_node_draws_its_own_features():
    trees = trees_of(fit("forest", noisy(0, 300, 2), n_estimators=200, max_features=1, max_depth=2))
    assert np.bincount(trees.feature[trees.roots]).min() > 25
    assert (trees.feature[trees.roots] != trees.feature[trees.roots + 1]).mean() > 0.6


def test_noisy_targets_get_larger_leaves_than_clean_ones():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 3))
    clean, blurred = (
        fit("forest", examples_of(X, X[:, 0] * X[:, 1] + noise * random.normal(size=2000)))
        for noise in (0, 3)
    )
    assert clean.details["min_samples_leaf"] <= 3
    assert blurred.details["min_samples_leaf"] >= 9


def test_whole_weights_are_repeated_rows_in_any_order():
    examples, random = noisy(0, 30, 3), np.random.default_rng(0)
    weights = random.integers(4, size=30)
    repeated = examples.take(random.permutation(np.repeat(np.arange(30), weights)))
    weighted = fit("forest", replace(examples, weights=weights.astype(float)), n_estimators=10)
    expected = predict(fit("forest", repeated, n_estimators=10), examples.X)
    np.testing.assert_allclose(predict(weighted, examples.X), expected)


def test_flights_gives_a_small_forest_that_beats_a_constant():
    shared_data("flights.csv.gz")
    table = real("flights")
    examples = examples_of(table.X, table.y, tuple(table.levels))
    learn, test = examples.take(slice(table.learned)), examples.take(slice(table.learned, None))
    fitted = fit("forest", learn, n_estimators=16)
    assert fitted.details["nodes"] / 16 * 100 < 2_000_000
    assert cost(predict(fitted, test.X), test) < 0.5
