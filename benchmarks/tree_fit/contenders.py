"""One contender's process: reads a job a line, fits, and answers with time, memory and loss.

Peers run this file in their own environment, so it imports nothing of Milliner's at the top.
"""

import ctypes
import gc
import importlib
import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

DEPTH, RATE, RIDGE, LEAST_HESSIAN, BINS = 6, 0.1, 1.0, 1.0, 255

_WARMING_ROWS = 200
_SECONDS_OF_REPEATS, _MOST_REPEATS = 0.4, 5


class Job(NamedTuple):
    model: str
    X: Any
    y: Any
    levels: list[int]
    classes: int
    trees: int
    threads: int


Predict = Callable[[Any], Any]


def milliner(job: Job) -> Predict:
    from milliner_training.core.examples import Examples
    from milliner_training.core.learner import Context
    from milliner_training.core.metrics import predict_scores
    from milliner_training.core.registry import make_learner

    settings: dict[str, dict[str, object]] = {
        "boosting": {
            "max_depth": DEPTH,
            "max_leaf_nodes": None,
            "learning_rate": RATE,
            "reg_lambda": RIDGE,
            "min_child_weight": LEAST_HESSIAN,
            "min_samples_leaf": 1,
            "subsample": 1.0,
            "colsample_bytree": 1.0,
            "max_bins": BINS,
        },
        "forest, same settings": {
            "min_samples_leaf": 1,
            "max_features": "sqrt" if job.classes else None,
        },
    }
    chosen = settings.get(job.model, {}) | {"n_estimators": job.trees}
    examples = Examples(
        job.X,
        job.y,
        "classification" if job.classes else "regression",
        job.classes or 1,
        tuple(job.levels),
    )
    learner = make_learner(job.model.split(",")[0], chosen)
    fitted = learner.fit(examples, Context(threads=job.threads))
    return lambda X: predict_scores(fitted.predictor, X)


def xgboost(job: Job) -> Predict:
    peer = importlib.import_module("xgboost")
    objective = {0: "reg:squarederror", 2: "binary:logistic"}.get(job.classes, "multi:softprob")
    settings = {
        "objective": objective,
        "num_class": job.classes * (job.classes > 2),
        "tree_method": "hist",
        "max_depth": DEPTH,
        "eta": RATE,
        "lambda": RIDGE,
        "min_child_weight": LEAST_HESSIAN,
        "max_bin": BINS,
        "nthread": job.threads,
    }
    table = peer.QuantileDMatrix(
        job.X,
        job.y,
        feature_types=["c" if count else "q" for count in job.levels],
        enable_categorical=True,
        max_bin=BINS,
        nthread=job.threads,
    )
    predict: Predict = peer.train(settings, table, job.trees).inplace_predict
    return predict


def lightgbm(job: Job) -> Predict:
    peer = importlib.import_module("lightgbm")
    settings = {
        "objective": {0: "regression", 2: "binary"}.get(job.classes, "multiclass"),
        "num_class": job.classes if job.classes > 2 else 1,
        "max_depth": DEPTH,
        "num_leaves": 2**DEPTH,
        "learning_rate": RATE,
        "lambda_l2": RIDGE,
        "min_sum_hessian_in_leaf": LEAST_HESSIAN,
        "min_data_in_leaf": 1,
        "max_bin": BINS,
        "num_threads": job.threads,
        "verbose": -1,
    }
    categories = [column for column, count in enumerate(job.levels) if count]
    table = peer.Dataset(job.X, job.y, categorical_feature=categories, params=settings)
    predict: Predict = peer.train(settings, table, job.trees, keep_training_booster=True).predict
    return predict


def sklearn(job: Job) -> Predict:
    peer = importlib.import_module("sklearn.ensemble")
    role = "Classifier" if job.classes else "Regressor"
    if job.model == "adaboost":
        model = getattr(peer, f"AdaBoost{role}")(n_estimators=job.trees, random_state=0)
    else:
        model = getattr(peer, f"RandomForest{role}")(job.trees, n_jobs=job.threads, random_state=0)

    def filled(X: Any) -> Any:
        """Its AdaBoost refuses gaps."""
        return np.nan_to_num(X, nan=-1e9) if job.model == "adaboost" else X

    model.fit(filled(job.X), job.y)
    return lambda X: (model.predict_proba if job.classes else model.predict)(filled(X))


def _megabytes(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def _measure(fit: Callable[[Job], Predict], job: Job) -> tuple[Predict, dict[str, float]]:
    """The best time, and how far the first fit raised the process's memory at its peak."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    resting, peaks = _megabytes("VmRSS"), []
    seconds: list[float] = []
    while sum(seconds) < _SECONDS_OF_REPEATS and len(seconds) < _MOST_REPEATS:
        start = time.perf_counter()
        predict = fit(job)
        seconds.append(time.perf_counter() - start)
        peaks.append(_megabytes("VmHWM"))
    return predict, {"seconds": min(seconds), "megabytes": peaks[0] - resting}


def _score(answers: Any, y: Any, classes: int) -> dict[str, float]:
    answers = np.asarray(answers, np.float64).reshape(len(y), -1)
    if not classes:
        return {"loss": float(np.sqrt(np.mean((answers[:, 0] - y) ** 2)))}
    if answers.shape[1] == 1:
        answers = np.hstack([1 - answers, answers])
    right = np.maximum(answers[np.arange(len(y)), y], np.finfo(np.float64).eps)
    return {"loss": -np.log(right).mean(), "accuracy": (answers.argmax(axis=1) == y).mean()}


def _answer(fit: Callable[[Job], Predict], path: str, **asked: Any) -> dict[str, float]:
    with np.load(path) as table:
        X, y, learned = table["X"], table["y"], int(table["learned"])
        job = Job(
            X=X[:learned],
            y=y[:learned],
            levels=table["levels"].tolist(),
            classes=int(table["classes"]),
            **asked,
        )
    # Imports, and loading compiled code, are not part of a fit.
    fit(job._replace(X=X[:_WARMING_ROWS], y=y[:_WARMING_ROWS], trees=1))
    predict, costs = _measure(fit, job)
    return costs | _score(predict(X[learned:]), y[learned:], job.classes)


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(_answer(globals()[sys.argv[1]], **json.loads(line))), flush=True)
