"""`--monotone`, `--weight`, and the quantile and Poisson losses."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import milliner
from milliner_models.errors import InvalidInput, MillinerError
from milliner_models.spec.schema import Classification
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.core.metrics import predict_scores, score
from milliner_training.core.registry import make_learner


def houses(seed, rows=600):
    """The price wavers as it rises with the area, and as it falls with the age."""
    random = np.random.default_rng(seed)
    area, age = random.uniform(0, 10, (2, rows))
    town = random.integers(3, size=rows)
    price = 30 + area + 3 * np.sin(2 * area) - age + 3 * np.cos(area * age / 8) + 2 * town
    price += random.normal(size=rows)
    area[random.random(rows) < 0.05] = np.nan
    columns = {"town": np.array([*"abc"])[town], "area": area, "age": age, "price": price}
    return pl.DataFrame(columns).with_columns(cheap=pl.col("price") < 29)


def rises(model, column, answer):
    rows = houses(99, 40).drop("price", "cheap").with_columns(note=pl.lit("a quiet street"))
    swept = rows.drop(column).join(pl.DataFrame({column: np.linspace(-2, 12, 150)}), how="cross")
    return np.diff(np.reshape(answer(model.predict(swept)), (len(rows), -1)))


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (0, {"model": "tree"}),
        (1, {"model": "forest", "settings": {"n_estimators": 10}}),
        (2, {"model": "boosting", "select": 2}),
        (3, {"model": "boosting", "settings": {"loss": "quantile", "quantile": 0.8}}),
        (4, {"model": "boosting", "types": {"note": "text"}}),
        (5, {"model": "auto", "budget": 2}),
    ],
)
def test_a_number_keeps_its_constraints(tmp_path, seed, options):
    data = houses(seed).drop("cheap")
    if "types" in options:
        notes = np.where(data["price"] > 32, "a quiet street", "by the main road")
        data = data.select(pl.Series("note", notes), pl.all())
    monotone = {"area": "up", "age": "down"}
    milliner.train(data, "price", name="m", store=tmp_path, monotone=monotone, **options)
    model = milliner.load("m", store=tmp_path)
    for column, sign in (("area", 1), ("age", -1)):
        steps = sign * rises(model, column, lambda answer: answer.predictions)
        assert steps.min() > -1e-9 and steps.sum(axis=1).mean() > 2


@pytest.mark.parametrize("positive", [False, True])
def test_of_two_classes_the_positive_ones_probability_is_constrained(tmp_path, positive):
    options = {"monotone": {"age": "up" if positive else "down"}, "positive": positive}
    milliner.train(
        houses(0).drop("price"), "cheap", name="m", model="boosting", store=tmp_path, **options
    )
    steps = rises(
        milliner.load("m", store=tmp_path), "age", lambda a: np.array(a.probabilities)[:, 1]
    )
    assert steps.min() > -1e-6 and steps.sum(axis=1).mean() > 0.3


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"monotone": {"town": "up"}}, "'town' is a category"),
        ({"monotone": {"size": "up"}}, "not among the inputs"),
        ({"monotone": {"age": "up"}, "model": "mlp"}, "needs --model"),
        ({"monotone": {"age": "up"}, "target": "town"}, "two classes"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused(tmp_path, options, problem):
    with pytest.raises(InvalidInput, match=problem):
        milliner.train(houses(0), name="m", store=tmp_path, **({"target": "price"} | options))


def test_a_model_that_breaks_a_constraint_is_not_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(Examples, "column_signs", property(lambda self: (0,) * self.X.shape[1]))
    options = {"model": "tree", "store": tmp_path, "monotone": {"area": "up"}}
    with pytest.raises(MillinerError, match="breaks --monotone for 'area'"):
        milliner.train(houses(0).drop("cheap"), "price", name="m", **options)
    assert not (tmp_path / "m" / "1").exists()


def test_weighted_scores_are_those_of_scikit_learn():
    random = np.random.default_rng(0)
    y, weights = random.integers(2, size=300, dtype=np.int32), random.exponential(size=300)
    chances = np.round(0.3 * y + random.uniform(0.05, 0.65, 300), 2)
    examples = Examples(np.zeros((300, 1)), y, "classification", 2, weights=weights)
    output = Classification("y", (0, 1), positive=1, threshold=0.505)
    found = score(np.column_stack([1 - chances, chances]), examples, output, "f1").metrics
    for name, metric, answers in (
        ("auc", metrics.roc_auc_score, chances),
        ("average_precision", metrics.average_precision_score, chances),
        ("log_loss", metrics.log_loss, chances),
        ("accuracy", metrics.accuracy_score, chances > 0.505),
        ("recall", metrics.recall_score, chances > 0.505),
        ("f1", metrics.f1_score, chances > 0.505),
    ):
        assert found[name].value == pytest.approx(metric(y, answers, sample_weight=weights))


@pytest.mark.parametrize("model", ["linear", "mlp", "forest", "boosting", "auto"])
def test_heavy_rows_decide_the_fit_and_the_score(tmp_path, model):
    random = np.random.default_rng(0)
    x, is_heavy = random.uniform(0, 1, 500), random.random(500) < 0.4
    data = pl.DataFrame({"x": x, "w": np.where(is_heavy, 500, 1), "y": 5 * x + 10 * is_heavy})
    options = {"model": model, "budget": 2, "store": tmp_path, "weight": "w"}
    result = milliner.train(data, "y", name="m", **options)
    assert [column.name for column in result.input.columns] == ["x"]
    assert result.test.metrics["rmse"].value < 2
    answers = milliner.load("m", store=tmp_path).predict([{"x": v} for v in np.linspace(0, 1, 21)])
    assert np.mean(answers.predictions) == pytest.approx(12.5, abs=0.5)


def test_heavy_rows_decide_the_threshold_and_the_report(tmp_path):
    """The many light rows say the opposite of the few heavy ones."""
    random = np.random.default_rng(0)
    x, is_heavy = random.uniform(0, 1, 2000), random.random(2000) < 0.3
    y = (x + random.normal(0, 0.05, 2000) > 0.7) == is_heavy
    data = pl.DataFrame({"x": x, "w": np.where(is_heavy, 500, 1), "y": y})
    options = {"model": "linear", "weight": "w", "metric": "f1", "positive": True}
    result = milliner.train(data, "y", name="m", store=tmp_path, **options)
    assert 0.2 < result.output.threshold < 0.8 and result.test.metrics["f1"].value > 0.85

    study, page = result.study, (tmp_path / "m" / "1" / "report.html").read_text()
    assert study["J_cv"] == pytest.approx(study["J_train"], rel=0.3)
    assert study["warnings"] == []
    assert f"A threshold of {result.output.threshold} has the best F1" in page
    assert f'data-label="Recall">{result.test.metrics["recall"].value:.1%}<' in page


@pytest.mark.parametrize(("kind", "size"), [("boosting", {"max_depth": 2}), ("mlp", {"bins": 0})])
def test_a_quantile_and_a_rate_are_learned(kind, size):
    random = np.random.default_rng(0)
    X = random.uniform(0, 1, (4000, 2)).astype(np.float32)
    rates = np.exp(3 * X[:, 0] - 1)

    def answers(y, **settings):
        examples = Examples(X, np.float64(y), "regression", 1, (0, 0))
        learner = make_learner(kind, size | settings)
        return predict_scores(learner.fit(examples, Context()).predictor, X)[:, 0]

    waits = random.exponential(rates)
    assert np.mean(waits <= answers(waits, loss="quantile", quantile=0.9)) == pytest.approx(
        0.9, abs=0.02
    )
    assert np.abs(answers(random.poisson(rates), loss="poisson") / rates - 1).mean() < 0.12


def test_auto_tries_poisson_loss_on_counts(tmp_path):
    random = np.random.default_rng(0)
    data = pl.DataFrame({"x": (x := random.normal(size=400)), "y": random.poisson(np.exp(1 + x))})
    result = milliner.train(data, "y", name="m", store=tmp_path, budget=3)
    assert "loss=poisson" in str(result.details["leaderboard"])
