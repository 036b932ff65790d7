"""The data, and `milliner train` as a user runs it."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import DATA, MILLINER, run_measured

BANKING, BANKING_TEST = (DATA / "text" / f"banking77-{part}.csv" for part in ("train", "test"))
REVIEWS, REVIEWS_TEST = (DATA / "text" / f"food-reviews-{p}.csv.gz" for p in ("train", "test"))


class Trained(NamedTuple):
    metrics: dict[str, float]
    # What is read of the text.
    read_with: str
    rows: int
    # Of the whole command.
    seconds: float
    peak_megabytes: float


def train(folder: Path, data: Path, target: str, *options: object) -> Trained:
    """Each model has a name of its own, so that it inherits nothing."""
    name = f"m{len(list(folder.glob('store/m*')))}"
    command = [*MILLINER, "train", data, "--target", target, "--name", name, "--store", "store"]
    costs = run_measured(folder, *command, *options)
    manifest: Any = json.loads((folder / "store" / name / "1" / "manifest.json").read_text())
    origin = manifest["origin"]
    metrics = {key: metric["value"] for key, metric in origin["test"]["metrics"].items()}
    parts = [part for column in origin["details"].get("text", {}).values() for part in column]
    read_with = " and ".join(part.rpartition("/")[2] for part in parts) or "nothing"
    return Trained(metrics, read_with, manifest["rows"], *costs)
