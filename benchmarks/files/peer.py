"""Runs in the peers' environment, in the folder that holds the files."""

import sys
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa  # type: ignore[import-not-found]
import pyarrow.csv  # type: ignore[import-not-found]
import xgboost

_LEVELS = {"plan": 4, "device": 12, "country": 60, "city": 500}
_PIECES = 10


def make(table: str, rows: str) -> None:
    """100 trees of depth 6, a file of rows for them, and a tenth of that file."""
    random = np.random.default_rng(0)
    features = _features(table, 50_000, random)
    signal = features.apply(lambda c: np.sin(c.cat.codes if c.dtype == "category" else c / 10))
    labels = signal.sum(axis=1) + random.normal(size=len(features)) > 0
    examples = xgboost.DMatrix(features, labels, enable_categorical=True)
    settings = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.1}
    xgboost.train(settings, examples, 100).save_model("model.json")
    size = int(rows) // _PIECES
    with pa.OSFile("rows.csv", "wb") as file:
        for piece in range(_PIECES):
            frame = _features(table, size, random)
            frame.insert(0, "id", np.arange(size) + piece * size)
            _write(frame, file, header=piece == 0)
    _write(frame, "tenth.csv", header=True)


def _features(table: str, rows: int, random: np.random.Generator) -> Any:
    """`numbers` has 30 of them. `mixed` has 8, two with gaps, and four columns of categories."""
    width = 30 if table == "numbers" else 8
    values = random.normal(0, 20, (rows, width)).round(3)
    frame = pd.DataFrame(values, columns=[f"x{place}" for place in range(width)])
    if table == "mixed":
        frame.iloc[:, :2] = np.where(random.random((rows, 2)) < 0.05, np.nan, values[:, :2])
        for name, count in _LEVELS.items():
            levels = [f"{name}-{level:03}" for level in range(count)]
            frame[name] = pd.Categorical.from_codes(random.integers(count, size=rows), levels)
    return frame


def _write(frame: Any, file: Any, header: bool) -> None:
    options = pyarrow.csv.WriteOptions(
        include_header=header, quoting_style="none", quoting_header="none"
    )
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), file, options)


def predict(writer: str) -> None:
    model = xgboost.Booster(model_file="model.json")
    kinds = zip(model.feature_names or (), model.feature_types or (), strict=True)
    types = {name: "category" if kind == "c" else "float32" for name, kind in kinds}
    frame = pd.read_csv("rows.csv", engine="pyarrow", dtype=types)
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


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
