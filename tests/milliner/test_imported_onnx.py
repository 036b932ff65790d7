"""`predict` and `evaluate` on ONNX files made elsewhere."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from onnx import TensorProto, helper
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline

import milliner
from milliner_client import Client
from milliner_models.errors import InvalidInput
from tests.support.commands import fail, run, succeed
from tests.support.server import serving
from tests.support.sklearn_onnx import FloatTensorType, to_onnx

X = np.random.default_rng(0).normal(size=(50, 3)).round(2)
KINDS = np.array(["low", "mid", "top"])[np.digitize(X[:, 0] + X[:, 1] ** 2, [0, 1])]
AMOUNTS = X[:, 0] + X[:, 1] ** 2
TABLE = pl.DataFrame(X, ["a", "b", "c"])
CLASSIFIER, REGRESSOR = LogisticRegression().fit(X, KINDS), LinearRegression().fit(X, AMOUNTS)
# skl2onnx puts `_` for the punctuation in these names, and one before a leading digit.
SPELT = pd.DataFrame(X.astype(np.float32), columns=["Größe (cm)", "2nd.try", "cost/kg"])
_ALL_COLUMNS = make_column_transformer(("passthrough", [0, 1, 2]))
PIPELINE = make_pipeline(_ALL_COLUMNS, LinearRegression()).fit(SPELT, AMOUNTS)


def graph(node, inputs, width):
    def tensor(name, width):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width])

    nodes = [helper.make_node(node, list(inputs), ["out"])]
    made = helper.make_graph(nodes, "g", [tensor(n, width) for n in inputs], [tensor("out", width)])
    return helper.make_model(made, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)


@pytest.fixture(scope="module", autouse=True)
def _store(tmp_path_factory):
    types = {"initial_types": [("X", FloatTensorType([None, 3]))]}
    models = {
        "kind": to_onnx(CLASSIFIER, **types),
        "bare": to_onnx(CLASSIFIER, **types, options={"zipmap": False}),
        "amount": to_onnx(REGRESSOR, **types),
        "logits": graph("Identity", "x", 3),
        "named": graph("Sub", "ca", 1),
        "lone": graph("Identity", ["b"], 1),
        "nameless": graph("Identity", ["float_input"], 1),
        "renamed": to_onnx(PIPELINE, SPELT[:1]),
        "listed": to_onnx(REGRESSOR, **types),
    }
    helper.set_model_props(models["listed"], {"feature_names": ",".join(SPELT.columns)})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("imported"))
        for name, model in models.items():
            (folder / "model.onnx").write_bytes(model.SerializeToString())
            succeed("import", "model.onnx", "--name", name)
        yield


def saved(table, **options):
    table.write_csv("rows.csv", **options)
    return "rows.csv"


def predicted(*arguments):
    finished = run("predict", *arguments)
    assert finished.code == 0, finished.err
    return pl.read_csv(io.StringIO(finished.out))


def test_a_lone_input_takes_the_columns_in_order():
    TABLE.with_row_index("id").write_parquet("rows.parquet")
    answers = predicted("kind", "rows.parquet", "--keep", "id")
    assert answers.columns == [
        "id",
        "prediction",
        *(f"probability_{c}" for c in CLASSIFIER.classes_),
    ]
    assert answers["prediction"].to_list() == CLASSIFIER.predict(X).tolist()
    np.testing.assert_allclose(answers[:, 2:], CLASSIFIER.predict_proba(X), atol=1e-5)
    assert "in this order: 'a', 'b', 'c'" in run("predict", "kind", saved(TABLE)).err
    assert predicted("logits", saved(TABLE)).columns == ["out_0", "out_1", "out_2"]
    assert predicted("kind", saved(TABLE.clear())).shape == (0, 1)


def test_inputs_find_their_columns_by_name():
    answers = succeed("predict", "named", saved(TABLE))["predictions"]
    np.testing.assert_allclose(np.ravel(answers), X[:, 2] - X[:, 0], atol=1e-6)


def test_a_server_gives_the_same_answers():
    with serving(Path("model-store").resolve()) as server:
        for name in ("kind", "named"):
            assert predicted(name, saved(TABLE), "--url", server.url).equals(
                predicted(name, "rows.csv")
            )
        backwards = SPELT[SPELT.columns[::-1]]
        with Client(server.url) as client:
            for name in ("renamed", "listed"):
                # The client sends a large frame in another way than a small one.
                for rows in (backwards, pd.concat([backwards] * 6), backwards.to_dict("records")):
                    assert_amounts(client.predict(name, rows).predictions[:50])
                with pytest.raises(milliner.MillinerError, match="by name"):
                    client.predict(name, TABLE)


def assert_amounts(answers):
    np.testing.assert_allclose(np.ravel(answers), REGRESSOR.predict(X), atol=1e-5)


@pytest.mark.parametrize("name", ["renamed", "listed"])
def test_a_model_with_names_is_never_fed_by_position(name):
    table, model = pl.DataFrame(SPELT.to_dict("list"))[:, ::-1], milliner.load(name)
    assert_amounts(predicted(name, saved(table.with_row_index())))
    for rows in (table, SPELT[table.columns], table.to_dicts()):
        assert_amounts(model.predict(rows).predictions)
    labelled = saved(table.with_columns(y=REGRESSOR.predict(X)))
    assert succeed("evaluate", name, labelled, "--target", "y")["metrics"]["rmse"]["value"] < 1e-5

    assert "The table has no 'Größe" in fail("predict", name, saved(TABLE))
    assert "by name" in fail("evaluate", name, saved(TABLE.with_columns(y=1)), "--target", "y")
    for rows in (TABLE, TABLE.to_dicts()):
        with pytest.raises(InvalidInput, match="has no 'Größe"):
            model.predict(rows)


def test_two_columns_that_an_exporter_would_name_alike_are_refused():
    table = pl.DataFrame(SPELT.to_dict("list")).with_columns(pl.lit(0).alias("cost-kg"))
    assert "'cost/kg' and as 'cost-kg'" in fail("predict", "renamed", saved(table))


def test_a_lone_input_of_one_value_has_a_name_unless_that_is_an_exporters():
    np.testing.assert_allclose(predicted("lone", saved(TABLE)), X[:, 1:2], atol=1e-6)
    assert "has no 'b'" in fail("predict", "lone", saved(TABLE.select("a")))
    np.testing.assert_allclose(predicted("nameless", "rows.csv"), X[:, :1], atol=1e-6)


def test_an_export_of_ours_keeps_its_columns_names():
    def export(table):
        model = milliner.DecisionTreeRegressor(max_depth=3).fit(table, AMOUNTS)
        model.export("ours.onnx")
        succeed("import", "ours.onnx", "--name", name := f"ours-{table.width}")
        return name, model.predict(table)

    table = TABLE.with_columns(kind=KINDS)
    name, expected = export(table)
    np.testing.assert_allclose(predicted(name, saved(table[:, ::-1]))["prediction"], expected)
    # The file takes these less an offset, which a table's own cells would lack.
    table = pl.DataFrame({"serial": 10**12 + np.arange(50)})
    assert "'serial prepared'" in fail("predict", export(table)[0], saved(table))


def test_a_table_that_does_not_fit_is_refused():
    assert "takes 3 values a row" in fail("predict", "kind", saved(TABLE.with_row_index()))
    assert "has no header" in fail("predict", "kind", saved(TABLE, include_header=False))
    assert "'c', 'a'" in fail("predict", "named", saved(TABLE.drop("a")))
    assert "--target" in fail("evaluate", "kind", saved(TABLE))
    labelled = saved(TABLE.with_columns(y=KINDS))
    assert "among the model's answers" in fail("evaluate", "logits", labelled, "--target", "y")


ACCURACY = CLASSIFIER.score(X, KINDS)


@pytest.mark.parametrize(
    ("name", "y", "metric", "expected"),
    [
        ("kind", KINDS, "accuracy", ACCURACY),
        ("kind", KINDS, "log_loss", log_loss(KINDS, CLASSIFIER.predict_proba(X))),
        ("bare", KINDS, "accuracy", ACCURACY),
        ("logits", np.arange(50) % 3, "accuracy", np.mean(X.argmax(1) == np.arange(50) % 3)),
        ("amount", AMOUNTS, "rmse", root_mean_squared_error(AMOUNTS, REGRESSOR.predict(X))),
    ],
)
def test_scores_are_scikit_learns(name, y, metric, expected):
    result = succeed("evaluate", name, saved(TABLE.with_columns(y=y)), "--target", "y")
    assert result["metrics"][metric]["value"] == pytest.approx(expected, rel=1e-5)
