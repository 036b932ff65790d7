"""What it costs to keep rare categories out of a model, on rows that it did not learn from."""

import argparse
import statistics
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import polars as pl

from benchmarks.harness import print_table
from benchmarks.tables import HOTELS, Task, tasks
from milliner_models.columns.category.column import CategoryColumn
from milliner_models.errors import InvalidInput
from milliner_models.spec.schema import TableInput
from milliner_training.core.examples import Dataset
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.options import Options
from milliner_training.data.tables import load_labelled, load_table
from milliner_training.pipeline.table_planning import table_learner

_KINDS = ("linear", "boosting")
# For each number of rows to learn from, how many samples of them are drawn.
_DRAWS = {30: 4, 100: 3, 500: 2, 10_000: 1}
_TEST_ROWS = 3000


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks rare_values", description=__doc__)
    parser.parse_args(argv)
    tables = {t.name: (t, _read(t)) for t in (HOTELS, *tasks()) if t.kind != "multilabel"}
    header = ["rows", "model", "tables with rare values", "mean change in cost", "worst"]
    print_table(header, (row for rows in _DRAWS for row in _summary(tables, rows)))


def _read(task: Task) -> pl.DataFrame:
    table = pl.read_csv(task.path, infer_schema=False).drop(task.drop)
    return table.sample(min(len(table), max(_DRAWS) + _TEST_ROWS), seed=0)


def _summary(tables: dict[str, Any], rows: int) -> Iterator[list[object]]:
    changes = {}
    for name, (task, table) in tables.items():
        draws = [_changes(table, task.target, rows, seed) for seed in range(_DRAWS[rows])]
        if measured := [draw for draw in draws if draw]:
            changes[name] = np.mean(measured, axis=0)
    for place, kind in enumerate(_KINDS):
        found = {name: change[place] for name, change in changes.items()}
        worst, mean = max(found, key=found.__getitem__), statistics.mean(found.values())
        yield [f"{rows:,}", kind, len(found), f"{mean:+.2%}", f"{found[worst]:+.1%} ({worst})"]


def _changes(table: pl.DataFrame, target: str, rows: int, seed: int) -> list[float] | None:
    """For each kind of model. None if no category is rare."""
    table = table[np.random.default_rng(seed).permutation(len(table))]
    rows = min(rows, len(table) * 3 // 4)
    learn, test = (part.write_csv().encode() for part in (table[:rows], table[rows:][:_TEST_ROWS]))
    try:
        screened = load_table(learn, targets=[target])
        with mock.patch.object(CategoryColumn, "screened", lambda s, _, v, *__: (s.column, v)):
            whole = load_table(learn, targets=[target])
        if screened.input == whole.input:
            return None
        return [_cost(screened, test, kind) / _cost(whole, test, kind) - 1 for kind in _KINDS]
    except InvalidInput:  # so few rows may lack a class
        return None


def _cost(dataset: Dataset, test: bytes, kind: str) -> float:
    assert isinstance(dataset.input, TableInput)
    examples = load_labelled(test, dataset.input, dataset.output)
    learner = table_learner(Options(name="m", model=kind), dataset)
    fitted = learner.fit(dataset.examples, Context(0, 1))
    return cost(predict_scores(fitted.predictor, examples.X), examples)
