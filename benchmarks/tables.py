"""The shared tables, each with its target, and the two ways in which suites divide them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import DATA


class Task(NamedTuple):
    path: Path
    target: Any
    kind: str
    drop: list[str]
    # Nothing is tuned on a table that is for `report`. Those outside `more` have no use.
    use: str | None

    @property
    def name(self) -> str:
        return self.path.name.split(".")[0]

    @property
    def metric(self) -> str:
        return "rmse" if self.kind == "regression" else "log_loss"

    def read(self) -> pl.DataFrame:
        table = pl.read_csv(self.path, infer_schema_length=None, null_values=["", "NA"])
        return table.drop(self.drop).drop_nulls(self.target)

    def split_into(self, folder: Path) -> tuple[Path, Path]:
        """A file of four fifths of the rows, to learn from, and one of the rest."""
        table = pl.read_csv(self.path, infer_schema=False).drop(self.drop)
        order, cut = np.random.default_rng(0).permutation(len(table)), int(0.8 * len(table))
        train, test = folder / "train.csv", folder / "test.csv"
        table[order[:cut]].write_csv(train)
        table[order[cut:]].write_csv(test)
        return train, test


# A table whose rows are in time, which no list of tasks has.
HOTELS = Task(DATA / "hotel-rates.csv.gz", "avg_price_per_room", "regression", [], None)


def tasks() -> list[Task]:
    return [
        Task(folder / each["file"], each["target"], each["task"], each["drop"], each.get("use"))
        for folder in (DATA, DATA / "more")
        for each in json.loads((folder / "tasks.json").read_text())
    ]


class PublicTable(NamedTuple):
    name: str
    target: str
    learn: pl.DataFrame
    later: pl.DataFrame


def public_tables(*kinds: str) -> Iterator[PublicTable]:
    """With a third of the rows set aside."""
    for task in tasks():
        if task.kind in kinds:
            table = task.read().sample(fraction=1, shuffle=True, seed=0)
            cut = 2 * len(table) // 3
            yield PublicTable(task.name, task.target, table[:cut], table[cut:])
