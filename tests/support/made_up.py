"""Made-up tables, and training on them through the whole pipeline."""

import numpy as np
import polars as pl

from milliner_training.core.examples import Examples
from tests.support.commands import succeed


def examples_of(X, y, levels=None, **more):
    X, y = np.asarray(X, np.float32), np.asarray(y)
    levels = levels or (0,) * X.shape[1]
    if y.dtype.kind == "f":
        return Examples(X, y, "regression", 1, levels, **more)
    if y.ndim == 2:
        return Examples(X, y.astype(np.uint8), "multilabel", y.shape[1], levels, **more)
    return Examples(X, y.astype(np.int32), "classification", int(y.max()) + 1, levels, **more)


def columns_of(X):
    return {f"x{place}": column for place, column in enumerate(X.T)}


def train(folder, columns, *flags):
    """Trains on the column `y`. Gives the command's result and its report."""
    pl.DataFrame(columns).write_csv(folder / "table.csv")
    store = folder / "store"
    result = succeed(
        "train", folder / "table.csv", "--target=y", "--name=m", "--store", store, *flags
    )
    return result, (store / "m" / str(result["version"]) / "report.html").read_text("utf-8")
