"""Fashion-MNIST as a user meets it: folders of PNG files, and commands with their defaults."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.harness import environment, print_table
from benchmarks.networks import fashion
from milliner_models.spec.arrays import Array


def report(kinds: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for part in ("train", "t10k"):
            write_pictures(folder / part, *fashion.load(part))
        header = ["Fashion-MNIST", "milliner train", "official test set"]
        print_table(header, (_row(folder, kind) for kind in kinds))


def write_pictures(folder: Path, pictures: Iterable[Array], labels: Array) -> None:
    for label in np.unique(labels):
        (folder / str(label)).mkdir(parents=True)
    for number, (pixels, label) in enumerate(zip(pictures, labels, strict=True)):
        path = folder / str(label) / f"{number}.png"
        Image.fromarray(pixels.squeeze()).save(path, compress_level=0)


def _row(folder: Path, kind: str) -> list[str]:
    started = time.perf_counter()
    _milliner(folder, "train", "train", "--name", kind, "--model", kind)
    seconds = time.perf_counter() - started
    scores = _milliner(folder, "evaluate", kind, "t10k")
    return [kind, f"{seconds:.0f} s", f"{scores['metrics']['accuracy']['value']:.2%}"]


def _milliner(folder: Path, *arguments: str) -> Any:
    command = [sys.executable, "-m", "milliner", *arguments, "--store", "store", "--json"]
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment()))
