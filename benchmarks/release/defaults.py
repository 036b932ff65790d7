"""`milliner train` with its defaults on tables of independent rows: its loss, and its time."""

import json
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import environment, run_measured
from benchmarks.tables import Task, tasks

HEADER = ["table", "cost before", "now", "ratio", "seconds before", "now", "ratio"]

_DATED = "flights.csv.gz"


def compare_defaults(pythons: Sequence[Path], *flags: str) -> Iterator[list[str]]:
    """Each side learns from the same four fifths, and is scored on the rest."""
    ratios = []
    for task in tasks():
        if task.use is None and task.path.name != _DATED:
            before, now = (_measure(python, task, flags) for python in pythons)
            ratios.append([new / old for old, new in zip(before, now, strict=True)])
            figures = zip(before, now, ratios[-1], strict=True)
            yield [task.name, *(f"{figure:.4g}" for three in figures for figure in three)]
    cost, seconds = (f"{statistics.geometric_mean(each):.3f}" for each in zip(*ratios, strict=True))
    yield ["geometric mean", "", "", cost, "", "", seconds]


def _measure(python: Path, task: Task, flags: Sequence[str]) -> tuple[float, float]:
    targets = [task.target] if isinstance(task.target, str) else task.target
    with tempfile.TemporaryDirectory() as scratch:
        folder, milliner = Path(scratch), [python, "-m", "milliner"]
        task.split_into(folder)
        training = ["train", "train.csv", "--name=m", *flags, "--target", *targets]
        seconds = run_measured(folder, *milliner, *training)[0]
        scoring = [*milliner, "evaluate", "m", "test.csv", "--json"]
        scores = json.loads(subprocess.check_output(scoring, cwd=folder, env=environment()))
    return scores["cost"]["value"], seconds
