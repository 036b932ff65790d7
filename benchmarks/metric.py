"""What `--metric` gains on that metric, against the default search, on rows that neither saw."""

import argparse
import json
import statistics
from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import f1_score

import milliner
from benchmarks.harness import DATA, print_table

_TASKS = {"mae": "regression", "auc": "binary", "f1": "binary"}
_MOST_ROWS = 5000


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks metric", description=__doc__)
    parser.add_argument("tables", nargs="*", help="the start of a file's name; by default all")
    parser.add_argument("--budget", type=float, default=20)
    arguments = parser.parse_args(argv)
    tasks = json.loads((DATA / "more" / "tasks.json").read_text())
    tasks = [task for task in tasks if task["file"].startswith(tuple(arguments.tables) or "")]
    gains: dict[str, list[float]] = {}

    def rows() -> Iterator[list[str]]:
        for task in tasks:
            for metric, (plain, aimed) in _measure(task, arguments.budget).items():
                gain = 1 - aimed / plain if metric == "mae" else aimed - plain
                gains.setdefault(metric, []).append(gain)
                yield [task["file"], metric, f"{plain:.4g}", f"{aimed:.4g}", f"{gain:+.4f}"]

    print_table(["table", "metric", "by default", "with --metric", "gain"], rows())
    means = (f"{metric} {statistics.mean(found):+.4f}" for metric, found in gains.items())
    print(f"\nMean gains, that of MAE as a fraction: {', '.join(means)}")


def _measure(task: dict[str, Any], budget: float) -> dict[str, tuple[float, float]]:
    table = pl.read_csv(DATA / "more" / task["file"], infer_schema=False)
    order = np.random.default_rng(0).permutation(len(table))
    learn, test = (table[rows] for rows in np.split(order, [min(len(table) // 2, _MOST_ROWS)]))

    def scores(metric: str | None) -> dict[str, float]:
        options = {"drop": task["drop"], "metric": metric, "budget": budget, "quiet": True}
        with TemporaryDirectory() as store:
            trained = milliner.train(
                learn, task["target"], name="m", store=store, test=test, **options
            )
            found = {name: estimate.value for name, estimate in trained.test.metrics.items()}
            if task["task"] == "binary":
                answers = milliner.load("m", store=store).predict(test).predictions
                actual = test[task["target"]].str.to_lowercase().to_numpy()
                rarer = min(set(actual), key=lambda label: (actual == label).sum())
                flagged = [str(answer).lower() == rarer for answer in answers]
                found["f1"] = f1_score(actual == rarer, flagged)
        return found

    metrics = [metric for metric, kind in _TASKS.items() if kind == task["task"]]
    plain = scores(None) if metrics else {}
    return {metric: (plain[metric], scores(metric)[metric]) for metric in metrics}
