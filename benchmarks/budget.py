"""The time that `milliner train --budget` takes, and what it learns, on data too large for it."""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import DATA, MILLINER, environment, print_table
from benchmarks.made_up import made_up_table


def _many_classes(classes: int, rows: int) -> pl.DataFrame:
    """Each class is a cloud about its own centre."""
    random = np.random.default_rng(0)
    y = random.integers(classes, size=rows)
    X = random.normal(size=(classes, 20))[y] + 0.7 * random.normal(size=(rows, 20))
    return pl.DataFrame(X.round(3)).with_columns(y=pl.Series([f"class {each}" for each in y]))


def _many_labels(labels: int, rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 30))
    y = X @ random.normal(size=(30, labels)) + random.normal(size=(rows, labels)) > 4
    answers = pl.DataFrame(y.astype(np.uint8), [f"y{label}" for label in range(labels)])
    return pl.DataFrame(X.round(3)).hstack(answers)


_TABLES: dict[str, Callable[[], pl.DataFrame]] = {
    "rows": partial(made_up_table, 12, 3, 2, 3_000_000),
    "columns": partial(made_up_table, 2000, 0, 0, 10_000),
    "classes": partial(_many_classes, 1000, 50_000),
    "labels": partial(_many_labels, 200, 30_000),
}
_FOLDERS = {"sound": "spoken-digits", "photos": "photos/train"}
_KINDS = ("auto", "linear", "mlp", "tree", "forest", "boosting", "adaboost", "bagging", "stacking")
_CASES = [
    *(f"{table}:{kind}:10" for table in _TABLES for kind in _KINDS),
    *("sound:auto:5", "sound:auto:10", "photos:cnn:10", "photos:auto:5"),
]


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks budget", description=__doc__)
    parser.add_argument("cases", nargs="*", default=_CASES, metavar="DATA:KIND:SECONDS")
    parser.add_argument("--tables", type=Path, help="a folder in which to keep the made-up tables")
    arguments = parser.parse_args(argv)
    with TemporaryDirectory() as folder:
        header = ["data", "model", "budget", "seconds", "ratio", "cost", "a guess's", "cut short"]
        measure = partial(_measure, arguments.tables or Path(folder), Path(folder))
        print_table(header, (measure(*case.split(":")) for case in arguments.cases))


def _measure(tables: Path, store: Path, data: str, kind: str, budget: str) -> list[str]:
    command = [*MILLINER, "train", *_source(tables, data), f"--name={data}-{kind}-{budget}"]
    command += [f"--model={kind}", f"--budget={budget}", f"--store={store}", "--json"]
    started = time.monotonic()
    finished = subprocess.run(command, env=environment(), capture_output=True, text=True)
    seconds = time.monotonic() - started
    if finished.returncode:
        raise SystemExit(finished.stderr)
    result = json.loads(finished.stdout)
    costs = (f"{result['study'][key]:.3g}" for key in ("J_test", "J_constant"))
    times = [budget, f"{seconds:.1f}", f"{seconds / float(budget):.2f}"]
    return [data, kind, *times, *costs, "yes" if result["cut_short"] else "no"]


def _source(tables: Path, data: str) -> list[str]:
    if data in _FOLDERS:
        return [str(DATA / _FOLDERS[data])]
    path = tables / f"{data}.csv"
    if not path.exists():
        _TABLES[data]().write_csv(path)
    targets = [name for name in pl.scan_csv(path).collect_schema() if name.startswith("y")]
    return [str(path), "--target", *targets]
