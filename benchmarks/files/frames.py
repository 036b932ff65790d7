"""`milliner.load(...).predict` against XGBoost's and LightGBM's predict, on data in memory."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import milliner
from benchmarks.files.models import PEER, prepare_model
from benchmarks.harness import print_table, run_measured
from benchmarks.timing import median_ms

# The most rows of each table.
_TABLES = {"mixed": 200_000, "numbers": 200_000, "wide": 20_000, "text": 200_000}
_FORMS = ("Polars", "pandas", "pandas, text", "NumPy", "dicts")
_PEERS = ("XGBoost, pandas", "LightGBM, pandas", "XGBoost, NumPy")
_MOST_DICTS = 2000


def prepare(python: Path, folder: Path) -> None:
    for table, rows in _TABLES.items():
        home = prepare_model(python, folder, table)
        if not (home / "frame.parquet").exists():
            run_measured(home, python, PEER, "write_frame", table, rows)
        milliner.load("model", store=home / "store").predict(home / "frame.parquet")


def compare(python: Path, folder: Path) -> None:
    header = ["table", "rows", *(f"{form} ms" for form in (*_FORMS, *_PEERS))]
    lines = (line for table in _TABLES for line in _compare(python, folder / table))
    print_table([*header, "faster peer against us, pandas", "the same, NumPy"], lines)


def _compare(python: Path, home: Path) -> Iterator[list[str]]:
    sizes = (1, 100, 2000, _TABLES[home.name])
    run_measured(home, python, PEER, "time_frames", *sizes)
    theirs, chances = json.loads((home / "times.json").read_text()), np.load(home / "chances.npy")
    model = milliner.load("model", store=home / "store")
    whole = pl.read_parquet(home / "frame.parquet").cast({pl.Categorical: pl.String})
    for rows, times in zip(sizes, theirs, strict=True):
        for form, given in _forms(whole[:rows]).items():
            answered = np.array(model.predict(given).probabilities[:2000])[:, 1]
            np.testing.assert_allclose(answered, chances[:rows], atol=1e-5)
            times[form] = median_ms(functools.partial(model.predict, given), 0.03, 3)
        ratios = [min(times[peer] for peer in _PEERS[:2]) / times["pandas"]]
        ratios += [times[_PEERS[2]] / times["NumPy"]] if "NumPy" in times else []
        cells = [f"{times[name]:.3g}" if name in times else "" for name in (*_FORMS, *_PEERS)]
        yield [home.name, f"{rows:,}", *cells, *[*(f"{r:.2f}" for r in ratios), ""][:2]]


def _forms(frame: pl.DataFrame) -> dict[str, Any]:
    """The peers take text only as pandas categories, and so `pandas` has those."""
    as_text = pd.DataFrame({column.name: column.to_numpy() for column in frame})
    texts = frame.select(pl.col(pl.String)).columns
    forms = {"Polars": frame, "pandas": as_text.astype(dict.fromkeys(texts, "category"))}
    forms |= {"pandas, text": as_text} if texts else {"NumPy": frame.to_numpy(order="c")}
    return forms | ({"dicts": frame.to_dicts()} if len(frame) <= _MOST_DICTS else {})
