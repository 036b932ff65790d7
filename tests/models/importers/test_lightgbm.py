"""Imported LightGBM models, against LightGBM itself."""

import re

import lightgbm
import numpy as np
import pandas as pd
import pytest

from milliner_models.errors import InvalidInput, MillinerError
from milliner_models.importers.boosted.lightgbm import read_lightgbm
from milliner_models.inputs.encoder import encode_frame
from milliner_models.runtimes.described import model_of
from milliner_models.store.publishing import checked_files
from tests.support.lightgbm_models import POSITIVE, SIGNAL, THREE, TWO, X, saved, trained

NEAR_ZERO = float(np.float32(1e-35))
ODD_VALUES = [0, np.nan, NEAR_ZERO, -NEAR_ZERO, 1e-34, -1e-34, 0.15, np.inf, -np.inf, 1e200]
ROWS = np.concatenate([X, np.random.default_rng(1).choice(ODD_VALUES, (200, 4))])
FOREST = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}


def assert_same_answers(booster, data=ROWS, categories=()):
    description = read_lightgbm(saved(booster), [], categories)
    answer = model_of(description).predict(data)
    expected = booster.predict(data, num_threads=1).reshape(len(data), -1)
    found = np.reshape(answer.probabilities or answer.predictions, (len(data), -1))
    np.testing.assert_allclose(found[:, -expected.shape[1] :], expected, rtol=1e-7, atol=1e-12)
    checked_files(description, encode_frame(data, description.input).values)
    return description


@pytest.mark.parametrize(
    ("objective", "y", "more"),
    [
        *((name, SIGNAL, {}) for name in ("l2", "l1", "huber", "fair", "quantile", "mape")),
        *((name, POSITIVE, {}) for name in ("poisson", "gamma", "tweedie")),
        *((name, TWO, {}) for name in ("binary", "cross_entropy", "cross_entropy_lambda")),
        *((name, THREE, {}) for name in ("lambdarank", "rank_xendcg")),
        ("l2", SIGNAL * 10, {"reg_sqrt": True}),
        ("poisson", POSITIVE, {"reg_sqrt": True}),
        ("binary", TWO, {"sigmoid": 0.7}),
        ("multiclass", THREE, {"num_class": 4}),
        ("multiclassova", THREE, {"num_class": 3, "sigmoid": 2}),
        ("multiclass", THREE, {"num_class": 3, **FOREST}),
        ("poisson", POSITIVE, FOREST),
        ("l2", SIGNAL, {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}),
        ("l2", SIGNAL, {"zero_as_missing": True}),
        ("l2", SIGNAL, {"use_missing": False}),
        ("l2", SIGNAL, {"monotone_constraints": [1, 0, 0, 0]}),
        ("l2", SIGNAL, {"min_gain_to_split": 1e9}),
        ("l2", np.isnan(X[:, 0]), {}),
        (lambda scores, data: (scores - data.get_label(), np.ones(len(X))), SIGNAL, {}),
    ],
)
def test_objectives_and_settings(objective, y, more):
    assert_same_answers(trained(y, objective=objective, **more))


def test_a_model_that_stopped_early_gives_its_best_round():
    model = lightgbm.LGBMClassifier(learning_rate=0.9, early_stopping_round=3, n_jobs=1, verbose=-1)
    model.fit(X[:300], THREE[:300], eval_X=X[300:], eval_y=THREE[300:])
    assert 0 < model.best_iteration_ < 50
    assert_same_answers(model.booster_)


@pytest.mark.parametrize("seed", range(3))
def test_values_that_float32_would_merge_go_as_in_lightgbm(seed):
    random = np.random.default_rng(seed)
    milliseconds = 1.7e12 + random.integers(900, size=400)
    # These differences are equal but for their last bits, and LightGBM splits between them.
    change = np.subtract(*random.normal(size=(2, 400)).round(1))
    rows = np.stack([milliseconds, change, np.exp(random.normal(size=400) * 150)], axis=1)
    booster = trained(random.normal(size=400), rows)
    splits = booster.trees_to_dataframe().dropna(subset="threshold")
    features, thresholds = splits["split_feature"].str[-1].astype(int), splits["threshold"]
    blocks = [rows]
    for side in (thresholds, -np.inf, np.inf):
        blocks.append(block := rows[: len(splits)].copy())
        block[np.arange(len(splits)), features] = np.nextafter(thresholds, side)
    assert_same_answers(booster, np.concatenate(blocks))


@pytest.mark.parametrize("more", [{}, {"max_cat_to_onehot": 50}, {"zero_as_missing": True}])
def test_categories_known_only_by_their_codes(more):
    codes = np.random.default_rng(1).choice([0, 1, 2, 31, 32, 70, 200, np.nan], len(X))
    rows = np.stack([X[:, 0], codes], axis=1)
    booster = trained(np.sin(np.nan_to_num(codes, nan=4)) + SIGNAL / 5, rows, codes=[1], **more)
    odd = [[0, code] for code in (3, 500, -1, -7, 1.5, 31.999999999, 1e9)]
    assert_same_answers(booster, np.concatenate([rows, odd]))


