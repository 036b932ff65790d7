"""The models, their data and the stopwatch, for both sides."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SIZES = (1, 256, 100_000)
GAPS = 0.1

_SECONDS = 0.25


class Case(NamedTuple):
    features: int
    # 1 for regression.
    classes: int
    rounds: int
    settings: dict[str, Any]
    categories: int = 0
    rows: int = 20_000


_FOREST = {"eta": 1, "lambda": 0, "subsample": 0.63, "colsample_bynode": 0.3, "max_depth": 40}
CASES = {
    "boosted": Case(30, 2, 100, {"max_depth": 6, "eta": 0.1}),
    "boosted-small": Case(10, 2, 20, {"max_depth": 3, "eta": 0.3}),
    "boosted-classes": Case(16, 5, 50, {"max_depth": 4, "eta": 0.1}),
    "boosted-deep": Case(100, 1, 100, {"max_depth": 9, "eta": 0.1}),
    "boosted-categories": Case(14, 2, 100, {"max_depth": 6, "eta": 0.1}, categories=6),
    "forest": Case(30, 1, 1, _FOREST | {"num_parallel_tree": 100, "min_child_weight": 5}),
}


def objective(case: Case) -> dict[str, Any]:
    """As XGBoost has it."""
    if case.classes > 2:
        return {"objective": "multi:softprob", "num_class": case.classes, "base_score": 0}
    if case.classes == 2:
        return {"objective": "binary:logistic", "base_score": 0.5}
    return {"objective": "reg:squarederror", "base_score": 0}


def made_up(case: Case, rows: int, seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Rows with gaps, the last columns categories of 40 levels, and targets."""
    law, random = np.random.default_rng(0), np.random.default_rng(seed)
    X = random.standard_normal((rows, case.features), np.float32)
    signal = np.tanh(X @ law.normal(size=(case.features, 8)) / 3) @ law.normal(size=8)
    signal += X[:, 0] * X[:, 1] + random.normal(size=rows) / 2
    for column in range(case.features - case.categories, case.features):
        X[:, column] = law.permutation(40)[np.clip(X[:, column] * 8 + 20, 0, 39).astype(int)]
    X[random.random(X.shape) < GAPS] = np.nan
    if case.classes == 1:
        return X, signal
    return X, np.digitize(signal, np.quantile(signal, np.arange(1, case.classes) / case.classes))


def seconds_per_call(predict: Callable[[Any], object], X: NDArray[Any], size: int) -> float:
    """The best of several passes. Each call gets other rows, as it would in a server."""
    batches = [X[start : start + size] for start in range(0, len(X) - size + 1, size)]
    batches = batches[: 2000 if size == 1 else 20]
    predict(X[: min(size, 256)])
    passes: list[float] = []
    while len(passes) < 2 or sum(passes) < _SECONDS:
        start = time.perf_counter()
        for batch in batches:
            predict(batch)
        passes.append(time.perf_counter() - start)
        if passes[0] > 4 * _SECONDS:
            break
    return min(passes) / len(batches)
