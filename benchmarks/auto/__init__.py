"""`milliner train` with its defaults, against recorded peers on the same split."""

import argparse
import itertools
import json
import statistics
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

import milliner
from benchmarks.auto import autogluon
from benchmarks.harness import DATA, MILLINER, environment, print_table
from benchmarks.tables import Task, tasks
from benchmarks.timing import median_ms, timed


def main(argv: list[str]) -> None:
    libraries = json.loads((DATA / "peers.json").read_text())["tables"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks auto", description=__doc__)
    parser.add_argument("tables", nargs="*", help="the start of a file's name; by default all")
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--use", choices=("report", "tune"), default="report")
    arguments, ratios = parser.parse_args(argv), {}

    def row(table: Task) -> list[str]:
        name, metric, peer = table.path.name, table.metric, autogluon.recorded(table)
        with tempfile.TemporaryDirectory() as folder:
            loss, seconds, milliseconds, size = _measure(table, arguments.budget, Path(folder))
        ratios[name] = loss / peer[metric]
        defaults = libraries[name]["peers"].values() if name in libraries else ()
        best = min((each[metric] for each in defaults if metric in each), default=None)
        losses = [f"{loss:.5g}", f"{ratios[name]:.3f}", f"{loss / best:.3f}" if best else ""]
        speed = f"{milliseconds:.2f} ({peer['row_milliseconds'] / milliseconds:.0f}x)"
        return [name, metric, *losses, f"{seconds:.0f}", speed, f"{size:.0f}"]

    header = ["table", "loss", "Milliner", "over AutoGluon", "over the best library"]
    chosen = [
        task
        for task in tasks()
        if (task.use or "report") == arguments.use and task.kind != "multilabel"
        if task.path.name.startswith(tuple(arguments.tables) or "")
    ]
    print_table([*header, "seconds", "ms a row", "MB"], map(row, chosen))
    untuned = [task.path.name for task in chosen if task.use == "report"]
    # Its 69 test rows cannot tell models apart: one of them can double the loss.
    larger = [name for name in ratios if name != "penguins.csv"]
    groups = {"all": [*ratios], "all but penguins": larger, "the `report` half": untuned}
    for title, names in groups.items():
        if counted := [ratios[name] for name in names]:
            mean, worst = statistics.geometric_mean(counted), max(counted)
            print(f"\nOver AutoGluon, on {title}: geometric mean {mean:.3f}, worst {worst:.3f}")


def _measure(table: Task, budget: float, folder: Path) -> list[float]:
    """The published model's test loss, the command's seconds, a row's time and the files' size."""
    (train, test), store, metric = table.split_into(folder), folder / "store", table.metric
    # The peers were scored on a random split, whose test rows are of dates that were seen.
    flags = [f"--target={table.target}", f"--budget={budget}", "--time=none"]
    seconds, _ = timed(lambda: _milliner("train", train, "--name=m", "--store", store, *flags))
    scores = _milliner("evaluate", "m", test, "--store", store)

    files = [store / "m" / "1" / name for name in ("model.json", "model.onnx")]
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    return [scores["metrics"][metric]["value"], seconds, _milliseconds(store, test), megabytes]


def _milliner(*arguments: object) -> Any:
    command = [*MILLINER, *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command, env=environment(), stderr=subprocess.PIPE))


def _milliseconds(store: Path, test: Path) -> float:
    """From a pandas frame of one row to its answer, as AutoGluon was timed."""
    model, table = milliner.load("m", store=store, engine="native"), pd.read_csv(test, nrows=200)
    rows = itertools.cycle([table[at : at + 1] for at in range(len(table))])
    with warnings.catch_warnings(action="ignore"):
        return median_ms(lambda: model.predict(next(rows)))
