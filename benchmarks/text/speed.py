"""The n-gram model's time against fastText's, and its memory on a million texts."""

import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import environment, peer_python, print_headline, print_table
from benchmarks.text.training import BANKING, BANKING_TEST, train
from benchmarks.timing import median_ms, timed
from milliner_models.system.cores import usable_cores
from milliner_training.core.learner import Context
from milliner_training.core.options import Options
from milliner_training.data.tables import load_table
from milliner_training.pipeline.table_planning import table_learner

_FASTTEXT = ("fasttext-wheel==0.9.2", "numpy<2")
_WORDS = {"lr": 1.0, "wordNgrams": 2, "bucket": 200_000, "dim": 50}
# From its defaults to the most accurate settings that were found.
_SETTINGS: dict[str, dict[str, object]] = {
    "defaults": {},
    "bigrams, 25 epochs": _WORDS | {"epoch": 25},
    "characters too, 25 epochs": _WORDS | {"epoch": 25, "minn": 3, "maxn": 5},
    "characters too, 50 epochs, one against all": _WORDS
    | {"epoch": 50, "minn": 3, "maxn": 5, "dim": 100, "loss": "ova"},
}
_MILLION, _MISLABELLED = 1_000_000, 0.1


def against_fasttext(folder: Path) -> None:
    print("\nBanking77 with n-grams. Milliner's fit includes choosing λ and calibrating.")
    rows = list(_fasttext_rows(folder))
    print_table(["trainer", "accuracy", "fit, s", "whole command, s"], rows)
    most_accurate = max(rows[-len(_SETTINGS) :], key=lambda row: row[1])
    print_headline("text", float(most_accurate[-1]) / float(rows[0][-1]))


def _write_million(path: Path) -> None:
    """Each text joins the start of one of a class's examples to the end of another."""
    table, random = pl.read_csv(BANKING).sort("category"), np.random.default_rng(0)
    classes = table["category"].to_numpy()
    first = random.integers(len(table), size=_MILLION)
    ends_of_classes = classes.searchsorted(classes, "right")
    second = random.integers(classes.searchsorted(classes)[first], ends_of_classes[first])
    words = table["text"].str.split(" ")
    starts, ends = (each.list.join(" ") for each in (words.list.head(6), words.list.tail(6)))
    numbers = pl.Series(random.integers(100_000, size=_MILLION)).cast(str)
    texts = starts[first] + " " + ends[second] + " " + numbers
    labelled = np.where(random.random(_MILLION) < _MISLABELLED, first[::-1], first)
    pl.DataFrame({"text": texts, "category": table["category"][labelled]}).write_csv(path)


def million(folder: Path) -> None:
    print("\nA million short texts in 77 classes, a tenth of them mislabelled.")
    _write_million(folder / "m.csv")

    def row(options: list[str]) -> list[str]:
        trained = train(folder, folder / "m.csv", "category", *options)
        costs = f"{trained.seconds:.0f}", f"{trained.peak_megabytes:.0f}"
        return [" ".join(options) or "default", f"{trained.metrics['accuracy']:.2%}", *costs]

    print_table(
        ["options", "accuracy", "seconds", "peak MB"], map(row, ([], ["--model", "linear"]))
    )


def _fasttext_rows(folder: Path) -> Iterator[list[str]]:
    python, script = peer_python("fasttext", *_FASTTEXT), Path(__file__).with_name("peer.py")
    dataset, context = load_table(BANKING, targets=["category"]), Context(threads=usable_cores())
    for model, options in (("auto", ["--from", "none"]), ("linear", ["--model", "linear"])):
        learner = table_learner(Options(name="m", model=model), dataset)
        fit = median_ms(partial(learner.fit, dataset.examples, context)) / 1000
        runs = (train(folder, BANKING, "category", "--test", BANKING_TEST, *options) for _ in "123")
        ours = sorted(runs, key=lambda run: run.seconds)[1]
        accuracy = ours.metrics["accuracy"]
        yield [
            f"Milliner {' '.join(options)}",
            f"{accuracy:.2%}",
            f"{fit:.2f}",
            f"{ours.seconds:.2f}",
        ]
    for name, settings in _SETTINGS.items():
        command = [python, script, "fasttext", BANKING, BANKING_TEST, json.dumps(settings)]
        whole, printed = timed(
            partial(subprocess.check_output, command, cwd=folder, env=environment())
        )
        found = json.loads(printed)
        seconds = f"{found['seconds']:.2f}", f"{whole:.2f}"
        yield [f"fastText, {name}", f"{found['accuracy']:.2%}", *seconds]
