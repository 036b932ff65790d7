"""What all the tree learners promise alike."""

from dataclasses import replace

import numpy as np
import pytest

from milliner_models.engines.agreement import check_agreement
from milliner_models.engines.onnx.export import to_onnx
from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.spec.schema import Classification, Regression
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost
from milliner_training.core.registry import make_learner
from tests.support.growing import fit, noisy, predict, trees_of
from tests.support.made_up import examples_of
from tests.support.trees import described

LEARNERS = {
    "tree": ("tree", {"min_samples_leaf": 1, "smoothing": 0}),
    "forest": ("forest", {"n_estimators": 20}),
    "boosting": ("boosting", {"n_estimators": 20, "learning_rate": 0.3}),
    "sampled": (
        "boosting",
        {"n_estimators": 20, "learning_rate": 0.3, "subsample": 0.8, "max_leaf_nodes": 12},
    ),
    "classic": ("boosting", {"n_estimators": 10, "learning_rate": 0.5, "method": "classic"}),
    "adaboost": ("adaboost", {"n_estimators": 10}),
    "resampled": ("adaboost", {"n_estimators": 10, "resample": True}),
}
every_task = pytest.mark.parametrize("classes", [0, 2, 3])


@pytest.fixture(params=LEARNERS)
def learn(request):
    kind, settings = LEARNERS[request.param]
    return lambda examples, context=None, **more: fit(kind, examples, context, **settings | more)


def answers(fitted, X):
    found = predict(fitted, X)
    return found[:, 0] if found.shape[1] == 1 else found.argmax(axis=1)


@every_task
def test_the_number_of_threads_changes_nothing(learn, classes, monkeypatch):
    monkeypatch.setattr("milliner_training.learners.trees.settings.CELLS_FOR_A_THREAD", 1)
    examples = noisy(0, 5000, classes, (0,) * 10 + (5, 60, 300))
    one, three = (learn(examples, Context(seed=3, threads=threads)) for threads in (1, 3))
    np.testing.assert_array_equal(predict(one, examples.X), predict(three, examples.X))
    np.testing.assert_array_equal(one.importances, three.importances)
    assert one.details == three.details


@every_task
def test_both_engines_agree_at_gaps_sets_and_thresholds(learn, classes):
    examples = noisy(1, 1500, classes, (0, 0, 6, 300))
    output = Classification("y", tuple(range(classes))) if classes else Regression("y", 1.0)
    description = described(learn(examples).predictor, examples.levels, output)
    check_agreement(description, to_onnx(description), examples.X)


@pytest.mark.parametrize("levels", [0, 4])
@pytest.mark.parametrize("like", ["low", "high", "neither"])
def test_gaps_go_where_training_says(learn, levels, like):
    x = np.tile([0, 1, 2, 3, np.nan], 40)
    y = {"low": x >= 2, "high": ~(x < 2), "neither": np.isnan(x)}[like].astype(int)
    assert (answers(learn(examples_of(x[:, None], y, (levels,))), x[:, None]) == y).all()


@pytest.mark.parametrize("low", [0.0, 1.0, -3e38, 1e-40])
def test_neighbouring_floats_are_told_apart(learn, low):
    X = np.float32([low, np.nextafter(np.float32(low), np.float32(9))] * 20)[:, None]
    assert answers(learn(examples_of(X, [0, 1] * 20)), X[:2]).tolist() == [0, 1]


@every_task
def test_thousands_of_categories_are_learned(learn, classes):
    random = np.random.default_rng(0)
    x = random.integers(2000, size=30_000)
    y = random.integers(classes or 2, size=2000).astype(int if classes else float)[x]
    fitted = learn(examples_of(x[:25_000, None], y[:25_000], (2000,)))
    assert (abs(answers(fitted, x[25_000:, None]) - y[25_000:]) < 0.2).mean() > 0.98


@pytest.mark.parametrize("kind", ["boosting", "forest"])
@pytest.mark.parametrize("levels", [200, 1500, 10_000])
def test_meaningless_categories_are_not_learned(kind, levels):
    plain = noisy(0, 9000, 2)
    codes = np.random.default_rng(1).integers(levels, size=(9000, 1))
    losses = []
    for examples in (
        plain,
        examples_of(np.hstack([plain.X, codes]), plain.y, (*plain.levels, levels)),
    ):
        fitted = fit(kind, examples.take(slice(6000)), n_estimators=40)
        test = examples.take(slice(6000, None))
        losses.append(cost(predict(fitted, test.X), test))
    assert losses[1] < 1.02 * losses[0]


