"""Scores on the official test sets, with default settings."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline, make_union

from benchmarks.auto import autogluon
from benchmarks.harness import environment, print_table
from benchmarks.tables import Task, tasks
from benchmarks.text.training import BANKING, BANKING_TEST, REVIEWS, REVIEWS_TEST, Trained, train

_DRAWS, _EXAMPLES_A_CLASS = 5, 10
_BUDGET = 60
_NOISE_TABLES, _NOISE_BUDGET = ("credit.csv", "adult.csv.gz", "california-housing.csv"), 10
_HEADER = ["read with", "accuracy", "log loss", "seconds"]


def banking(folder: Path) -> None:
    print("\nBanking77, from all 10,003 examples.")
    cases = {"default": [], "--from none": ["--from", "none"]}
    rows = (
        [name, *_shown(train(folder, BANKING, "category", "--test", BANKING_TEST, *options))]
        for name, options in cases.items()
    )
    print_table(["options", *_HEADER], rows)


def few_examples(folder: Path) -> None:
    print(f"\nBanking77, from {_EXAMPLES_A_CLASS} examples a class.")
    table, accuracies = pl.read_csv(BANKING), []

    def row(draw: int) -> list[object]:
        shuffled = table[np.random.default_rng(draw).permutation(len(table))]
        few = shuffled.filter(pl.int_range(pl.len()).over("category") < _EXAMPLES_A_CLASS)
        few.write_csv(folder / "few.csv")
        trained = train(folder, folder / "few.csv", "category", "--test", BANKING_TEST)
        accuracies.append(trained.metrics["accuracy"])
        return [draw, *_shown(trained)]

    print_table(["draw", *_HEADER], map(row, range(_DRAWS)))
    print(f"\nMean {statistics.mean(accuracies):.2%}, least {min(accuracies):.2%}")


def reviews(folder: Path) -> None:
    print("\nFood reviews.")
    print_table(["trainer", "log loss", "seconds"], _review_rows(folder))


def noise(folder: Path) -> None:
    """The noise is real text, in an order that has nothing to do with the rows."""
    print(f"\nA table's test loss, without and with a column of noise, in {_NOISE_BUDGET} s.")
    texts = pl.read_csv(BANKING)["text"]

    def row(task: Task) -> list[str]:
        table, losses = pl.read_csv(task.path, infer_schema=False), []
        chosen = np.random.default_rng(0).integers(len(texts), size=len(table))
        for frame in (table, table.with_columns(note=texts[chosen])):
            frame.write_csv(folder / "table.csv")
            trained = train(folder, folder / "table.csv", task.target, "--budget", _NOISE_BUDGET)
            losses.append(trained.metrics.get("log_loss") or trained.metrics["rmse"])
        shown = [*(f"{loss:.5g}" for loss in losses), f"{losses[1] / losses[0] - 1:+.2%}"]
        return [task.name, *shown, trained.read_with]

    print_table(
        ["table", "without", "with", "change", "read with"],
        map(row, (t for t in tasks() if t.path.name in _NOISE_TABLES)),
    )


def _shown(trained: Trained) -> list[str]:
    accuracy, loss = trained.metrics["accuracy"], trained.metrics["log_loss"]
    return [trained.read_with, f"{accuracy:.2%}", f"{loss:.4f}", f"{trained.seconds:.1f}"]


def _review_rows(folder: Path) -> Iterator[list[str]]:
    for options in ([], ["--from", "none"]):
        ours = train(folder, REVIEWS, "score", "--test", REVIEWS_TEST, *options)
        loss = ours.metrics["log_loss"]
        yield [f"Milliner, {ours.read_with}", f"{loss:.4f}", f"{ours.seconds:.1f}"]

    learn, test = pl.read_csv(REVIEWS), pl.read_csv(REVIEWS_TEST)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)
    for name, features in {
        "words": words,
        "words, characters": make_union(words, characters),
    }.items():
        started = time.perf_counter()
        tuned = LogisticRegressionCV(
            Cs=[1, 2, 4, 8, 16, 32, 64],
            l1_ratios=(0,),
            scoring="neg_log_loss",
            max_iter=1000,
            use_legacy_attributes=False,
        )
        model = make_pipeline(features, tuned).fit(learn["review"], learn["score"])
        loss = log_loss(test["score"], model.predict_proba(test["review"]))
        seconds = time.perf_counter() - started
        yield [f"TF-IDF of {name}; logistic regression, tuned", f"{loss:.4f}", f"{seconds:.1f}"]

    python, script = autogluon.peers_python(), Path(__file__).with_name("peer.py")
    command = [python, script, "autogluon", REVIEWS, REVIEWS_TEST, str(_BUDGET)]
    found = json.loads(subprocess.check_output(command, cwd=folder, env=environment()))
    yield ["AutoGluon's TabularPredictor", f"{found['log_loss']:.4f}", f"{found['seconds']:.1f}"]
