"""Tree prediction against XGBoost, LightGBM, onnxruntime and TL2cgen, all on the same trees.

XGBoost trains each model on data with gaps; every library then gets those trees in its own form,
and is timed from Python, from float32 rows to answers. The first run compiles for some minutes.
CatBoost and YDF cannot load those trees, so each trains as many, as deep, on the same data.
With --imported, each library's own model is imported, and timed against that library.
"""

import argparse
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, environment, peer_python, print_headline, print_table
from benchmarks.tree_predict.cases import CASES, SIZES, seconds_per_call
from milliner_models.engines.engine import native_engine
from milliner_models.importers.boosted.xgboost import read_xgboost
from milliner_models.steps.trees import Trees

PEERS = ("XGBoost", "LightGBM", "onnxruntime", "TL2cgen")
OWN_TREES = ("CatBoost", "CatBoost, column-major", "YDF")
TARGET = 2.0

_REQUIREMENTS = (
    "xgboost-cpu",
    "lightgbm",
    "onnxruntime",
    "onnx",
    "treelite",
    "tl2cgen",
    "catboost",
    "ydf",
)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="tree_predict", description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--prepare", action="store_true", help="train and compile; time nothing")
    parser.add_argument("--imported", choices=("predict", "load"))
    options = parser.parse_args(argv)
    if options.imported:
        from benchmarks.tree_predict.imported import compare_loading, compare_predictions

        files = ROOT / ".peers" / "imported-trees"
        if options.imported == "load":
            compare_loading(files)
        else:
            compare_predictions(files, options.case or [*CASES], options.threads, TARGET)
        return
    python = peer_python("tree_predict", *_REQUIREMENTS)
    folders = [python.parents[1] / "models" / name for name in options.case or CASES]
    for folder in folders:
        _peers(python, "prepare", folder)
    if not options.prepare:
        ratios: dict[str, float] = {}
        header = ["model", "nodes", "rows", "Milliner (µs)", *PEERS, "ratio", *OWN_TREES]
        print_table(
            header, (r for f in folders for r in _compare(python, f, options.threads, ratios))
        )
        for name, ratio in ratios.items():
            print_headline(name, ratio)


def _compare(
    python: Path, folder: Path, threads: int, ratios: dict[str, float]
) -> Iterator[list[object]]:
    description = read_xgboost((folder / "model.json").read_bytes(), [])
    trees = next(step for step in description.predictor.walk() if isinstance(step, Trees))
    engine, X = native_engine(description, threads), np.load(folder / "rows.npy")
    theirs = json.loads(_peers(python, "time", folder, threads))

    expected = np.load(folder / "answers.npy")
    outputs = engine(X[: len(expected)])
    prediction, probabilities = outputs.prediction, outputs.probabilities
    found = prediction[:, None] if probabilities is None else probabilities
    np.testing.assert_allclose(found[:, -expected.shape[1] :], expected, atol=1e-4)
    for size in SIZES:
        ours, peers = seconds_per_call(engine, X, size), [theirs[p][str(size)] for p in PEERS]
        ratio = min(peers) / ours
        times = [f"{seconds * 1e6:,.{int(size == 1)}f}" for seconds in (ours, *peers)]
        others = {name: theirs[name][str(size)] for name in OWN_TREES if name in theirs}
        own = [f"{seconds * 1e6:,.1f} ({seconds / ours:.1f}x)" for seconds in others.values()]
        if folder.name == "boosted" and size == max(SIZES):
            ratios |= {name: others[name] / ours for name in ("CatBoost", "YDF")}
        elif folder.name == "boosted":
            ratios[f"trees, {size}"] = ratio
        yield [folder.name, f"{len(trees.feature):,}", f"{size:,}", *times, f"{ratio:.1f}x", *own]


def _peers(python: Path, *arguments: object) -> bytes:
    # By path, because this package's __init__ needs Milliner, which the peers' environment lacks.
    command = [python, Path(__file__).with_name("peers.py"), *map(str, arguments)]
    return subprocess.check_output(command, cwd=ROOT, env=environment())
