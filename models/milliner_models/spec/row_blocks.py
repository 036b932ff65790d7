"""The named blocks of a table's rows, as engines take them.

Rows without text are one matrix, with a value for each column. Rows with text are a structured
array, which is sliced and joined like any other:

    values   [columns]        that matrix, in which a text's value is its length, or NaN if empty
    texts    [text columns]   str objects, as `TextColumn.read_text` gives them
"""

from functools import lru_cache
from typing import Any

import numpy as np

from milliner_models.spec.arrays import Array, Shape


def with_texts(values: Array, texts: Array | None) -> Array:
    """Rows from `[rows, columns]` values and `[rows, text columns]` texts."""
    if texts is None:
        return values
    rows = np.empty(len(values), row_type(values.dtype, values.shape[1:], texts.shape[1:]))
    rows["values"], rows["texts"] = values, texts
    return rows


@lru_cache
def row_type(dtype: np.dtype[Any], values: Shape, texts: Shape) -> np.dtype[Any]:
    """Remembered, since making it takes longer than filling a row."""
    return np.dtype([("values", dtype, values), ("texts", object, texts)])


def values_of(rows: Array) -> Array:
    """A view, which is not contiguous if the rows have text."""
    return rows["values"] if rows.dtype.names else rows


def texts_of(rows: Array) -> Array | None:
    return rows["texts"] if rows.dtype.names else None
