"""From a file to the matrix that a learner takes, against pandas with its fastest readers."""

import functools
import json
from pathlib import Path

import numpy as np

from benchmarks.files.models import PEER
from benchmarks.harness import print_headline, print_table, run_measured
from benchmarks.made_up import made_up_table
from benchmarks.timing import median_ms
from milliner_training.data.tables import load_table

# Numbers, text columns and rows.
_FILES = {
    "small.csv": (20, 2, 2000),
    "long.csv": (8, 4, 500_000),
    "wide.csv": (500, 0, 5000),
    "text.csv": (2, 30, 50_000),
    "long.parquet": (8, 4, 500_000),
    "rows.jsonl": (8, 4, 50_000),
    "array.json": (8, 4, 50_000),
    "sheet.xlsx": (8, 4, 10_000),
}
_WRITERS = {
    ".csv": "csv",
    ".parquet": "parquet",
    ".json": "json",
    ".jsonl": "ndjson",
    ".xlsx": "excel",
}


def prepare(python: Path, folder: Path) -> None:
    for name, (numbers, texts, rows) in _FILES.items():
        if not (path := folder / name).exists():
            folder.mkdir(parents=True, exist_ok=True)
            getattr(made_up_table(numbers, texts, 2, rows), f"write_{_WRITERS[path.suffix]}")(path)


def compare(python: Path, folder: Path) -> None:
    header = ["file", "numbers", "text columns", "rows", "Milliner ms", "pandas ms", "ratio"]
    run_measured(folder, python, PEER, "time_loading", *_FILES)
    theirs = json.loads((folder / "times.json").read_text())
    rows = [_compare(folder / name, theirs[name]) for name in _FILES]
    print_table(header, rows)
    print_headline("reading", *(float(row[-1]) for row in rows))


def _compare(path: Path, theirs: float) -> list[str]:
    load = functools.partial(load_table, path, targets=["y"])
    # The codes of categories differ where Milliner pools the rare ones.
    numbers = _FILES[path.name][0]
    found, expected = load().examples.X[:, :numbers], np.load(f"{path}.npy")[:, :numbers]
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    ours = median_ms(load, 0.1, 3)
    shape = (f"{size:,}" for size in _FILES[path.name])
    return [path.name, *shape, f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.2f}"]
