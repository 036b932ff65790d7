"""Tables of any shape, for the suites that time interfaces and not accuracy."""

import numpy as np
import polars as pl


def made_up_table(numbers: int, texts: int, classes: int, rows: int) -> pl.DataFrame:
    """Text columns have 200 values each. The target is `y`, a number if there are no classes."""
    random = np.random.default_rng(7)
    values = random.normal(size=(rows, numbers)).round(4)
    codes = random.integers(200, size=(rows, texts))
    signal = values[:, :8].sum(axis=1) + (codes[:, :2] % 3).sum(axis=1) + random.normal(size=rows)
    labels = [f"class {number}" for number in signal.argsort().argsort() * classes // rows]
    return pl.DataFrame(
        {f"number_{n}": column for n, column in enumerate(values.T)}
        | {f"text_{n}": [f"kind {code}" for code in column] for n, column in enumerate(codes.T)}
        | {"y": labels if classes else signal}
    )
