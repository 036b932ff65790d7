"""Fitting trees, binning included: boosting against XGBoost and LightGBM, and the forest and
AdaBoost against scikit-learn. Memory is read from /proc, so this needs Linux."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks.harness import DATA, environment, peer_python, print_table
from benchmarks.tree_fit import tables

_PEERS = ("xgboost-cpu", "lightgbm", "scikit-learn")
_REAL = ("penguins", "credit", "california-housing", "adult", "letter", "diamonds", "flights")
# Each part's tables with their rounds. A made-up table is ROWSxCOLUMNSxCLASSES, 0 for regression.
_PARTS = {
    "boosting": dict.fromkeys(_REAL, 100)
    | {
        "10000x10x2": 100,
        "10000x100x5": 20,
        "10000x500x0": 20,
        "100000x30x2": 100,
        "100000x500x2": 10,
        "400000x30x5": 8,
        "500000x100x0": 15,
        "2000000x10x0": 20,
        "2000000x30x2": 15,
    },
    "forest": dict.fromkeys(_REAL[:5], 100)
    | {"diamonds": 40, "flights": 16, "10000x100x5": 30, "100000x30x2": 8},
    "adaboost": dict.fromkeys(_REAL[:-1], 50)
    | {"flights": 20, "10000x100x5": 10, "100000x30x2": 5},
}

Result = dict[str, float]
Rows = Iterator[list[object]]


class _Contenders(ExitStack):
    """A process for each contender, and the table that they are to fit."""

    def __init__(self) -> None:
        super().__init__()
        self._table = Path(self.enter_context(TemporaryDirectory())) / "table.npz"
        self._processes: dict[str, subprocess.Popen[str]] = {}

    def load(self, name: str) -> None:
        table = tables.real(name) if name in _REAL else tables.made_up(*map(int, name.split("x")))
        table.save(self._table)

    def fit(self, who: str, model: str, trees: int, threads: int) -> Result:
        if who not in self._processes:
            python = sys.executable if who == "milliner" else peer_python("tree_fit", *_PEERS)
            command = [str(python), str(Path(__file__).with_name("contenders.py")), who]
            pipe = subprocess.PIPE
            started = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, text=True, env=environment()
            )
            self._processes[who] = self.enter_context(started)
        process = self._processes[who]
        assert process.stdin and process.stdout
        job = {"path": str(self._table), "model": model, "trees": trees, "threads": threads}
        print(json.dumps(job), file=process.stdin, flush=True)
        result: Result = json.loads(process.stdout.readline())
        return result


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
    results = [contenders.fit(who, "adaboost", trees, threads) for who in ("milliner", "sklearn")]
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


def _run(part: str, names: list[str], threads: list[int]) -> None:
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
    with _Contenders() as contenders:
        header = ["table", "rounds", "threads", "seconds", "loss", *columns, "speed"]
        print_table(header, rows(contenders))
    print()
    for count, found in ratios.items():
        print(f"Threads {count}: {geometric_mean(found):.2f}x (geometric), least {min(found):.2f}x")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks tree_fit", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--tables", nargs="+", help="a real table's name, or ROWSxCOLUMNSxCLASSES")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    options = parser.parse_args(argv)
    for part in options.parts:
        usual = [name for name in _PARTS[part] if name not in _REAL or DATA.exists()]
        _run(part, options.tables or usual, options.threads)
