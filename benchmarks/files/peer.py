"""Runs in the peers' environment, in the folder that holds the files."""

import functools
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa  # type: ignore[import-not-found]
import pyarrow.csv  # type: ignore[import-not-found]
import xgboost

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.timing import median_ms

_LEVELS = {"plan": 4, "device": 12, "country": 60, "city": 500}
_PIECES = 10
_NUMBERS = {"mixed": 8, "numbers": 30, "wide": 500, "text": 2}
_READERS = {
    ".csv": [functools.partial(pd.read_csv, engine=engine) for engine in ("pyarrow", "c")],
    ".parquet": [pd.read_parquet],
    ".json": [pd.read_json],
    ".jsonl": [functools.partial(pd.read_json, lines=True, engine="pyarrow")],
    ".xlsx": [functools.partial(pd.read_excel, engine="calamine")],
}


def train(table: str) -> None:
    """100 trees of depth 6 from each library."""
    import lightgbm  # not at the top, where it would slow the start of `predict`

    random = np.random.default_rng(0)
    features = _features(table, 50_000 if table in ("mixed", "numbers") else 3000, random)
    signal = features.apply(lambda c: np.sin(c.cat.codes if c.dtype == "category" else c / 10))
    labels = signal.sum(axis=1) + random.normal(size=len(features)) > 0
    examples = xgboost.DMatrix(features, labels, enable_categorical=True)
    settings = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.1}
    xgboost.train(settings, examples, 100).save_model("model.json")
    settings = {"objective": "binary", "max_depth": 6, "num_leaves": 64, "verbose": -1}
    lightgbm.train(settings, lightgbm.Dataset(features, labels), 100).save_model("model.txt")


def write_rows(table: str, rows: str) -> None:
    """A file of so many rows, and one of a tenth of them."""
    random, size = np.random.default_rng(1), int(rows) // _PIECES
    with pa.OSFile(f"{rows}.csv", "wb") as file:
        for piece in range(_PIECES):
            frame = _features(table, size, random)
            frame.insert(0, "id", np.arange(size) + piece * size)
            _write(frame, file, header=piece == 0)
    _write(frame, f"{size}.csv", header=True)


def write_frame(table: str, rows: str) -> None:
    _features(table, int(rows), np.random.default_rng(1)).to_parquet("frame.parquet")


def _features(table: str, rows: int, random: np.random.Generator) -> Any:
    """Beside their numbers, `mixed` has gaps and four columns of categories, and `text` has 30."""
    values = random.normal(0, 20, (rows, _NUMBERS[table])).round(3)
    frame = pd.DataFrame(values, columns=[f"x{place}" for place in range(values.shape[1])])
    if table == "mixed":
        frame.iloc[:, :2] = np.where(random.random((rows, 2)) < 0.05, np.nan, values[:, :2])
    texts = {"mixed": _LEVELS, "text": {f"text{place}": 200 for place in range(30)}}
    for name, count in texts.get(table, {}).items():
        levels = [f"{name}-{level:03}" for level in range(count)]
        frame[name] = pd.Categorical.from_codes(random.integers(count, size=rows), levels)
    return frame


def _write(frame: Any, file: Any, header: bool) -> None:
    options = pyarrow.csv.WriteOptions(
        include_header=header, quoting_style="none", quoting_header="none"
    )
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), file, options)


def predict(file: str, writer: str) -> None:
    model = xgboost.Booster(model_file="model.json")
    kinds = zip(model.feature_names or (), model.feature_types or (), strict=True)
    types = {name: "category" if kind == "c" else "float32" for name, kind in kinds}
    frame = pd.read_csv(file, engine="pyarrow", dtype=types)
    chance = model.inplace_predict(frame[list(types)])
    answers = pd.DataFrame(
        {
            "id": frame["id"],
            "prediction": (chance > 0.5).astype(np.int8),
            "probability_0": 1 - chance,
            "probability_1": chance,
        }
    )
    if writer == "arrow":
        _write(answers, "theirs.csv", header=True)
    else:
        answers.to_csv("theirs.csv", index=False)


def check() -> None:
    ours, theirs = (pd.read_csv(f"{who}.csv", engine="pyarrow") for who in ("ours", "theirs"))
    assert list(ours.columns) == list(theirs.columns) and ours["id"].equals(theirs["id"])
    np.testing.assert_allclose(ours.iloc[:, 2:], theirs.iloc[:, 2:], atol=1e-5)
    clear = (theirs["probability_1"] - 0.5).abs() > 1e-5
    assert ours["prediction"][clear].equals(theirs["prediction"][clear])


def time_frames(*sizes: str) -> None:
    import lightgbm

    whole, times = pd.read_parquet("frame.parquet"), []
    boosted = xgboost.Booster(model_file="model.json").inplace_predict
    light = lightgbm.Booster(model_file="model.txt").predict
    np.save("chances.npy", boosted(whole[:2000]))
    for frame in (whole[: int(rows)].copy() for rows in sizes):
        calls = {"XGBoost, pandas": (boosted, frame), "LightGBM, pandas": (light, frame)}
        if frame.select_dtypes("category").empty:
            calls["XGBoost, NumPy"] = (boosted, np.ascontiguousarray(frame))
        timed = {name: median_ms(functools.partial(*call), 0.03, 3) for name, call in calls.items()}
        times.append(timed)
    Path("times.json").write_text(json.dumps(times))


def time_loading(*files: str) -> None:
    times = {}
    for file in files:
        ways = [functools.partial(_load, read, file) for read in _READERS[Path(file).suffix]]
        np.save(f"{file}.npy", ways[0]()[0])
        times[file] = min(median_ms(way, 0.1, 3) for way in ways)
    Path("times.json").write_text(json.dumps(times))


def _load(read: Any, file: str) -> tuple[Any, Any]:
    frame = read(file)
    for name in frame.select_dtypes("str"):
        frame[name] = frame[name].factorize(sort=True)[0]
    labels = frame.pop("y").to_numpy()
    return frame.to_numpy(np.float32), labels


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
