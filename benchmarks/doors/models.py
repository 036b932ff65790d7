"""A stored model of every kind and shape, with its ONNX file beside it for the peers."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

import milliner
from benchmarks.made_up import made_up_table
from milliner_models.store import Store

_TRAINING_ROWS = 3000


class Case(NamedTuple):
    kind: str
    numbers: int = 20
    texts: int = 2
    classes: int = 2

    def rows(self, count: int) -> pl.DataFrame:
        return made_up_table(self.numbers, self.texts, self.classes, count)


_KINDS = ("linear", "mlp", "tree", "bagging", "forest", "adaboost", "boosting", "stacking", "auto")
CASES = {kind: Case(kind) for kind in _KINDS} | {
    "regression": Case("boosting", classes=0),
    "wide": Case("boosting", numbers=500, texts=0),
    "text": Case("boosting", numbers=2, texts=30),
    "classes": Case("linear", classes=100),
}


def train(name: str, folder: Path) -> None:
    """Leaves the model in `folder/store`, and as `folder/NAME.onnx`."""
    case, store = CASES[name], Store(folder / "store")
    if store.live(name) is None:
        budget = {"budget": 10} if case.kind == "auto" else {}
        settings = {"name": name, "model": case.kind, "store": store.location, **budget}
        milliner.train(case.rows(_TRAINING_ROWS), "y", quiet=True, **settings)
    (folder / f"{name}.onnx").write_bytes(store.read(store.manifest(name), "model.onnx"))
