"""The shared tables, each with its target, divided at random."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from benchmarks.harness import DATA


class PublicTable(NamedTuple):
    name: str
    target: str
    learn: pl.DataFrame
    later: pl.DataFrame


def public_tables(*tasks: str) -> Iterator[PublicTable]:
    """Of these kinds, with a third of the rows set aside."""
    for folder in (DATA, DATA / "more"):
        for task in json.loads((folder / "tasks.json").read_text()):
            if task["task"] in tasks:
                path = folder / task["file"]
                table = pl.read_csv(path, infer_schema_length=None, null_values=["", "NA"])
                table = table.drop(task["drop"]).drop_nulls(task["target"])
                table, cut = table.sample(fraction=1, shuffle=True, seed=0), 2 * len(table) // 3
                yield PublicTable(path.name.split(".")[0], task["target"], table[:cut], table[cut:])
