"""`milliner train` with its defaults on tables of independent rows: its loss, and its time."""

import json
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.harness import DATA, environment, run_measured

HEADER = ["table", "cost before", "now", "ratio", "seconds before", "now", "ratio"]

_DATED = "flights.csv.gz"


def compare_defaults(pythons: Sequence[Path], *flags: str) -> Iterator[list[str]]:
    """Each side learns from the same four fifths, and is scored on the rest."""
    ratios = []
    for task in json.loads((DATA / "tasks.json").read_text()):
        if task["file"] != _DATED:
            before, now = (_measure(python, task, flags) for python in pythons)
            ratios.append([new / old for old, new in zip(before, now, strict=True)])
            figures = zip(before, now, ratios[-1], strict=True)
            yield [task["file"], *(f"{figure:.4g}" for three in figures for figure in three)]
    cost, seconds = (f"{statistics.geometric_mean(each):.3f}" for each in zip(*ratios, strict=True))
    yield ["geometric mean", "", "", cost, "", "", seconds]


def _measure(python: Path, task: dict[str, Any], flags: Sequence[str]) -> tuple[float, float]:
    table = pl.read_csv(DATA / task["file"], infer_schema=False)
    table, cut = table.sample(fraction=1, shuffle=True, seed=0), int(0.8 * len(table))
    targets = [task["target"]] if isinstance(task["target"], str) else task["target"]
    with tempfile.TemporaryDirectory() as scratch:
        folder, milliner = Path(scratch), [python, "-m", "milliner"]
        table[:cut].write_csv(folder / "train.csv")
        table[cut:].write_csv(folder / "test.csv")
        training = ["train", "train.csv", "--name=m", *flags, "--target", *targets]
        seconds = run_measured(folder, *milliner, *training)[0]
        scoring = [*milliner, "evaluate", "m", "test.csv", "--json"]
        scores = json.loads(subprocess.check_output(scoring, cwd=folder, env=environment()))
    return scores["cost"]["value"], seconds
