"""A column's cells -> their categories' codes, by the rules of `grammar`."""

import numpy as np
import polars as pl

from milliner_models.columns.category.grammar import CategoryCodes
from milliner_models.columns.table import distinct
from milliner_models.spec.arrays import Array


def matched_codes(column: pl.Series, categories: CategoryCodes) -> Array:
    """Each cell's code, or GAP or UNSEEN."""
    texts, places = distinct(column)
    return np.array([categories.code(text) for text in texts], np.int32)[places]
