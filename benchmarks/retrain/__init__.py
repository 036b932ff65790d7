"""How many bad retrains are held, and how many good ones, in a seeded simulation on real data."""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import DATA, print_table
from benchmarks.retrain import photos, tables
from benchmarks.retrain.trials import Outcome, try_retrains
from benchmarks.tables import HOTELS, Task, tasks

_MODELS = ("boosting", "linear", "forest", "tree", "mlp")
_MOST_ROWS = 3000
_PHOTOS_EACH = 20


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks retrain", description=__doc__)
    parser.add_argument("--use", choices=["tune", "report"], default="report")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101])
    parser.add_argument("--only", nargs="+", help="files of tables, or photos")
    arguments = parser.parse_args(argv)
    chosen = [*(task for task in tasks() if task.use == arguments.use), HOTELS]
    outcomes: list[Outcome] = []
    for seed in arguments.seeds:
        for number, task in enumerate([*chosen, None]):
            if arguments.only and (task.path.name if task else "photos") not in arguments.only:
                continue
            random = np.random.default_rng([seed, number])
            with tempfile.TemporaryDirectory() as folder:
                if task is None:
                    outcomes += _on_photos(Path(folder), random)
                else:
                    model = _MODELS[(seed + number) % len(_MODELS)]
                    outcomes += _on_table(task, model, Path(folder), random)
    _print(outcomes)


def _on_table(
    task: Task, model: str, folder: Path, random: np.random.Generator
) -> Iterator[Outcome]:
    frame = pl.read_csv(task.path, null_values="NA", infer_schema_length=None)
    frame = frame.drop(task.drop)
    if is_dated := task is HOTELS:
        # Two stretches of about four months, one after the other, that start in any season.
        frame = frame.sort("arrival_date", maintain_order=True).gather_every(2)
        frame = frame.slice(int(random.integers(len(frame) - 4400)), 4400)
    else:
        frame = frame[random.permutation(len(frame))[: 2 * _MOST_ROWS]]
    half, is_regression = len(frame) // 2, task.kind == "regression"
    table = tables.Table(frame.head(half), frame.tail(half), task.target, is_regression, is_dated)
    options = {"target": table.target, "model": model}
    options["task"] = "regression" if is_regression else "classification"
    source = f"{task.path.name}, {model}"
    return try_retrains(
        source, folder, table.first, options, tables.retrains_of(table, model, random)
    )


def _on_photos(folder: Path, random: np.random.Generator) -> Iterator[Outcome]:
    first, second = photos.halves(DATA / "photos", _PHOTOS_EACH, random)
    retrains = photos.retrains_of(first, second, folder, random)
    data = photos.linked(first, folder / "first")
    return try_retrains("photos", folder / "store", data, {"augment": False}, retrains)


def _print(outcomes: list[Outcome]) -> None:
    held = defaultdict(list)
    for outcome in outcomes:
        for kind in (outcome.retrain.kind, "**all**"):
            held["bad" if outcome.retrain.is_bad else "good", kind].append(bool(outcome.reasons))
    order = sorted(held, key=lambda key: (key[0], key[1] == "**all**", key[1]))
    print_table(
        ["retrain", "kind", "tried", "held"], ([*k, len(held[k]), sum(held[k])] for k in order)
    )
    print_table(
        ["misjudged", "kind", "detail", "reasons"],
        (
            [each.source, each.retrain.kind, each.retrain.detail, "; ".join(each.reasons) or "-"]
            for each in outcomes
            if each.is_misjudged
        ),
    )