@every_task
@pytest.mark.parametrize("name", ["tree", "boosting", "classic", "adaboost"])
def test_whole_weights_are_repeated_rows(name, classes):
    kind, settings = LEARNERS[name]
    examples = noisy(2, 60, classes, (0, 0, 0))
    weights = np.random.default_rng(0).integers(4, size=60)
    weighted = fit(kind, replace(examples, weights=weights.astype(float)), **settings)
    repeated = fit(kind, examples.take(np.repeat(np.arange(60), weights)), **settings)
    X = examples.X[weights > 0]
    np.testing.assert_allclose(predict(weighted, X), predict(repeated, X), atol=1e-3)


@pytest.mark.parametrize("scale", [1e-30, 0.3, 1e30])
def test_weights_of_any_size_tip_the_balance(learn, scale):
    y = (np.arange(400) < 100).astype(int)
    examples = examples_of(np.zeros((400, 1)), y, weights=np.where(y, 9.0, 1.0) * scale)
    assert predict(learn(examples), [[0]])[0, 1] == pytest.approx(0.75, abs=0.05)


def test_balanced_classes_weigh_the_same(learn):
    examples = examples_of(np.zeros((400, 1)), (np.arange(400) < 100).astype(int))
    assert predict(learn(examples, class_weight="balanced"), [[0]])[0, 1] == pytest.approx(
        0.5, abs=0.06
    )


@pytest.mark.parametrize("weights", [[0, 0], [1, -1], [1, np.nan], [1, np.inf]])
def test_senseless_weights_are_refused(learn, weights):
    with pytest.raises(InvalidInput, match="Weights must be"):
        learn(examples_of([[0], [1]], [0, 1], weights=np.array(weights, float)))


@pytest.mark.parametrize(("shift", "scale"), [(1e12, 1), (0, 1e-30), (0, 1e30)])
def test_the_targets_units_do_not_matter(learn, shift, scale):
    X = np.arange(200)[:, None] % 2
    fitted = learn(examples_of(X, shift + scale * X[:, 0].astype(float)))
    np.testing.assert_allclose((answers(fitted, [[0], [1]]) - shift) / scale, [0, 1], atol=0.01)
    assert fitted.importances.tolist() == [1]


def test_the_barest_tables_give_a_constant(learn):
    assert answers(learn(examples_of([[1]], [7.0])), [[2]]) == 7
    assert answers(learn(examples_of([[np.nan, np.nan]] * 3, [7.0] * 3, (0, 300))), [[2, 1]]) == 7
    for outputs in (1, 2, 4):
        absent = replace(examples_of([[0], [1]], [outputs - 1] * 2), outputs=outputs)
        assert predict(learn(absent), [[0]])[0, -1] > 0.99


def test_importances_find_the_column_that_matters(learn):
    random = np.random.default_rng(0)
    X = np.column_stack([random.integers(300, size=1000), random.normal(size=(1000, 3)).round(1)])
    found = learn(examples_of(X, (X[:, 2] > 0).astype(int), (300, 0, 0, 0))).importances
    assert found.sum() == pytest.approx(1)
    assert found[2] > 0.9


@pytest.mark.parametrize("kind", ["forest", "boosting", "adaboost"])
def test_the_refit_learner_repeats_the_fit_and_progress_only_rises(kind):
    examples, reports = noisy(0, 500, 2), []
    fitted = fit(kind, examples, Context(progress=lambda done, most: reports.append(done / most)))
    again = fitted.refit_learner.fit(examples, Context())
    np.testing.assert_array_equal(predict(fitted, examples.X), predict(again, examples.X))
    assert reports == sorted(reports)
    assert reports[-1] == 1


@pytest.mark.parametrize("kind", ["forest", "boosting", "adaboost"])
def test_past_the_deadline_there_is_still_a_model(kind):
    fitted = fit(kind, noisy(0, 500, 2), Context(deadline=clock.now()))
    assert len(trees_of(fitted).roots) == fitted.refit_learner.n_estimators == 1


def test_an_interruption_stops_every_thread(learn, monkeypatch):
    monkeypatch.setattr("milliner_training.learners.trees.settings.CELLS_FOR_A_THREAD", 1)

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learn(noisy(0, 10_000, 2), Context(threads=2, progress=interrupt))


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("boosting", "subsample", 0),
        ("boosting", "learning_rate", "nan"),
        ("boosting", "max_bins", 256),
        ("forest", "max_features", 1.5),
        ("tree", "max_depth", 0),
        ("adaboost", "n_estimators", 10**9),
    ],
)
def test_a_setting_out_of_range_is_named(kind, name, value):
    with pytest.raises(InvalidInput, match=name):
        make_learner(kind, {name: value})
