"""Columns from which nothing can be learned that carries over to new rows."""

import re

import numpy as np
import polars as pl

from milliner_models.spec.arrays import Array
from milliner_training.data.tables.columns import Reading, spread

_FEWEST_ROWS = 20
_NEARLY_ALL = 0.9
_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|idx|no|nr)\.?$|^id[\W_]|^(index|row|#)$|^unnamed: |^__index)"
    r"|[a-z](Id|ID)$"
)


def is_identifier(reading: Reading) -> bool:
    """Nearly every row has a value of its own, and it is text, a row count or named as an id."""
    cells, values = reading.cells, reading.values
    named = bool(_NAME.search(cells.name))
    if values is None:
        # A sample that mostly repeats itself spares the count of all the values.
        sample = spread(cells).drop_nulls().to_list()
        sample = [cell for cell in sample if cell != ""]
        if 2 * len(set(sample)) < len(sample) > _FEWEST_ROWS:
            return False
        present = cells.drop_nulls()
        if cells.dtype == pl.String:
            present = present.filter(present != "")
        enough = len(present) >= (3 if named else _FEWEST_ROWS)
        return enough and present.n_unique() > _NEARLY_ALL * len(present)
    if reading.type == "date" or reading.unit:
        return False
    present_values = values[np.isfinite(values)]
    if named and len(present_values) >= 3 and (present_values % 1 == 0).all():
        return len(np.unique(present_values)) > _NEARLY_ALL * len(present_values)
    return (
        len(values) >= _FEWEST_ROWS and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
    )


def uselessness(values: Array) -> str | None:
    """Why encoded values tell rows nothing apart. One value among gaps does: a ticked box."""
    gaps = np.isnan(values)
    if gaps.all():
        return "it is empty"
    return "it has one value in every row" if (values == values[0]).all() else None
