import runpy
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multioutput import MultiOutputClassifier

import milliner
from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.steps.combine import Chain
from milliner_models.steps.convolution import Convolution
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.registry import make_learner
from milliner_training.learners.linear.linear import Linear
from milliner_training.learners.networks.cnn import CNN
from milliner_training.learners.networks.mlp import MLP
from milliner_training.learners.preprocessing.expansion import learn_expansion
from milliner_training.nn import training_data
from tests.support.commands import fail, succeed
from tests.support.needs import PENGUINS, ROOT, shared_data


def table(X, y, task="regression", outputs=1, levels=None, **more):
    return Examples(np.float32(X), y, task, outputs, levels or (0,) * X.shape[1], **more)


def predicted(learner, examples, X=None, context=None):
    fitted = learner.fit(examples, context or Context())
    return predict_scores(fitted.predictor, examples.X if X is None else np.float32(X))


def crossed(rows=1200, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (rows, 2))
    return table(X, np.int32(X[:, 0] * X[:, 1] > 0), "classification", 2)


def marks(shape, rows=80, classes=2):
    """Noise with a bright band, whose thickness is the class."""
    random = np.random.default_rng(0)
    X, y = random.integers(50, size=(rows, *shape), dtype=np.uint8), np.arange(rows) % classes
    for example, label in zip(X, y, strict=True):
        start = random.integers(shape[0] - 5)
        example[start : start + 1 + 2 * label] = 255
    return Examples(
        X if len(shape) == 3 else X / np.float32(99), np.int32(y), "classification", classes
    )


@pytest.mark.parametrize(
    ("task", "outputs"),
    [("regression", 1), ("classification", 2), ("classification", 4), ("multilabel", 3)],
)
def test_linear_reaches_the_optimum_of_its_lambda(task, outputs):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 5)) @ random.normal(size=(5, 5)) * [1, 10, 100, 0.1, 1] + 7
    standard, weights = (X - X.mean(0)) / X.std(0), random.uniform(0.5, 3, 300)
    signal = standard @ random.normal(size=(5, outputs)) + random.normal(size=(300, outputs))
    peer = LogisticRegression(C=1 / 8, tol=1e-9, max_iter=999)
    if task == "regression":
        y = signal[:, 0] * 3 + 50
        expected = Ridge(8).fit(standard, y, weights).predict(standard)[:, None]
    elif task == "multilabel":
        y = np.uint8(signal > 0)
        each = MultiOutputClassifier(peer).fit(standard, y, weights).predict_proba(standard)
        expected = np.array(each)[:, :, 1].T
    else:
        y = np.int32(signal.argmax(axis=1))
        expected = peer.fit(standard, y, weights).predict_proba(standard)
    found = predicted(Linear(alpha=8), table(X, y, task, outputs, weights=weights))
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("numbers", [3, 400])
def test_linear_reaches_the_optimum_with_flags_on_any_number_of_threads(numbers):
    random = np.random.default_rng(0)
    codes = random.integers(40, size=(3000, 3)).astype(float)
    codes[::7, 1] = np.nan
    X = np.hstack([random.normal(size=(3000, numbers)), codes])
    y = np.int32(np.digitize(X[:, 0] + codes[:, 0] % 3 + random.normal(size=3000), [0, 2]))
    weights = random.uniform(0.5, 3, 3000)
    examples = table(X, y, "classification", 3, (0,) * numbers + (40,) * 3, weights=weights)
    matrix = learn_expansion(examples, 0).matrix().astype(float)
    peer = LogisticRegression(C=1 / 8, tol=1e-8, max_iter=999).fit(matrix, y, weights)
    found = predicted(Linear(alpha=8), examples)
    np.testing.assert_allclose(found, peer.predict_proba(matrix), atol=3e-3)
    assert np.array_equal(found, predicted(Linear(alpha=8), examples, context=Context(threads=3)))


def test_a_large_table_is_expanded_a_batch_at_a_time_to_the_same_network(monkeypatch):
    random = np.random.default_rng(0)
    X = np.hstack([random.normal(size=(30_000, 4)), random.integers(300, size=(30_000, 3))])
    y = X[:, 0] + X[:, 4] % 2
    X[::5000, 1] = 1e9
    examples = table(X, y, levels=(0,) * 4 + (300,) * 3)
    learner = MLP(hidden_layer_sizes=4, max_iter=1)
    held = learner.fit(examples, Context()).predictor
    monkeypatch.setattr(training_data, "_MOST_VALUES_HELD", 0)
    tracemalloc.start()
    computed = learner.fit(examples, Context()).predictor
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) * held.steps[0].width * 4 / 3
    some = examples.X[:500]
    np.testing.assert_array_equal(predict_scores(computed, some), predict_scores(held, some))


