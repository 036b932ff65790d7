"""Runs in the peers' environment: `prepare FOLDER` or `time FOLDER THREADS`."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxruntime
import tl2cgen
import treelite
import xgboost
from cases import CASES, SIZES, made_up, objective, seconds_per_call
from formats import as_lightgbm, as_onnx
from own_trees import time_own_trees

_CHECKED_ROWS = 1000


def prepare(folder: Path) -> None:
    if (folder / "answers.npy").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    case = CASES[folder.name]
    kinds = ["q"] * (case.features - case.categories) + ["c"] * case.categories
    X, y = made_up(case, case.rows, seed=1)
    data = xgboost.DMatrix(X, y, feature_types=kinds, enable_categorical=True)
    booster = xgboost.train(case.settings | objective(case), data, case.rounds)
    booster.save_model(folder / "model.json")

    model = treelite.frontend.load_xgboost_model(folder / "model.json")
    notes = folder / "branches.json"
    tl2cgen.annotate_branch(model, tl2cgen.DMatrix(X), notes)
    settings = {"parallel_comp": 16, "quantize": 1, "annotate_in": str(notes)}
    tl2cgen.export_lib(model, "gcc", folder / "model.so", settings, options=["-march=native"])

    rows = made_up(case, max(SIZES), seed=2)[0]
    np.save(folder / "rows.npy", rows)
    answers = booster.inplace_predict(rows[:_CHECKED_ROWS])
    np.save(folder / "answers.npy", answers.reshape(_CHECKED_ROWS, -1))


def _predictors(folder: Path, threads: int) -> dict[str, Callable[[Any], Any]]:
    case = CASES[folder.name]
    saved = json.loads((folder / "model.json").read_text())["learner"]["gradient_booster"]["model"]
    booster = xgboost.Booster({"nthread": threads}, model_file=folder / "model.json")
    light = lightgbm.Booster(model_str=as_lightgbm(saved, case))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(as_onnx(saved, case), options)
    compiled = tl2cgen.Predictor(folder / "model.so", nthread=threads)
    return {
        "XGBoost": lambda X: booster.inplace_predict(X, validate_features=False),
        "LightGBM": lambda X: light.predict(X, num_threads=threads),
        "onnxruntime": lambda X: session.run(["y"], {"x": X})[0],
        "TL2cgen": lambda X: compiled.predict(tl2cgen.DMatrix(X)),
    }


def measure(folder: Path, threads: int) -> None:
    X, expected = np.load(folder / "rows.npy"), np.load(folder / "answers.npy")
    times = {}
    for name, predict in _predictors(folder, threads).items():
        found = predict(X[: len(expected)]).reshape(expected.shape)
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=name)
        times[name] = {size: seconds_per_call(predict, X, size) for size in SIZES}
    print(json.dumps(times | time_own_trees(CASES[folder.name], X, threads)))


if __name__ == "__main__":
    if sys.argv[1] == "prepare":
        prepare(Path(sys.argv[2]))
    else:
        measure(Path(sys.argv[2]), int(sys.argv[3]))