def frame():
    random = np.random.default_rng(1)
    towns = np.array(["São Paulo", "東京", "NA", None, *(f"town {n}" for n in range(40))])
    levels = ["low", "mid", "high", "top"]
    table = pd.DataFrame(
        {
            "größe (cm)": X[:, 0],
            "a=b　c": SIGNAL > 0,
            "town": pd.Categorical(random.choice(towns, len(X))),
            "visits": random.integers(3, size=len(X)),
            "code": pd.Categorical(random.choice([300, 5, 10], len(X))),
            "constant": pd.Categorical(["same"] * len(X)),
            "level": pd.Categorical(random.choice(levels, len(X)), levels, ordered=True),
        }
    )
    y = np.sin(table["town"].cat.codes * 2.0) + (table["code"] == 10) + table["visits"] / 3
    return table, y + table["level"].cat.codes / 2 + SIGNAL / 4


def test_pandas_categories_find_their_columns():
    table, y = frame()
    booster, notes = trained(y, table), []
    table["town"] = pd.Categorical(["unseen"] * 9 + [*table["town"][9:]])
    columns = assert_same_answers(booster, table).input.columns
    assert [column.categories for column in columns[3:]] == [
        (),
        ("5", "10", "300"),
        ("same",),
        ("low", "mid", "high", "top"),
    ]
    read_lightgbm(saved(booster), notes)
    assert notes == ["Its categories go by name in 'town', 'code', 'constant', 'level'."]


def test_categories_that_could_be_of_two_columns_must_be_named():
    table, y = frame()
    table = table[["town", "visits", "code"]]
    booster = trained(y, table, codes=[0, 1, 2])
    with pytest.raises(InvalidInput, match=r"could be 'visits' or 'code'.*--categories"):
        read_lightgbm(saved(booster), [])
    assert_same_answers(booster, table, ["code", "Town"])
    for wrong, said in (
        (["town"], "had 2 columns"),
        (["town", "cod"], "'cod' is not one"),
    ):
        with pytest.raises(InvalidInput, match=said):
            read_lightgbm(saved(booster), [], wrong)


def test_an_ordered_category_is_not_given_to_a_column_of_codes():
    table, y = frame()
    stars = table["level"].cat.rename_categories([1, 2, 3, 4])
    table = pd.DataFrame({"zone": table["visits"], "stars": stars})
    booster = trained(y, table, codes=["zone"])
    with pytest.raises(InvalidInput, match="could be 'zone' or 'stars'"):
        read_lightgbm(saved(booster), [])
    assert_same_answers(booster, table, ["stars"])


def test_a_file_with_the_line_ends_of_windows():
    text = saved(trained(*frame()[::-1]))
    windows = read_lightgbm(text.replace(b"\n", b"\r\n"), [])
    assert windows.to_json() == read_lightgbm(text, []).to_json()


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: saved(trained(SIGNAL, linear_tree=True)), "linear trees"),
        (lambda: saved(trained(SIGNAL, start=trained(SIGNAL), zero_as_missing=True)), "some trees"),
        (lambda: saved(trained(SIGNAL)).replace(b"=v4", b"=v5"), "version v5"),
        (lambda: saved(trained(SIGNAL)).replace(b"=regression", b"=cox"), "objective cox"),
        (lambda: saved(trained(SIGNAL)).replace(b"=regression", b"=regression log"), "'log'"),
        (lambda: saved(trained(SIGNAL)).replace(b"label_index", b"bias"), "'bias'"),
        (lambda: saved(trained(SIGNAL)).replace(b"shrinkage", b"leaf_scale"), "'leaf_scale'"),
        (
            lambda: saved(
                trained(TWO, pd.DataFrame({"c": pd.Categorical(np.where(TWO, "", "a"))}))
            ),
            "empty category of 'c'",
        ),
    ],
)
def test_what_cannot_be_represented_is_named(make, named):
    with pytest.raises(InvalidInput, match=named):
        read_lightgbm(make(), [])


def test_a_file_that_is_cut_short_is_refused():
    text = saved(trained(*frame()[::-1], rounds=2))
    marks = (b"\nTree=1", b"_categorical:[", b'"town 7')
    for end in (*range(0, text.index(b"end of trees"), 97), *map(text.index, marks), -999):
        with pytest.raises(InvalidInput, match="damaged"):
            read_lightgbm(text[:end], [])


def test_damage_anywhere_is_an_error_or_a_sound_model():
    text, refused = saved(trained(*frame()[::-1], rounds=1, num_leaves=4)), 0
    for value in re.finditer(rb"(?<=[= ])[^ \n]+", text[: text.index(b"end of trees")]):
        for wrong in (b"", b"-2", b"0", b"1", b"1000000000000", b"x", b"nan"):
            try:
                read_lightgbm(text[: value.start()] + wrong + text[value.end() :], [])
            except MillinerError:
                refused += 1
    assert refused > 150
