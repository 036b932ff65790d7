"""Fitting trees, binning included: boosting against XGBoost and LightGBM, and the forest and
AdaBoost against scikit-learn; then every kind through its estimator, and the first fit of all.
Memory is read from /proc, so this needs Linux."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks.harness import (
    DATA,
    ROOT,
    environment,
    peer_python,
    print_headline,
    print_table,
    run_measured,
)
from benchmarks.tree_fit import tables

_PEERS = ("xgboost-cpu", "lightgbm", "scikit-learn", "pandas")
_REAL = ("penguins", "credit", "california-housing", "adult", "letter", "diamonds", "flights")
# Each part's tables with their rounds. A made-up table is ROWSxCOLUMNSxCLASSES, 0 for regression.
_PARTS = {
    "boosting": dict.fromkeys(_REAL, 100)
    | {
        "10000x10x2": 100,
        "10000x100x5": 20,
        "10000x500x0": 20,
        "100000x30x2": 100,
        "50000x500x2": 10,
        "400000x30x5": 8,
        "2000000x10x0": 20,
        "2000000x30x2": 15,
    },
    "forest": dict.fromkeys(_REAL[:5], 100)
    | {"diamonds": 40, "flights": 16, "10000x100x5": 30, "100000x30x2": 8},
    "adaboost": dict.fromkeys(_REAL[:-1], 50)
    | {"flights": 20, "10000x100x5": 10, "100000x30x2": 5},
}
_KINDS = ("tree", "forest", "adaboost", "boosting", "bagging", "stacking")
_CALLS = ("fit", "1 row", "100 rows", "all rows")
_ESTIMATOR_TABLES = ["penguins", "1000x10x0", "adult"]
_FIRST_FIT = """
import sys, numpy as np
from milliner_training.core import learner, metrics, registry
from milliner_training.core.examples import Examples
X = np.random.default_rng(0).random((100, 4), np.float32)
examples = Examples(X, (X[:, 0] > 0.5).astype(np.int32), "classification", 2)
model = registry.make_learner(sys.argv[1], {"n_estimators": 10})
metrics.predict_scores(model.fit(examples, learner.Context()).predictor, X)
"""

Result = dict[str, float]
Rows = Iterator[list[object]]


def _command(script: str, who: str) -> list[str]:
    python = sys.executable if who == "milliner" else peer_python("tree_fit", *_PEERS)
    return [str(python), str(Path(__file__).with_name(script)), who]


class _Contenders(ExitStack):
    """A process for each contender, and the table that they are to fit."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self._seed = seed
        self._results: dict[tuple[str, str, int], Result] = {}
        self.table = Path(self.enter_context(TemporaryDirectory())) / "table.npz"
        self._processes: dict[str, subprocess.Popen[str]] = {}

    def load(self, name: str) -> None:
        self._results.clear()
        if name in _REAL:
            tables.real(name, self._seed).save(self.table)
        else:
            tables.made_up(*map(int, name.split("x"))).save(self.table)

    def fit(self, who: str, model: str, trees: int, threads: int) -> Result:
        if (key := (who, model, threads)) in self._results:
            return self._results[key]
        if who not in self._processes:
            command = _command("contenders.py", who)
            pipe = subprocess.PIPE
            started = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, text=True, env=environment()
            )
            self._processes[who] = self.enter_context(started)
        process = self._processes[who]
        assert process.stdin and process.stdout
        job = {"path": str(self.table), "model": model, "trees": trees, "threads": threads}
        print(json.dumps(job), file=process.stdin, flush=True)
        self._results[key] = json.loads(process.stdout.readline())
        return self._results[key]


def _boosting(contenders: _Contenders, trees: int, threads: int) -> tuple[list[object], float]:
    names = ("milliner", "xgboost", "lightgbm")
    results = [contenders.fit(who, "boosting", trees, threads) for who in names]
    ours, faster = results[0], min(results[1:], key=lambda result: result["seconds"])
    ratio = faster["seconds"] / ours["seconds"]
    return [
        _each(results, "seconds", ".3f"),
        _each(results, "loss", ".5g"),
        f"{ours['loss'] / faster['loss'] - 1:+.1%}",
        _each(results, "megabytes", ".0f"),
    ], ratio


def _forest(contenders: _Contenders, trees: int, threads: int) -> tuple[list[object], float]:
    entries = (("milliner", "forest"), ("milliner", "forest, same settings"), ("sklearn", "forest"))
    results = [contenders.fit(who, model, trees, threads) for who, model in entries]
    default, same, peer = (result["seconds"] for result in results)
    return [*_quality(results), f"{peer / default:.1f}x"], peer / same


