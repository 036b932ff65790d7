"""Tiny models of made-up data from XGBoost's releases, each with the answers of that release.

To add a release, run this file with a Python that has it, pandas and scikit-learn. The cases are
those whose files, or whose meaning, have changed from one release to another.
"""

import base64
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

RELEASES = Path(__file__).parents[1] / "models" / "importers" / "xgboost_releases"

_RANDOM = np.random.RandomState(0)
_X = _RANDOM.normal(size=(120, 2)).round(1)
_Y = _X[:, 0] + _RANDOM.normal(size=120)
_X[::7, 0] = np.nan
_VERSION = tuple(map(int, xgboost.__version__.split(".")[:2]))
_SMALL = {"max_depth": 1, "n_jobs": 1, "verbosity": 0}
_KEPT_ROWS = 12


def _saved(model, rows, answers, ending="json", **more):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"model.{ending}")
        model.save_model(str(path))
        content = path.read_bytes()
    text = content.decode() if ending == "json" else base64.b64encode(content).decode()
    rows = pd.DataFrame(rows)[:_KEPT_ROWS].astype(object).to_numpy().tolist()
    return {ending: text, "rows": rows, "answers": answers[:_KEPT_ROWS].tolist(), **more}


def _booster(y, rows=_X, ending="json", **settings):
    is_frame = isinstance(rows, pd.DataFrame)
    data = xgboost.DMatrix(rows, y, **({"enable_categorical": True} if is_frame else {}))
    booster = xgboost.train({**_SMALL, **settings}, data, 3)
    return _saved(booster, rows, booster.predict(data), ending)


def _stopped_booster():
    seen, unseen = xgboost.DMatrix(_X[:60], _Y[:60]), xgboost.DMatrix(_X[60:], _Y[60:])
    options = {"evals": [(unseen, "unseen")], "early_stopping_rounds": 1, "verbose_eval": False}
    booster = xgboost.train({**_SMALL, "eta": 1, "num_parallel_tree": 2}, seen, 9, **options)
    best = {"iteration_range": (0, booster.best_iteration + 1)}
    if _VERSION < (1, 4):
        best = {"ntree_limit": booster.best_ntree_limit}
    return _saved(booster, _X, booster.predict(xgboost.DMatrix(_X), **best))


def _estimator(kind, y, rows=_X, stops=False, **settings):
    options = {"eval_set": [(rows[60:], y[60:])], "verbose": False}
    if stops:
        (settings if _VERSION >= (1, 6) else options)["early_stopping_rounds"] = 1
    model = kind(n_estimators=9 if stops else 2, learning_rate=1, **_SMALL, **settings)
    model.fit(rows[:60], y[:60], **options)
    if kind is xgboost.XGBRegressor:
        return _saved(model, rows, model.predict(rows))
    labels = model.predict(rows)[:_KEPT_ROWS].tolist()
    return _saved(model, rows, model.predict_proba(rows), labels=labels)


def _cases():
    three, forest = np.digitize(_Y, [-0.5, 0.5]), {"stops": True, "num_parallel_tree": 2}
    yield "logitraw", _booster(_Y > 0, objective="binary:logitraw", base_score=0.3)
    yield "dart", _booster(_Y, booster="dart", rate_drop=0.9)
    yield "stopped booster", _stopped_booster()
    yield "stopped forest", _estimator(xgboost.XGBRegressor, _Y, **forest)
    yield "stopped classes", _estimator(xgboost.XGBClassifier, three, **forest)
    if _VERSION < (1, 6):
        yield "labels", _estimator(xgboost.XGBClassifier, np.where(_Y > 0, "high", "low"))
    if _VERSION < (2, 0):
        marked = np.nan_to_num(_X, nan=999)
        yield "missing", _estimator(xgboost.XGBRegressor, np.isnan(_X[:, 0]), marked, missing=999)
    if _VERSION >= (1, 6):
        codes = pd.DataFrame({"code": pd.Categorical(three)})
        yield "categories", _booster(three == 1, codes, "ubj", tree_method="hist")
    if _VERSION >= (3, 2):
        yield "one class", _booster(0 * _Y, objective="binary:logistic")
    if _VERSION >= (3, 3):
        yield "rate_drop", _booster(_Y, rate_drop=0.9)
        yield "expectile", _booster(_Y, objective="reg:expectileerror", expectile_alpha=0.8)
    if _VERSION >= (3, 4):
        names, numbers = np.array(["São", "b", "東京"]), np.uint16([5, 40_000, 60_000])
        for name, values in (("not ASCII", names), ("unsigned", numbers)):
            frame = pd.DataFrame({"code": pd.Categorical(values[three])})
            yield name, _booster(three == 1, frame, "ubj")


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(case)}" for name, case in _cases())
    (RELEASES / f"{xgboost.__version__}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
