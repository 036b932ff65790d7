"""`--test DATA`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import milliner
from milliner_models.store import Store
from tests.support.commands import succeed
from tests.support.made_up import columns_of
from tests.support.pictures import write_stripes


def table(rows, seed, columns=3):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    return pl.DataFrame(columns_of(X) | {"y": X[:, 0] * 3 + random.normal(size=rows)})


def train(data, test, **options):
    return milliner.train(data, "y", name="m", test=test, quiet=True, **options)


@pytest.mark.parametrize(
    ("rows", "columns", "options"),
    [(2000, 60, {"model": "boosting"}), (200, 3, {"model": "mlp"}), (200, 3, {"budget": 1})],
)
def test_the_score_is_the_stored_models(rows, columns, options):
    test = table(150, 1, columns)
    trained = train(table(rows, 0, columns), test, **options)
    evaluation = milliner.evaluate("m", test)
    assert (trained.test.rows, evaluation.seen_rows) == (150, 0)
    assert (trained.test.cost, trained.test.metrics) == (evaluation.cost, evaluation.metrics)
    assert trained.study["J_test"] == evaluation.cost.value


def test_every_row_is_learned_and_nothing_of_the_test_set():
    data, models = table(2000, 0, columns=60), []
    for test in (table(50, 1, 60), table(80, 2, 60).with_columns(y=-pl.col("y"))):
        version = train(data, test, model="linear", settings={"alpha": 0}).version
        models.append(Store().read(Store().manifest("m", version), "model.json"))
    assert models[0] == models[1]
    X = np.column_stack([data.drop("y").to_numpy(), np.ones(len(data))])
    exact = X @ np.linalg.lstsq(X, data["y"].to_numpy())[0]
    np.testing.assert_allclose(milliner.load("m", 1).predict(data).predictions, exact, atol=0.01)


def test_copies_of_training_rows_are_counted():
    data = table(100, 0)
    notes = train(data, pl.concat([data[:7], table(20, 1)]), model="linear").notes
    assert "7 of its 27 examples are copies of training examples" in notes[-1]
    assert not train(data, table(20, 1), model="linear").notes


def test_a_folder_is_scored_on_another():
    write_stripes(Path("train"), each=12, side=8)
    write_stripes(Path("test"), each=5, side=9)
    trained = succeed("train", "train", "--name=m", "--model=linear", "--test=test")
    assert (trained["rows"], trained["test"]["rows"]) == (24, 10)
    assert trained["test"]["metrics"] == succeed("evaluate", "m", "test")["metrics"]
