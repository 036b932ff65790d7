"""Trains fastText or AutoGluon in its own environment, and prints the figures as JSON."""

import csv
import json
import os
import re
import sys
import time
from pathlib import Path


def with_fasttext(train: str, test: str, settings: str) -> dict[str, float]:
    """From the CSV files to a stored model and its score, as `milliner train --test` goes."""
    import fasttext

    for source, name in ((train, "train.txt"), (test, "test.txt")):
        with Path(source).open(newline="") as rows, Path(name).open("w") as lines:
            for row in csv.DictReader(rows):
                # As fastText's tutorial prepares text.
                words = re.findall(r"\w+|\S", row["text"].lower())
                print(f"__label__{row['category']}", *words, file=lines)
    started = time.perf_counter()
    threads = len(os.sched_getaffinity(0))
    model = fasttext.train_supervised(
        "train.txt", thread=threads, verbose=0, **json.loads(settings)
    )
    seconds = time.perf_counter() - started
    model.save_model("model.bin")
    return {"accuracy": model.test("test.txt")[1], "seconds": seconds}


def with_autogluon(train: str, test: str, budget: str) -> dict[str, float]:
    import pandas as pd
    from autogluon.tabular import TabularPredictor

    started, predictor = (
        time.perf_counter(),
        TabularPredictor("score", None, "log_loss", verbosity=0),
    )
    predictor.fit(pd.read_csv(train), time_limit=float(budget))
    seconds = time.perf_counter() - started
    return {"log_loss": -predictor.evaluate(pd.read_csv(test))["log_loss"], "seconds": seconds}


if __name__ == "__main__":
    peer, *arguments = sys.argv[1:]
    print(json.dumps({"fasttext": with_fasttext, "autogluon": with_autogluon}[peer](*arguments)))
