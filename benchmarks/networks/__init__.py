"""Training and prediction against other libraries, and accuracy on Fashion-MNIST."""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import ROOT, environment, peer_python, print_headline, print_table
from benchmarks.networks.cases import CASES

# How far above the best peer's loss ours may end. The libraries shuffle differently.
_LOSS_MARGIN = 1.25
# The dense networks that have a headline, by their inputs.
_NAMED = {(30,): "narrow", (784,): "wide"}
_HEADER = "network", "batch", "threads", "Milliner", "scikit-learn", "PyTorch", "ratio", "losses"


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks networks")
    parser.add_argument("part", nargs="?", choices=["speed", "predict", "fit", "cnn", "mlp"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)))
    options = parser.parse_args(argv)
    if options.part in (None, "speed"):
        print("Training examples a second:")
        ratios: dict[str, list[float]] = defaultdict(list)
        rows = (row for count in options.threads for row in _compare(options.cases, count, ratios))
        print_table(_HEADER, rows)
        for name in filter(None, ratios):
            print_headline(name, *ratios[name])
    # Imported late because the peers' environment, which lacks Milliner, imports this package.
    from benchmarks.networks import accuracy, fitting, prediction

    if options.part in (None, "predict"):
        prediction.report(_peers())
    if options.part in (None, "fit"):
        fitting.report()
    if options.part in (None, "cnn", "mlp"):
        accuracy.report([options.part] if options.part else ["cnn", "mlp"])


def _peers() -> Path:
    return peer_python("networks", "torch==2.13.0", "scikit-learn==1.9.1")


def _compare(
    numbers: list[int], threads: int, ratios: dict[str, list[float]]
) -> list[list[object]]:
    dense = [number for number in numbers if not CASES[number].filters]
    sliding = [number for number in numbers if CASES[number].filters]
    ours, sklearn = _run("milliner", numbers, threads), _run("scikit-learn", dense, threads)
    plain, last = _run("pytorch", numbers, threads), _run("pytorch-channels-last", sliding, threads)
    rows: list[list[object]] = []
    for number in numbers:
        case, torch = CASES[number], max(plain[number], last.get(number, (0.0, 0.0)))
        results = [ours[number], sklearn.get(number), torch]
        (speed, loss), *peers = (result for result in results if result)
        if loss > _LOSS_MARGIN * max(peer[1] for peer in peers):
            raise SystemExit(
                f"{case}: Milliner's loss is {loss:.3f}, well above its peers': {peers}"
            )
        speeds = [f"{result[0]:,.0f}" if result else "" for result in results]
        losses = " / ".join(f"{result[1]:.2f}" for result in results if result)
        ratios["convolutions" if case.filters else _NAMED.get(case.shape, "")].append(
            speed / max(peers)[0]
        )
        rows.append([case, case.batch, threads, *speeds, f"{speed / max(peers)[0]:.2f}", losses])
    return rows


def _run(runner: str, numbers: list[int], threads: int) -> dict[int, tuple[float, float]]:
    if not numbers:
        return {}
    python = sys.executable if runner == "milliner" else _peers()
    printed = subprocess.check_output(
        [python, "-m", "benchmarks.networks.runners", runner, *map(str, [threads, *numbers])],
        cwd=ROOT,
        env=environment() | {"OMP_NUM_THREADS": str(threads)},
    )
    return {int(number): tuple(result) for number, result in json.loads(printed).items()}
