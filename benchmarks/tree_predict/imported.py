"""Imported XGBoost and LightGBM models, against the library that trained each of them.

Both sides are timed through their Python calls, on float64 rows with gaps. Milliner's call also
checks the rows and gives lists, where the libraries give arrays. `difference` is the greatest
between their answers, as a share of the answer where that is over 1.
"""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import xgboost

from benchmarks.harness import MILLINER, print_table, run_measured
from benchmarks.timing import median_ms
from benchmarks.tree_predict.cases import CASES, Case, made_up, objective, seconds_per_call
from milliner_models.importers.importing import import_model
from milliner_models.runtimes.loader import load_runtime
from milliner_models.store import Store

SIZES = (1, 50, 20_000)
LIBRARIES = ("XGBoost", "LightGBM")

_LARGE = Case(30, 1, 1000, {"max_depth": 8, "eta": 0.02})
# A library's idle threads spin for a moment, and would take a core from the other side.
_SETTLING_SECONDS = 0.05


def compare_predictions(folder: Path, names: Sequence[str], threads: int, target: float) -> None:
    header = ["library", "model", "difference", "rows", "Milliner (µs)", "library (µs)", "ratio"]
    rows = (
        row
        for library in LIBRARIES
        for name in names
        for row in _predictions(library, name, folder, threads, target)
    )
    print_table([*header, f"{target:g}x"], rows)


def compare_loading(folder: Path) -> None:
    header = ["large model", "MB", "milliner import (s)", "Milliner's load (ms)", "library's (ms)"]
    files = [model_file(library, "large", folder) for library in LIBRARIES]
    print_table(header, map(_loading, [*files, files[0].with_suffix(".ubj")]))


def model_file(library: str, name: str, folder: Path) -> Path:
    """It is trained on first use."""
    path = folder / f"{name}.{'json' if library == 'XGBoost' else 'txt'}"
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    case = CASES.get(name, _LARGE)
    X, y = made_up(case, case.rows, seed=1)
    numbers = case.features - case.categories
    if library == "XGBoost":
        kinds = ["q"] * numbers + ["c"] * case.categories
        data = xgboost.DMatrix(X, y, feature_types=kinds, enable_categorical=True)
        booster = xgboost.train(case.settings | objective(case), data, case.rounds)
        booster.save_model(path.with_suffix(".ubj"))
        booster.save_model(path)
    else:
        dataset = lightgbm.Dataset(X, y, categorical_feature=list(range(numbers, case.features)))
        rounds = case.rounds * case.settings.get("num_parallel_tree", 1)
        lightgbm.train(_lightgbm_settings(case), dataset, rounds).save_model(path)
    return path


def _lightgbm_settings(case: Case) -> dict[str, Any]:
    name = {1: "regression", 2: "binary"}.get(case.classes, "multiclass")
    leaves = min(2 ** case.settings["max_depth"] - 1, 1023)
    settings = {"objective": name, "num_leaves": leaves, "eta": case.settings["eta"], "verbose": -1}
    if "num_parallel_tree" in case.settings:
        settings |= {"boosting": "rf", "bagging_freq": 1, "subsample": case.settings["subsample"]}
    return settings | ({"num_class": case.classes} if case.classes > 2 else {})


def _library_call(path: Path, threads: int) -> Callable[[Any], Any]:
    if path.suffix == ".txt":
        return partial(lightgbm.Booster(model_file=path).predict, num_threads=threads)
    booster = xgboost.Booster({"nthread": threads}, model_file=path)
    return partial(booster.inplace_predict, validate_features=False)


def _predictions(
    library: str, name: str, folder: Path, threads: int, target: float
) -> Iterator[list[object]]:
    path = model_file(library, name, folder)
    with tempfile.TemporaryDirectory() as location:
        import_model(store := Store(location), name, str(path))
        ours = load_runtime(store, store.manifest(name), threads).predict
    theirs = _library_call(path, threads)
    X = made_up(CASES[name], max(SIZES), seed=2)[0].astype(np.float64)
    answer, expected = ours(X), theirs(X).reshape(len(X), -1)
    found = np.reshape(answer.probabilities or answer.predictions, (len(X), -1))
    differences = abs(found[:, -expected.shape[1] :] - expected) / np.maximum(abs(expected), 1)
    for size in SIZES:
        time.sleep(_SETTLING_SECONDS)
        own, other = (seconds_per_call(call, X, size) for call in (ours, theirs))
        times = [f"{seconds * 1e6:,.0f}" for seconds in (own, other)]
        verdict = f"{other / own:.1f}", "met" if other / own >= target else "missed"
        yield [library, name, f"{differences.max():.0e}", f"{size:,}", *times, *verdict]


def _loading(path: Path) -> list[object]:
    with tempfile.TemporaryDirectory() as location:
        command = "import", path, "--name", "large", "--store", location
        seconds, _ = run_measured(path.parent, *MILLINER, *command)
        store = Store(location)
        ours = median_ms(lambda: load_runtime(store, store.manifest("large"), 1), least_calls=3)
    theirs = median_ms(lambda: _library_call(path, 1), least_calls=3)
    megabytes = path.stat().st_size / 1e6
    return [path.name, f"{megabytes:.0f}", f"{seconds:.1f}", f"{ours:.0f}", f"{theirs:.0f}"]