def _adaboost(contenders: _Contenders, trees: int, threads: int) -> tuple[list[object], float]:
    # scikit-learn's uses one thread whatever it is given, so it is timed once.
    entries = (("milliner", threads), ("sklearn", 1))
    results = [contenders.fit(who, "adaboost", trees, count) for who, count in entries]
    return _quality(results), results[1]["seconds"] / results[0]["seconds"]


def _quality(results: list[Result]) -> list[object]:
    accuracy = _each(results, "accuracy", ".1%") if "accuracy" in results[0] else ""
    return [_each(results, "seconds", ".3f"), _each(results, "loss", ".5g"), accuracy]


def _each(results: list[Result], key: str, style: str) -> str:
    return " / ".join(format(result[key], style) for result in results)


_RACES: dict[str, tuple[Callable[..., tuple[list[object], float]], str, list[str]]] = {
    "boosting": (
        _boosting,
        "Milliner / XGBoost / LightGBM",
        ["loss against the faster", "peak MB"],
    ),
    "forest": (
        _forest,
        "Milliner's defaults / Milliner with scikit-learn's settings / scikit-learn",
        ["accuracy", "speed of the defaults"],
    ),
    "adaboost": (_adaboost, "Milliner / scikit-learn", ["accuracy"]),
}


def _run(part: str, names: list[str], threads: list[int], seed: int) -> None:
    race, legend, columns = _RACES[part]
    ratios: dict[int, list[float]] = {count: [] for count in threads}

    def rows(contenders: _Contenders) -> Rows:
        for name in names:
            contenders.load(name)
            trees = _PARTS[part].get(name, 100)
            for count in threads:
                cells, ratio = race(contenders, trees, count)
                ratios[count].append(ratio)
                yield [name, trees, count, *cells, f"{ratio:.1f}x"]

    print(f"\n{part}: {legend}. The loss is the log loss or the RMSE on held-out rows.")
    with _Contenders(seed) as contenders:
        header = ["table", "rounds", "threads", "seconds", "loss", *columns, "speed"]
        print_table(header, rows(contenders))
    print()
    for count, found in ratios.items():
        print(f"Threads {count}: {geometric_mean(found):.2f}x (geometric), least {min(found):.2f}x")
    if part != "adaboost":
        print_headline(part, *ratios[threads[-1]])
    if part == "forest":
        print_headline("forest, least", min(map(min, ratios.values())))


def _estimators(names: list[str]) -> None:
    def rows(contenders: _Contenders) -> Rows:
        for name in names:
            contenders.load(name)
            results = {}
            for who in ("milliner", "sklearn", "lightgbm", "xgboost"):
                kinds = _KINDS if who in ("milliner", "sklearn") else ["boosting"]
                command = [*_command("estimators.py", who), str(contenders.table), *kinds]
                results[who] = json.loads(subprocess.check_output(command, env=environment()))
            for case, ours in results.pop("milliner").items():
                peers = [found[case] for found in results.values() if case in found]
                times = [
                    f"{ours[call] * 1000:.3g} ({min(p[call] for p in peers) / ours[call]:.1f}x)"
                    for call in _CALLS
                ]
                scores = f"{ours['score']:.3f} / {max(peer['score'] for peer in peers):.3f}"
                yield [name, *case.split(), *times, scores]

    print("\nestimators: milliseconds, and the speed against the fastest peer's estimator.")
    with _Contenders() as contenders:
        header = ["table", "kind", "X", *_CALLS, "accuracy or R²: Milliner / best peer"]
        print_table(header, rows(contenders))


def _first_fits() -> None:
    def rows() -> Rows:
        for kind in ("boosting", "forest"):
            with TemporaryDirectory() as empty:
                command = [sys.executable, "-c", _FIRST_FIT, kind]
                times = [run_measured(ROOT, *command, NUMBA_CACHE_DIR=empty)[0] for _ in range(2)]
            yield [kind, *(f"{seconds:.1f}" for seconds in times)]

    print("\nfirst: the seconds of a process that fits 100 rows and predicts them.")
    print_table(["kind", "nothing compiled", "the next time"], rows())


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks tree_fit", description=__doc__)
    parts = [*_PARTS, "estimators", "first"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--tables", nargs="+", help="a real table's name, or ROWSxCOLUMNSxCLASSES")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seed", type=int, default=0, help="how a real table is split")
    options = parser.parse_args(argv)
    for part in options.parts:
        listed = _PARTS.get(part, _ESTIMATOR_TABLES)
        names = options.tables or [name for name in listed if name not in _REAL or DATA.exists()]
        if part == "first":
            _first_fits()
        elif part == "estimators":
            _estimators(names)
        else:
            _run(part, names, options.threads, options.seed)