def test_linear_learns_from_many_pixels_that_all_move_together():
    random, y = np.random.default_rng(0), np.arange(40, dtype=np.int32) % 4
    X = np.uint8(y[:, None, None, None] * 60 + random.integers(9, size=(40, 96, 96, 3)))
    found = predicted(Linear(max_iter=30), Examples(X, y, "classification", 4))
    assert found[np.arange(40), y].min() > 0.9


def test_a_column_that_is_nearly_always_empty_or_the_same_still_counts():
    X, y = np.tile([0, np.nan], (200_000, 1)), np.zeros(200_000)
    X[5, 0], X[6:8, 1], y[5:8] = 1, [1, 2], [3, 1, 2]
    found = predicted(Linear(alpha=0), table(X, y), X[4:8])
    assert found[:, 0] == pytest.approx([0, 3, 1, 2], abs=0.02)


def test_linear_regression_by_default_recovers_a_line_and_extends_it():
    X = np.arange(12.0)[:, None]
    found = predicted(Linear(), table(X, 1e6 + 2 * X[:, 0]), [[5], [40]])
    assert found[:, 0] == pytest.approx([1e6 + 10, 1e6 + 80], abs=1e-3)


def test_linear_regression_by_default_does_not_fit_noise_with_many_columns():
    random = np.random.default_rng(0)
    examples = table(random.normal(size=(60, 55)), random.normal(size=60))
    assert predicted(Linear(), examples, random.normal(size=(200, 55))).std() < 0.7


@pytest.mark.parametrize("learner", [Linear(), MLP()])
def test_one_wild_value_does_not_wreck_its_column(learner):
    X = np.random.default_rng(0).normal(size=(400, 1))
    y = 3 * X[:, 0]
    X[7] = 1e30
    found = predicted(learner, table(X, y), [[-1], [1], [3e38]])[:, 0]
    assert found[:2] == pytest.approx([-3, 3], abs=0.3)
    assert abs(found[2]) < 1000


@pytest.mark.parametrize("learner", [Linear(), MLP()])
def test_a_gap_can_be_the_signal(learner):
    X = np.random.default_rng(0).normal(size=(300, 1))
    X[::3] = np.nan
    found = predicted(learner, table(X, np.int32(np.isnan(X[:, 0])), "classification", 2))
    assert (found.argmax(axis=1) == np.isnan(X[:, 0])).all()


def test_thousands_of_levels_stay_narrow_and_still_inform_without_leaking():
    random = np.random.default_rng(0)
    X, effects = random.integers(3000, size=(30_000, 2)), random.normal(size=3000)
    examples = table(X, effects[X[:, 0]] + random.normal(size=len(X)), levels=(3000, 3000))
    predictor = Linear().fit(examples.take(slice(24_000)), Context()).predictor
    assert predictor.steps[0].width < 300
    held = examples.take(slice(24_000, None))
    assert 2 * cost(predict_scores(predictor, held.X), held) < 1.25


@pytest.mark.parametrize("learner", [Linear(), MLP(max_iter=3)])
@pytest.mark.parametrize("rows", [1, 2, 60])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_tables_with_nothing_to_learn_give_finite_answers(learner, rows, task):
    X = np.tile([5, np.nan, 0], (rows, 1))
    y, outputs = (np.full(rows, 4.0), 1) if task == "regression" else (np.ones(rows, np.int32), 3)
    found = predicted(learner, table(X, y, task, outputs, (0, 0, 2)), [[9, 1, 1], [np.nan] * 3])
    assert (found == 4).all() if task == "regression" else np.isfinite(found).all()


def test_mlp_learns_what_a_line_cannot_and_its_refit_learner_repeats_the_fit():
    examples, held, calls = crossed(), crossed(300, seed=1), []
    context = Context(validation=held, progress=lambda *call: calls.append(call))
    fitted = MLP().fit(examples, context)
    scores = predict_scores(fitted.predictor, held.X)
    assert (scores.argmax(axis=1) == held.y).mean() > 0.95
    assert calls[0][0] == 1
    assert fitted.refit_learner.max_iter == fitted.details["epochs"] <= len(calls)
    np.testing.assert_array_equal(predicted(fitted.refit_learner, examples, held.X), scores)


@pytest.mark.parametrize("schedule", ["averaged", "annealed"])
def test_a_deadline_that_has_passed_gives_a_model_at_once(schedule):
    learner = MLP(max_iter=10**6, early_stopping=False, learning_rate=schedule)
    assert learner.fit(crossed(), Context(deadline=clock.now())).details["epochs"] == 1


def test_one_wild_target_is_not_taken_for_divergence():
    y = np.zeros(5000)
    y[-1] = 1e9
    assert np.isfinite(
        predicted(MLP(max_iter=2, early_stopping=False), table(np.ones((5000, 1)), y))
    ).all()


def test_mlp_follows_sample_weights():
    X, y = np.zeros((400, 1)), np.int32(np.arange(400) % 2)
    examples = table(X, y, "classification", 2, weights=np.where(y, 9.0, 1.0))
    assert predicted(MLP(), examples)[0, 1] == pytest.approx(0.9, abs=0.04)


