"""The whole of `milliner train`, against a script of pandas with LightGBM or scikit-learn."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import milliner
from benchmarks.harness import (
    MILLINER,
    environment,
    peer_python,
    print_headline,
    print_table,
    run_measured,
)
from benchmarks.made_up import made_up_table

PEER = Path(__file__).with_name("peer.py")
REQUIREMENTS = ("pandas", "pyarrow", "lightgbm", "scikit-learn")


class Shape(NamedTuple):
    numbers: int
    texts: int
    classes: int
    rows: int


TABLES = {
    "small": Shape(20, 2, 2, 2000),
    "long": Shape(20, 2, 2, 100_000),
    "wide": Shape(500, 0, 2, 2000),
    "text": Shape(2, 30, 2, 10_000),
    "classes": Shape(20, 2, 30, 5000),
}
# Kernels are loaded, and libraries imported, on this one before a warm run.
_WARMING = Shape(4, 1, 3, 100)
# Boosting stops early on both sides. boosting-100 has LightGBM's default of 100 rounds on both.
KINDS = {"boosting-100": ("boosting", {"n_estimators": 100})} | {
    kind: (kind, {})
    for kind in ("boosting", "linear", "forest", "mlp", "tree", "adaboost", "bagging", "stacking")
}
# The other pairs are left to `--all`, to keep a run within two minutes.
_USUAL = {
    "small": tuple(KINDS)[1:],
    "long": ("boosting", "boosting-100", "linear"),
    "wide": ("boosting", "linear"),
    "text": ("boosting",),
    "classes": ("boosting",),
}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks commands", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--all", action="store_true", help="every kind on every table")
    arguments = parser.parse_args(argv)
    cases = [
        (kind, table)
        for table in arguments.tables
        for kind in arguments.kinds
        if arguments.all or kind in _USUAL[table]
    ]
    python = peer_python("commands", *REQUIREMENTS)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen([python, PEER], cwd=folder, env=environment(), **pipes) as peer,
    ):
        for table in arguments.tables:
            made_up_table(*TABLES[table]).write_csv(Path(folder, f"{table}.csv"))
        made_up_table(*_WARMING).write_csv(Path(folder, "warming.csv"))
        race = _Race(Path(folder), python, peer)
        header = ["table", "model", "command s", "script s", "ratio"]
        header += ["warm s", "warm script s", "warm ratio", "log loss", "script's"]
        print_table(header, (race.row(*case) for case in cases))
    print_headline("train", *race.cold_ratios)
    print_headline("train, warm", *race.warm_ratios)


class _Race:
    def __init__(self, folder: Path, python: Path, peer: subprocess.Popen[str]) -> None:
        self.folder, self.python, self.peer = folder, python, peer
        self.warmed: set[str] = set()
        self.cold_ratios: list[float] = []
        self.warm_ratios: list[float] = []

    def row(self, kind: str, table: str) -> list[str]:
        if kind not in self.warmed:
            self.warmed.add(kind)
            self._warm(kind, "warming")
            self._warm_peer(kind, "warming")
        warm, loss = self._warm(kind, table)
        warm_peer, peer_loss = self._warm_peer(kind, table)
        model, settings = KINDS[kind]
        flags = ["--target=y", f"--name={kind}-{table}", f"--model={model}", "--store=store"]
        flags += [f"--set={name}={value}" for name, value in settings.items()]
        command = [*MILLINER, "train", f"{table}.csv", *flags]
        cold, _ = run_measured(self.folder, *command)
        cold_peer, _ = run_measured(self.folder, self.python, PEER, kind, f"{table}.csv")
        self.cold_ratios.append(cold_peer / cold)
        self.warm_ratios.append(warm_peer / warm)
        figures = [cold, cold_peer, cold_peer / cold, warm, warm_peer, warm_peer / warm]
        return [table, kind, *(f"{x:.2f}" for x in figures), f"{loss:.3f}", f"{peer_loss:.3f}"]

    def _warm(self, kind: str, table: str) -> tuple[float, float]:
        options = dict(zip(("model", "settings"), KINDS[kind], strict=True))
        with tempfile.TemporaryDirectory() as store:
            path, started = self.folder / f"{table}.csv", time.perf_counter()
            trained = milliner.train(path, "y", name="m", store=store, quiet=True, **options)
            return time.perf_counter() - started, trained.test.cost.value

    def _warm_peer(self, kind: str, table: str) -> tuple[float, float]:
        assert self.peer.stdin and self.peer.stdout
        print(kind, f"{table}.csv", file=self.peer.stdin, flush=True)
        seconds, loss = map(float, self.peer.stdout.readline().split())
        return seconds, loss
