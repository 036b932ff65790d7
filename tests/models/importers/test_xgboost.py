"""Imported XGBoost models, against XGBoost itself."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost

from milliner_models.engines.engine import native_engine
from milliner_models.errors import InvalidInput, MillinerError
from milliner_models.importers.boosted.xgboost import read_xgboost
from milliner_models.inputs.encoder import encode_frame
from milliner_models.store.publishing import checked_files
from tests.support.commands import fail, succeed

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 4)).round(1).astype(np.float32)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + RANDOM.normal(size=400) / 3
X[RANDOM.random(X.shape) < 0.15] = np.nan
TWO, THREE, POSITIVE = SIGNAL > 0.8, np.digitize(SIGNAL, [-0.5, 1]), np.exp(SIGNAL / 2)


def trained(y, data=X, rounds=6, kinds=None, **settings):
    matrix = xgboost.DMatrix(data, y, enable_categorical=True, feature_types=kinds, nthread=1)
    return xgboost.train({"max_depth": 4, "nthread": 1} | settings, matrix, rounds)


def saved(booster):
    return bytes(booster.save_raw("json"))


def read(content):
    return read_xgboost(content, [])


def assert_same_answers(booster, data=X, expected=None):
    description = read(saved(booster))
    rows = encode_frame(data, description.input).values
    expected = booster.inplace_predict(data) if expected is None else expected
    expected = expected.reshape(len(rows), -1)
    outputs = native_engine(description)(rows)
    prediction, probabilities = outputs.prediction, outputs.probabilities
    found = prediction[:, None] if probabilities is None else probabilities[:, -expected.shape[1] :]
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
    assert read(bytes(booster.save_raw("ubj"))).to_json() == description.to_json()
    checked_files(description, rows)
    return description


@pytest.mark.parametrize(
    ("objective", "y", "more"),
    [
        ("reg:squarederror", SIGNAL * 10 + 1e6, {}),
        ("reg:squarederror", SIGNAL, {"tree_method": "exact", "gamma": 5}),
        ("reg:squarederror", SIGNAL, {"num_parallel_tree": 3, "subsample": 0.5}),
        ("reg:squarederror", SIGNAL, {"booster": "dart", "rate_drop": 0.5}),
        ("reg:squarederror", SIGNAL, {"gamma": 1e9}),
        ("reg:squaredlogerror", POSITIVE, {}),
        ("reg:absoluteerror", SIGNAL, {}),
        ("reg:pseudohubererror", SIGNAL, {}),
        ("reg:quantileerror", SIGNAL, {"quantile_alpha": 0.9}),
        ("reg:logistic", TWO, {}),
        ("reg:gamma", POSITIVE, {}),
        ("reg:tweedie", POSITIVE, {}),
        ("count:poisson", POSITIVE.round(), {}),
        ("survival:cox", POSITIVE, {}),
        ("rank:ndcg", THREE, {}),
        ("rank:pairwise", THREE, {}),
        ("rank:map", TWO, {}),
        ("binary:logistic", TWO, {}),
        ("binary:logistic", np.stack([TWO, THREE == 0], axis=1), {}),
        ("binary:logitraw", TWO, {}),
        ("multi:softprob", THREE, {"num_class": 3}),
        ("multi:softprob", THREE, {"num_class": 3, "num_parallel_tree": 2, "base_score": 0.3}),
    ],
)
def test_objectives_and_boosters(objective, y, more):
    assert_same_answers(trained(y, objective=objective, **more))


def test_many_trees_are_added_to_the_last_bit_as_xgboost_adds_them():
    booster = trained(SIGNAL * 1000, rounds=200, max_depth=2)
    found = native_engine(read(saved(booster)))(X).prediction
    np.testing.assert_array_equal(found, booster.inplace_predict(X))


def test_survival_times():
    matrix = xgboost.DMatrix(X, label_lower_bound=POSITIVE, label_upper_bound=POSITIVE)
    assert_same_answers(xgboost.train({"objective": "survival:aft", "nthread": 1}, matrix, 4))


def test_softmax_gives_the_same_labels():
    booster = trained(THREE, objective="multi:softmax", num_class=3)
    labels = native_engine(read(saved(booster)))(X).prediction
    assert np.array_equal(labels, booster.inplace_predict(X))


def test_values_at_and_beside_the_conditions():
    beside = [np.nextafter(X, np.float32(side)) for side in (-9, 9)]
    assert_same_answers(trained(SIGNAL), np.concatenate([X, *beside]))


def frame(names):
    random = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "size": X[:, 0],
            "town": pd.Categorical(random.choice(np.array([*names, None]), len(X))),
            "code": pd.Categorical(random.choice([300, 5, 10], len(X))),
        }
    )
    return table, np.sin(table["town"].cat.codes * 2.0) + (table["code"] == 10) + SIGNAL / 4


@pytest.mark.parametrize("one_hot_below", [1, 100])
def test_named_categories_with_gaps(one_hot_below):
    table, y = frame([f"town {number}" for number in range(45)])
    description = assert_same_answers(trained(y, table, max_cat_to_onehot=one_hot_below), table)
    assert description.input.columns[2].categories == ("5", "10", "300")


def test_categories_known_only_by_their_codes():
    table, y = frame(list("abcdefgh"))
    codes = np.stack([X[:, 0], table["town"].cat.codes.replace(-1, np.nan)], axis=1)
    booster = trained(y, codes, kinds=["q", "c"])
    assert_same_answers(
        booster, np.concatenate([codes, [[0, 8], [0, 500], [0, -1], [0, 1.5], [0, 4.9]]])
    )


def test_a_model_that_stopped_early_is_cut_at_its_best_round():
    model = xgboost.XGBClassifier(early_stopping_rounds=5, learning_rate=0.8, n_jobs=1)
    model.fit(X[:300], THREE[:300], eval_set=[(X[300:], THREE[300:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    assert_same_answers(model.get_booster(), expected=model.predict_proba(X))
    booster, notes = model.get_booster(), []
    read_xgboost(saved(booster), notes)
    assert "set_attr(best_iteration=None)" in notes[0]
    booster.set_attr(best_iteration=None)
    assert_same_answers(booster)


def test_the_older_layout_with_one_base_score():
    booster = trained(TWO, objective="binary:logistic", base_score=0.25)
    older = json.loads(saved(booster))
    older["learner"]["learner_model_param"]["base_score"] = "2.5E-1"
    del older["learner"]["gradient_booster"]["model"]["cats"]
    assert read(json.dumps(older).encode()).to_json() == read(saved(booster)).to_json()


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: trained(SIGNAL, booster="gblinear", max_depth=None), "gblinear"),
        (lambda: trained(TWO, objective="binary:hinge"), "binary:hinge"),
        (lambda: trained(np.stack([SIGNAL, POSITIVE], axis=1)), "2 targets"),
        (
            lambda: trained(
                THREE, objective="multi:softprob", num_class=3, multi_strategy="multi_output_tree"
            ),
            "multi_output_tree",
        ),
        (lambda: trained(*frame(["", "b"])[::-1]), "empty category of 'town'"),
        (lambda: trained(SIGNAL, rounds=0), "no trees"),
    ],
)
def test_what_cannot_be_represented_is_named(make, named):
    with pytest.raises(InvalidInput, match=named):
        read(saved(make()))


def test_names_that_a_release_before_3_4_may_have_cut_short_are_refused():
    model = json.loads(saved(trained(*frame(["São", "b"])[::-1])))
    with pytest.raises(InvalidInput, match=r"'town'.*not ASCII"):
        read(json.dumps(model | {"version": [3, 3, 0]}).encode())


def test_a_later_release_or_an_unknown_entry_is_refused():
    text = saved(trained(SIGNAL, rounds=1))
    with pytest.raises(InvalidInput, match=r"XGBoost 3\.6\.0, which is newer"):
        read(json.dumps(json.loads(text) | {"version": [3, 6, 0]}).encode())
    for neighbour in (b"version", b"objective", b"num_class", b"model", b"tree_info", b"parents"):
        with pytest.raises(InvalidInput, match="'scale', which it does not know"):
            read(text.replace(b'"%b":' % neighbour, b'"scale":2,"%b":' % neighbour))


def test_damaged_ubjson_is_an_error_or_a_sound_model():
    content, refused = bytes(trained(SIGNAL, rounds=1, max_depth=1).save_raw("ubj")), 0
    for place in range(2, len(content), 3):
        for wrong in (b"\xff", b"["):
            try:
                read(content[:place] + wrong + content[place + 1 :])
            except MillinerError:
                refused += 1
    assert refused > len(content) / 3


def test_other_kinds_of_file_say_how_to_save():
    booster = trained(SIGNAL)
    dump = f"[{','.join(booster.get_dump(dump_format='json'))}]".encode()
    for content in (bytes(booster.save_raw("ubj"))[:-9], dump, saved(booster)[:-9], b""):
        with pytest.raises(InvalidInput, match="save_model"):
            read(content)


def test_damage_anywhere_is_an_error_or_a_sound_model():
    table, y = frame(list("abcdefgh"))
    text, refused = saved(trained(y, table, rounds=2, max_depth=2)), 0

    def places(part, path=()):
        keys = part if isinstance(part, dict) else range(len(part))[:2]
        for key in keys:
            yield (*path, key)
            if isinstance(part[key], dict | list):
                yield from places(part[key], (*path, key))

    for *path, last in places(json.loads(text)):
        for wrong in (None, -2, 0, 10**12, "x", [], [[1]]):
            model = part = json.loads(text)
            for key in path:
                part = part[key]
            part[last] = wrong
            try:
                read(json.dumps(model).encode())
            except MillinerError:
                refused += 1
    assert refused > 300


@pytest.mark.parametrize("file", ["model.json", "model.ubj"])
def test_the_import_command(file, tmp_path):
    table, y = frame(list("abcdefgh"))
    booster, store = trained(y > 0.5, table, objective="binary:logistic"), tmp_path / "store"
    booster.save_model(tmp_path / file)
    table[table.columns[::-1]].to_csv(tmp_path / "rows.csv", index=False)
    succeed("import", tmp_path / file, "--name", "m", "--store", store)
    succeed("predict", "m", tmp_path / "rows.csv", "-o", tmp_path / "out.csv", "--store", store)
    found = pd.read_csv(tmp_path / "out.csv")["probability_1"]
    np.testing.assert_allclose(found, booster.inplace_predict(table), atol=1e-6)
    table.set_axis(list("abc"), axis=1).to_csv(tmp_path / "rows.csv", index=False)
    assert "no column 'size'" in fail("predict", "m", tmp_path / "rows.csv", "--store", store)

    trained(TWO, objective="binary:hinge").save_model(tmp_path / "hinge.json")
    assert "binary:hinge" in fail(
        "import", tmp_path / "hinge.json", "--name", "h", "--store", store
    )


def test_a_boolean_column_takes_true_and_false():
    frame = pd.DataFrame({"amount": X[:, 0], "member": SIGNAL > 0})
    booster = trained(SIGNAL, frame)
    table = assert_same_answers(booster, frame).input
    from_text = encode_frame(frame.to_csv(index=False).encode(), table)
    np.testing.assert_array_equal(from_text.values, frame.to_numpy(np.float32))
