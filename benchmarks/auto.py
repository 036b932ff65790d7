"""`milliner train` with its defaults, against five libraries' recorded losses on the same split."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.harness import DATA, MILLINER, environment, print_table
from milliner_models.engines.engine import native_engine
from milliner_models.spec.schema import TableInput, Target
from milliner_models.steps.registry import read_description
from milliner_training.data.tables import load_labelled

# Its test set is too small to tell models apart.
_UNCOUNTED = "penguins.csv"


def main(argv: list[str]) -> None:
    recorded = json.loads((DATA / "peers.json").read_text())["tables"]
    tasks = {task["file"]: task for task in json.loads((DATA / "tasks.json").read_text())}
    parser = argparse.ArgumentParser(prog="python -m benchmarks auto", description=__doc__)
    parser.add_argument("tables", nargs="*", help="the start of a file's name; by default all")
    parser.add_argument("--budget", type=float, default=60)
    arguments = parser.parse_args(argv)
    files = [file for file in recorded if file.startswith(tuple(arguments.tables) or "")]
    ratios = {}

    def row(file: str) -> list[str]:
        peers = recorded[file]["peers"]
        metric = "rmse" if tasks[file]["task"] == "regression" else "log_loss"
        losses = {name: peer[metric] for name, peer in peers.items() if metric in peer}
        best = min(losses, key=losses.__getitem__)
        with tempfile.TemporaryDirectory() as folder:
            loss, *costs = _measure(tasks[file], metric, arguments.budget, Path(folder))
        ratios[file] = loss / losses[best]
        shown = [f"{loss:.5g}", f"{losses[best]:.5g} ({best})", f"{ratios[file]:.3f}"]
        return [file, metric, *shown, *(f"{cost:.3g}" for cost in costs)]

    header = ["table", "loss", "Milliner", "best peer", "ratio", "seconds", "ms a row", "MB"]
    print_table(header, map(row, files))
    if counted := [ratio for file, ratio in ratios.items() if file != _UNCOUNTED]:
        print(
            f"\nGeometric mean {statistics.geometric_mean(counted):.3f}, worst {max(counted):.3f}"
        )


def _measure(task: dict[str, Any], metric: str, budget: float, folder: Path) -> list[float]:
    """The published model's test loss, the command's seconds, a row's time and the files' size."""
    table = pl.read_csv(DATA / task["file"], infer_schema=False)
    order, cut = np.random.default_rng(0).permutation(len(table)), int(0.8 * len(table))
    train, test, store = folder / "train.csv", folder / "test.csv", folder / "store"
    table[order[:cut]].write_csv(train)
    table[order[cut:]].write_csv(test)

    # The peers were scored on a random split, whose test rows are of dates that were seen.
    flags = [f"--target={task['target']}", f"--budget={budget}", "--time=none"]
    flags += [f"--drop={column}" for column in task["drop"]]
    started = time.monotonic()
    _milliner("train", train, "--name=m", "--store", store, *flags)
    seconds = time.monotonic() - started
    scores = _milliner("evaluate", "m", test, "--store", store)

    files = [store / "m" / "1" / name for name in ("model.json", "model.onnx")]
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    return [scores["metrics"][metric]["value"], seconds, _milliseconds(files[0], test), megabytes]


def _milliner(*arguments: object) -> Any:
    command = [*MILLINER, *map(str, arguments), "--json"]
    return json.loads(subprocess.check_output(command, env=environment()))


def _milliseconds(model: Path, test: Path) -> float:
    description = read_description(model.read_bytes())
    assert isinstance(description.input, TableInput) and isinstance(description.output, Target)
    rows = load_labelled(test, description.input, description.output).X[:200]
    run, timings = native_engine(description), []
    for row in rows:
        started = time.perf_counter()
        run(row[None])
        timings.append(time.perf_counter() - started)
    return 1000 * statistics.median(timings)