def test_a_large_lambda_flattens_an_mlp():
    assert predicted(MLP(alpha=1e4, max_iter=20), crossed()).std() < 0.05


@pytest.mark.parametrize(
    ("sizes", "widths"), [("64,32", [64, 32]), ("(8,)", [8]), ([4, 3], [4, 3]), (5, [5]), ("", [])]
)
def test_hidden_layer_sizes_may_be_text(sizes, widths):
    learner = make_learner("mlp", {"hidden_layer_sizes": sizes, "max_iter": "1"})
    steps = learner.fit(crossed(100), Context()).predictor.steps
    assert [len(step.bias) for step in steps if hasattr(step, "bias")] == [*widths, 1]


@pytest.mark.parametrize(
    "setting", [{"hidden_layer_sizes": "64,x"}, {"hidden_layer_sizes": "0"}, {"dropout": "1"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InvalidInput, match=next(iter(setting))):
        make_learner("mlp", setting)


@pytest.mark.parametrize("shape", [(12, 9, 3), (20, 5)])
@pytest.mark.parametrize("learner", [Linear(), MLP(max_iter=20), CNN(max_iter=20, filters="8,8")])
def test_pictures_and_feature_maps_are_learned(learner, shape):
    examples = marks(shape)
    assert (predicted(learner, examples).argmax(axis=1) == examples.y).mean() > 0.95


@pytest.mark.parametrize("learner", [MLP(max_iter=1), CNN(max_iter=1)])
def test_a_refit_learner_leaves_nothing_to_choose(learner):
    settings = structs.asdict(learner.fit(marks((12, 9, 1)), Context()).refit_learner)
    assert [key for key, value in settings.items() if value is None] == ["quantile"]


def test_rows_set_aside_are_never_drawn():
    examples, drawn = marks((12, 9, 1)), set()

    def draw(rows, random):
        drawn.update(rows.tolist())
        return examples.X[rows]

    learner = CNN(max_iter=20, filters=8, early_stopping=True, validation_fraction=0.25)
    predictor = learner.fit(examples, Context(), draw).predictor
    assert len(drawn) == 60
    assert (predict_scores(predictor, examples.X).argmax(axis=1) == examples.y).mean() > 0.9


@pytest.mark.parametrize("head_only", [True, False])
def test_transfer_replaces_the_output_layer(head_only):
    start = CNN(max_iter=20, filters=8).fit(marks((12, 9, 1)), Context()).predictor
    examples = marks((12, 9, 1), 150, classes=3)
    tuned = CNN(max_iter=60).fit(examples, Context(), start=start, head_only=head_only).predictor
    assert (predict_scores(tuned, examples.X).argmax(axis=1) == examples.y).mean() > 0.8
    old, new = (next(s for s in p.steps if isinstance(s, Convolution)) for p in (start, tuned))
    assert np.array_equal(old.weights, new.weights) == head_only


def test_what_cannot_be_trained_is_refused():
    with pytest.raises(InvalidInput, match="try mlp"):
        CNN().fit(crossed(), Context())
    with pytest.raises(InvalidInput, match="not a network"):
        MLP().fit(replace(crossed(), levels=()), Context(), start=Chain([]))


@pytest.mark.parametrize("kind", ["linear", "mlp"])
def test_the_command_trains_on_text_columns_and_gaps(kind, tmp_path):
    options = "--target", "species", "--model", kind, "--name", "p", "--store", tmp_path
    assert succeed("train", PENGUINS, *options)["test"]["metrics"]["accuracy"]["value"] > 0.95


def test_a_diverging_command_publishes_nothing(tmp_path):
    options = "--target", "body_mass_g", "--model", "mlp", "--name", "p", "--store", tmp_path
    assert "diverged" in fail("train", PENGUINS, *options, "--set", "learning_rate_init=100")
    assert not list(tmp_path.rglob("manifest.json"))


def test_one_network_gives_all_of_yeasts_labels(tmp_path):
    targets = [f"Class{number}" for number in range(1, 15)]
    data = shared_data("yeast.csv.gz")
    trained = milliner.train(data, targets, name="y", model="mlp", store=tmp_path, quiet=True)
    assert trained.test.metrics["label_accuracy"].value > 0.79


def test_the_example_script_fits_evaluates_and_exports(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["train_network.py"])
    runpy.run_path(str(ROOT / "training/scripts/train_network.py"), run_name="__main__")
    assert float(capsys.readouterr().out.split("Test accuracy: ")[1].split("%")[0]) > 90
    assert (tmp_path / "network.onnx").exists()
    row = {"bill_length_mm": 47, "bill_depth_mm": 14, "flipper_length_mm": 220, "body_mass_g": 5200}
    assert milliner.load("network.json").predict([row]).predictions == ["Gentoo"]
