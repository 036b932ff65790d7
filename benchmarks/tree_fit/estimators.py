"""One library's estimators on one table: `estimators.py LIBRARY TABLE.npz KIND...` prints JSON.

Peers run this file in their own environment, so it imports nothing of Milliner's at the top.
"""

import importlib
import json
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from contenders import DEPTH, LEAST_HESSIAN, RATE, RIDGE

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.timing import least_ms

_THREADS = 2
_TREES = 20
_SECONDS_OF_REPEATS = 0.03


def _estimator(library: str, kind: str, role: str) -> Any:
    """Every library gets the same settings."""

    def named(name: str, module: str = "ensemble") -> Any:
        home = f"sklearn.{module}" if library == "sklearn" else library
        return getattr(importlib.import_module(home), name + role)

    if kind == "boosting":
        shared = {"max_depth": DEPTH, "learning_rate": RATE}
        if library == "sklearn":
            own = {"max_leaf_nodes": None, "min_samples_leaf": 1, "early_stopping": False}
            return named("HistGradientBoosting")(**shared, **own, l2_regularization=RIDGE)
        shared |= {"reg_lambda": RIDGE, "min_child_weight": LEAST_HESSIAN, "n_jobs": _THREADS}
        if library == "lightgbm":
            return named("LGBM")(**shared, num_leaves=2**DEPTH, min_child_samples=1, verbose=-1)
        if library == "xgboost":
            return named("XGB")(**shared, enable_categorical=True)
        return named("GradientBoosting")(**shared)
    tree = named("DecisionTree", "tree")(random_state=0)
    features = "sqrt" if role == "Classifier" else None
    forest = named("RandomForest")(_TREES, min_samples_leaf=1, max_features=features)
    if kind == "stacking":
        model = named("Stacking")([("tree", tree), ("forest", forest)], cv=3)
    else:
        bag, stumps = named("Bagging")(n_estimators=_TREES), named("AdaBoost")(n_estimators=_TREES)
        model = {"tree": tree, "forest": forest, "bagging": bag, "adaboost": stumps}[kind]
    return _with_jobs(model, _THREADS)


def _with_jobs(model: Any, jobs: int) -> Any:
    return model.set_params(n_jobs=jobs) if "n_jobs" in model.get_params() else model


def _forms(X: Any, levels: list[int], kind: str) -> Iterator[tuple[str, Any]]:
    """Only the boosting peers take categories, and only they and some others take gaps."""
    filled = np.nan_to_num(X, nan=-1).astype(np.float64)
    yield "array", filled
    frame = pd.DataFrame(filled).add_prefix("column")
    yield "frame", frame
    if kind == "boosting" and any(levels):
        names = [name for name, count in zip(frame, levels, strict=True) if count]
        words = {name: ("level" + frame[name].astype(str)).astype("category") for name in names}
        yield "categories", frame.assign(**words)


def _seconds(work: Callable[[], object]) -> float:
    return least_ms(work, _SECONDS_OF_REPEATS, 1)[0] / 1000


def _measure(model: Any, X: Any, y: Any, learned: int) -> dict[str, float]:
    method = "predict_proba" if y.dtype.kind == "i" else "predict"
    # Imports, and loading compiled code, are not part of a fit.
    model.fit(X[:100], y[:100]).predict(X[:1])
    found = {"fit": _seconds(lambda: model.fit(X[:learned], y[:learned]))}
    found["score"] = model.score(X[learned:], y[learned:])
    batches = {"1 row": X[-1:], "100 rows": X[-100:], "all rows": X}
    # A peer is often quicker on a few rows with one thread, so each gets its better time.
    for jobs in (_THREADS, 1):
        predict = getattr(_with_jobs(model, jobs), method)
        for name, rows in batches.items():
            found[name] = min(found.get(name, np.inf), _seconds(partial(predict, rows)))
    return found


def _main(library: str, path: str, *kinds: str) -> None:
    with np.load(path) as table:
        X, y, levels, learned = table["X"], table["y"], table["levels"], int(table["learned"])
    role = "Classifier" if y.dtype.kind == "i" else "Regressor"
    results = {
        f"{kind} {form}": _measure(_estimator(library, kind, role), rows, y, learned)
        for kind in kinds
        for form, rows in _forms(X, levels.tolist(), kind)
    }
    print(json.dumps(results))


if __name__ == "__main__":
    _main(*sys.argv[1:])
