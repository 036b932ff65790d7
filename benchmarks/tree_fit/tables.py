"""The tables to fit, real and made up, saved as arrays that every contender reads alike."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.tables import tasks
from milliner_models.spec.arrays import Array

_MOST_TEST_ROWS = 50_000


class Table(NamedTuple):
    X: Array
    y: Array
    levels: list[int]
    classes: int  # 0 for regression
    learned: int  # the rows after these are for testing

    def save(self, path: Path) -> None:
        np.savez(path, **self._asdict())


def real(name: str, seed: int = 0) -> Table:
    """With seed 0, split as peers.json says."""
    task = next(task for task in tasks() if task.path.name.startswith(name))
    frame = task.read()
    frame = frame[np.random.default_rng(seed).permutation(len(frame))]
    levels = {text.name: text.drop_nulls().n_unique() for text in frame.select(pl.col(pl.String))}
    frame = frame.with_columns(pl.col(pl.String).rank("dense") - 1)
    y = frame.drop_in_place(task.target).to_numpy()
    classes = 0 if task.kind == "regression" else int(y.max()) + 1
    return Table(
        frame.cast(pl.Float32).to_numpy(order="c"),
        y.astype(np.int32 if classes else np.float64),
        [levels.get(column, 0) for column in frame.columns],
        classes,
        int(0.8 * len(y)),
    )


def made_up(rows: int, columns: int, classes: int) -> Table:
    """Normal columns, of which up to 20 act alone and in pairs. A fifth of them have 5% gaps."""
    random = np.random.default_rng(rows + columns)
    X = random.standard_normal((rows + min(rows, _MOST_TEST_ROWS), columns), np.float32)
    used = X[:, random.permutation(columns)[:20]]
    terms = np.hstack([used, np.sin(2 * used), used * np.roll(used, 1, axis=1)])
    effects = random.standard_normal((terms.shape[1], max(classes, 1)), np.float32)
    scores = terms @ (effects * 2 / np.sqrt(len(effects), dtype=np.float32))
    scores += random.gumbel(size=scores.shape)
    for column in range(0, columns, 5):
        X[random.random(len(X)) < 0.05, column] = np.nan
    y = scores.argmax(axis=1).astype(np.int32) if classes else scores[:, 0].astype(np.float64)
    return Table(X, y, [0] * columns, classes, rows)
