"""Prediction by the native engine, against the same weights in other libraries."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import ROOT, environment, print_table
from benchmarks.made_up import made_up_table
from benchmarks.networks.predictors import LIBRARIES, ROWS
from milliner_models.spec.description import Description
from milliner_models.steps.combine import Chain
from milliner_models.steps.dense import Dense
from milliner_training.core.learner import Context
from milliner_training.core.registry import make_learner
from milliner_training.data.tables import load_table
from milliner_training.learners.preprocessing.expansion import expanded

# The kind of model and its settings; then the table's numbers, text columns and classes.
_CASES: list[tuple[str, dict[str, object], tuple[int, int, int]]] = [
    ("linear", {}, (20, 2, 2)),
    ("linear", {}, (20, 2, 100)),
    ("mlp", {}, (20, 2, 2)),
    ("mlp", {"hidden_layer_sizes": (128, 64), "bins": 0}, (100, 0, 10)),
]


def report(peers: Path) -> None:
    print("\nMicroseconds a call, on one thread. All but the first get rows already encoded:")
    print_table(["table", "network", "rows", *LIBRARIES, "ratio"], _rows(peers))


def _rows(peers: Path) -> Iterator[list[object]]:
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(number)) for number in range(len(_CASES))]
        titles = [_prepare(folder, *case) for folder, case in zip(folders, _CASES, strict=True)]
        pythons = (peers if name == "PyTorch" else sys.executable for name in LIBRARIES)
        times = [_run(*pair, folders) for pair in zip(pythons, LIBRARIES, strict=True)]
    for title, by_library in zip(titles, zip(*times, strict=True), strict=True):
        for rows, found in zip(ROWS, zip(*by_library, strict=True), strict=True):
            shown = (f"{time:,.1f}" if time < 100 else f"{time:,.0f}" for time in found)
            engine, _, *others = found
            yield [*title, f"{rows:,}", *shown, f"{min(others) / engine:.1f}"]


def _prepare(
    folder: Path, kind: str, settings: dict[str, object], table: tuple[int, int, int]
) -> list[str]:
    data = load_table(made_up_table(*table, rows=2000), targets=["y"])
    predictor = make_learner(kind, settings).fit(data.examples, Context()).predictor
    assert isinstance(predictor, Chain)
    layers = [step for step in predictor.steps if isinstance(step, Dense)]
    folder.mkdir()
    model = Description(input=data.input, output=data.output, predictor=predictor)
    (folder / "model.json").write_bytes(model.to_json())
    X = data.examples.X
    np.savez(folder / "layers.npz", *(a for layer in layers for a in (layer.weights, layer.bias)))
    answers = predictor.compile(1)(X)
    np.savez(folder / "rows.npz", raw=X, encoded=expanded(predictor.steps[0], X), answers=answers)
    sizes = [len(layers[0].weights), *(len(layer.bias) for layer in layers)]
    return ["{} numbers, {} text, {} classes".format(*table), "-".join(map(str, sizes))]


def _run(python: Path | str, library: str, folders: list[Path]) -> list[list[float]]:
    command = [python, "-m", "benchmarks.networks.predictors", library, *folders]
    env = environment() | {"OMP_NUM_THREADS": "1"}
    times: list[list[float]] = json.loads(subprocess.check_output(command, cwd=ROOT, env=env))
    return times
