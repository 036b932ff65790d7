"""Estimators on frames as people have them, and on their way to files and to a store."""

import json
import runpy
import sys

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import milliner
from milliner_models.errors import InvalidInput
from tests.support.needs import PENGUINS, ROOT

TABLE = pd.read_csv(PENGUINS)
X, SPECIES = TABLE.drop(columns="species"), TABLE["species"]


def boosted(X=X, y=SPECIES):
    return milliner.GradientBoostingClassifier(n_estimators=10, random_state=0).fit(X, y)


def test_every_form_of_a_table_gives_one_model():
    expected = boosted().predict_proba(X)
    polars = pl.read_csv(PENGUINS, null_values="NA").drop("species")
    categorical = X.astype({"island": "category", "sex": "category"})
    for same in (polars, polars.lazy(), categorical, X.convert_dtypes(), polars.to_dicts()):
        assert np.array_equal(boosted(same).predict_proba(same), expected)
        assert np.array_equal(boosted().predict_proba(same), expected)
    assert np.array_equal(boosted(X.to_numpy()).predict_proba(X.to_numpy()), expected)


def test_columns_are_found_by_name():
    model = boosted()
    assert model.feature_names_in_.tolist() == list(X.columns)
    assert np.array_equal(model.predict(TABLE[TABLE.columns[::-1]]), model.predict(X))
    with pytest.raises(InvalidInput, match="island"):
        model.predict(X.drop(columns="island"))
    unseen, missing = (model.predict_proba(X.assign(island=value)) for value in ("Mars", None))
    assert np.array_equal(unseen, missing)


@pytest.mark.parametrize(
    "labels", [[False, True], [2, 10], ["01", "1"], ["é", "日本"], [1.0, 2.0]], ids=str
)
def test_labels_keep_their_value_and_type(labels, tmp_path):
    y = np.array(labels)[(SPECIES == "Gentoo").to_numpy(int)]
    model = boosted(y=y)
    model.export(tmp_path / "model.json")
    found = milliner.load(tmp_path / "model.json").predict(X).predictions
    assert found == model.predict(X).tolist()
    assert type(found[0]) is type(labels[0])
    assert model.score(X, y) > 0.98


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_row_with_no_class_is_named(gap):
    y = SPECIES.astype(object)
    y[7] = gap
    with pytest.raises(InvalidInput, match="row 7"):
        boosted(y=y)


def test_timestamps_that_float32_would_merge():
    seconds = 1.7e9 + np.arange(100.0)[:, None]
    model = milliner.DecisionTreeClassifier().fit(seconds, np.arange(100) >= 37)
    assert model.predict(seconds).sum() == 63
    assert model.predict(seconds.tolist()).sum() == 63


FORMS = {
    "array": lambda frame: frame.select_dtypes("number").to_numpy(),
    "lists": lambda frame: frame.select_dtypes("number").to_numpy().tolist(),
    "numbers": lambda frame: frame.select_dtypes("number"),
    "frame": lambda frame: frame,
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list"), strict=False),
    "dicts": lambda frame: frame.to_dict("records"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("value", [np.inf, -1e39])
def test_a_value_too_large_is_refused_by_its_column(form, value):
    bad = X.copy()
    bad.loc[7, "bill_depth_mm"] = value
    name = "x1" if form in ("array", "lists") else "bill_depth_mm"
    for attempt in (boosted, boosted(FORMS[form](X)).predict):
        with pytest.raises(InvalidInput, match=f"{name}.*too large"):
            attempt(FORMS[form](bad))


def test_publishing(tmp_path):
    model = boosted()
    assert model.publish("penguins", tmp_path).version == 1
    served = milliner.load("penguins", store=tmp_path).predict(X)
    assert served.predictions == model.predict(X).tolist()
    with pytest.raises(InvalidInput, match=r"\.onnx or \.json"):
        model.export(tmp_path / "model.pkl")
    with pytest.raises(NotFittedError):
        milliner.MLPRegressor().publish("penguins", tmp_path)


def test_the_example_script(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(PENGUINS), "species", str(tmp_path / "out")])
    runpy.run_path(str(ROOT / "training" / "scripts" / "train_forest.py"))
    assert "Accuracy out of bag: 0.9" in capsys.readouterr().out

    session = onnxruntime.InferenceSession(tmp_path / "out" / "model.onnx")
    notes = session.get_modelmeta().custom_metadata_map
    numbers, categories = (
        json.loads(notes[f"milliner.{key}"]) for key in ("numbers", "categories")
    )
    feed = {
        "numbers": X[numbers].to_numpy(np.float32),
        "categories": X[categories].fillna("").to_numpy(object),
    }
    labels = session.run(["prediction"], feed)[0]
    assert (labels == SPECIES).mean() > 0.97
    assert labels.tolist() == milliner.load(tmp_path / "out" / "model.json").predict(X).predictions


def test_a_model_fitted_to_dicts_finds_a_frames_columns_by_name():
    numbers = X[["bill_length_mm", "body_mass_g"]]
    model = boosted(numbers.to_dict("records"))
    assert (model.predict(numbers.iloc[:, ::-1]) == model.predict(numbers)).all()


def test_a_stack_learns_a_target_that_float32_would_merge(tmp_path):
    rows = np.random.default_rng(0).normal(size=(80, 2))
    moments = 1.7e9 + 10 * rows[:, 0]
    stack = milliner.StackingRegressor(random_state=0).fit(rows, moments)
    assert stack.score(rows, moments) > 0.99
    stack.export(tmp_path / "stack.onnx")
