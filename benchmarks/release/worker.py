"""Times the cases that it is asked for, with whichever Milliner its interpreter has.

It prints their titles, and then a line of JSON for each title that it reads.
"""

import hashlib
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import milliner
from milliner import nn

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.timing import repeated

# What is timed, and how to get from its result the answers that both sides must agree on.
Case = tuple[Callable[[], Any], Callable[[Any], Any]]

_TABLES = {"adult.csv.gz": "income", "letter.csv": "letter", "credit.csv": "Status"}
_LEAST_SECONDS = 0.1
# Kernels load on the first fit, and after the first few predictions.
_WARMING_CALLS = {"fitting": 1, "prediction": 25}


def fitting(data: Path) -> dict[str, Case]:
    estimators = {
        "boosting": partial(milliner.GradientBoostingClassifier, n_estimators=50),
        "forest": partial(milliner.RandomForestClassifier, n_estimators=50),
        "adaboost": milliner.AdaBoostClassifier,
        "mlp": partial(milliner.MLPClassifier, max_iter=5),
    }
    cases: dict[str, Case] = {}
    for file, target in _TABLES.items():
        X = pd.read_csv(data / file)
        y = X.pop(target)
        for kind, make in estimators.items():
            for threads in (1, 2):
                fit = partial(make(random_state=0, n_jobs=threads).fit, X, y)
                title = f"{kind} on {file.split('.')[0]}, n_jobs={threads}"
                cases[title] = fit, lambda model, X=X: model.predict_proba(X[:200]).tolist()
    pictures = np.random.default_rng(0).random((2000, 28, 28, 1), np.float32)
    cases["`nn.Sequential` with a convolution"] = (
        partial(_fit_convolution, pictures),
        lambda network: network.predict(pictures[:50]).tolist(),
    )
    return cases


def _fit_convolution(pictures: Any) -> Any:
    layers = [nn.Conv2D(16, 3, activation="relu"), nn.MaxPooling2D(), nn.Flatten(), nn.Dense(10)]
    network = nn.Sequential(layers, seed=0)
    network.compile(loss=nn.SparseCategoricalCrossentropy(from_logits=True), optimizer="adam")
    network.fit(pictures, np.arange(len(pictures)) % 10, epochs=2, verbose=0)
    return network


def prediction(data: Path) -> dict[str, Case]:
    table = pd.read_csv(data / "adult.csv.gz").drop(columns=_TABLES["adult.csv.gz"])
    cases: dict[str, Case] = {}
    for kind in ("boosting", "forest", "linear", "mlp"):
        model = milliner.load(kind, store="store")
        for count in (1, 50, 2500):
            frame = table[:count]
            for form, rows in (("dicts", frame.to_dict("records")), ("pandas", frame)):
                predict = partial(model.predict, rows)
                cases[f"{kind}, {form} of {count}"] = predict, lambda a: a.probabilities
    return cases


def main(part: str, data: str) -> None:
    cases = {"fitting": fitting, "prediction": prediction}[part](Path(data))
    print(json.dumps(list(cases)), flush=True)
    for title in sys.stdin:
        work, answers_of = cases[title.strip()]
        for _ in range(_WARMING_CALLS[part]):
            work()
        times, result = repeated(work, _LEAST_SECONDS, 1)
        digest = hashlib.sha256(json.dumps(answers_of(result)).encode()).hexdigest()
        print(json.dumps({"seconds": float(np.median(times)), "answers": digest}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
