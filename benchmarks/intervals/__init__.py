"""The coverage and width of 90% intervals, against MAPIE's conformalised quantile regression."""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import milliner
from benchmarks.harness import peer_python, print_table
from benchmarks.tables import PublicTable, public_tables
from milliner_models.spec.arrays import Array

_PEER = ("mapie", "lightgbm", "pandas")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks intervals", description=__doc__)
    parser.add_argument("--budget", type=float, default=60)
    budget, ratios = parser.parse_args(argv).budget, []

    def rows() -> Iterator[list[str]]:
        for table in public_tables("regression"):
            with tempfile.TemporaryDirectory() as scratch:
                predictions, ours, theirs = _intervals(table, budget, Path(scratch))
            y = table.later[table.target].to_numpy()
            held, peer_held = ((low <= y) & (y <= high) for low, high in (ours.T, theirs.T))
            thirds = np.array_split(held[np.argsort(predictions, kind="stable")], 3)
            ratios.append(float(np.diff(ours).mean() / np.abs(np.diff(theirs)).mean()))
            shares = held.mean(), min(map(np.mean, thirds)), peer_held.mean()
            yield [table.name, f"{len(y):,}", *(f"{s:.1%}" for s in shares), f"{ratios[-1]:.2f}"]
        yield ["geometric mean", "", "", "", "", f"{statistics.geometric_mean(ratios):.2f}"]

    print_table(["table", "rows", "held", "worst third", "MAPIE held", "width / MAPIE's"], rows())


def _intervals(table: PublicTable, budget: float, scratch: Path) -> tuple[Array, Array, Array]:
    """The rows to come are drawn like the others, so training is told not to look forward."""
    options = {"task": "regression", "budget": budget, "time": "none", "group": "none"}
    milliner.train(table.learn, table.target, name="m", store=scratch, quiet=True, **options)
    answer = milliner.load("m", store=scratch).predict(table.later)
    table.learn.write_csv(learn := scratch / "learn.csv")
    table.later.write_csv(later := scratch / "later.csv")
    peer = [peer_python("mapie", *_PEER), Path(__file__).with_name("peer.py")]
    subprocess.run([*peer, learn, later, table.target, scratch / "out.npy"], check=True)
    return np.array(answer.predictions), np.array(answer.intervals), np.load(scratch / "out.npy")
