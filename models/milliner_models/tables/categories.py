"""Cells -> the texts that they spell, and those -> a model's categories."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from milliner_models.arrays import Array
from milliner_models.cells import GAP, CategoryCodes
from milliner_models.matching import as_category


def distinct(column: pl.Series) -> tuple[list[str], Array]:
    """The different texts of a column, with "" for a gap, and each row's place among them."""
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif not (column.dtype.is_integer() or column.dtype == pl.Boolean):
        column = column.cast(pl.String)
    values = column.unique().drop_nulls()
    if values.is_empty():
        return [""], np.zeros(len(column), np.uint32)
    if column.dtype == pl.String:
        texts, places = values.to_list(), column.cast(pl.Enum(values)).to_physical()
    else:
        if column.dtype == pl.Float32:
            # By way of text, since float32's 0.1 widens to 0.10000000149.
            texts = [as_category(float(text)) for text in values.cast(pl.String)]
        else:
            texts = [as_category(value) for value in values.to_list()]
        places = column.replace_strict(values, np.arange(len(values)), return_dtype=pl.UInt32)
    if column.has_nulls():
        return [*texts, ""], places.cast(pl.UInt32).fill_null(len(texts)).to_numpy()
    return texts, places.to_numpy()


def is_nested(column: pl.Series) -> bool:
    """Whether cells hold lists, objects or bytes, which no column of a model can."""
    return column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary)


class Categories(CategoryCodes):
    """Finds the codes of a whole column."""

    def __init__(self, categories: Sequence[str]) -> None:
        super().__init__(categories)
        self._exact = pl.Enum(categories) if len(set(categories)) == len(categories) else None

    def codes(self, column: pl.Series) -> Array:
        if column.dtype != pl.String or self._exact is None:
            return self._matched(column)
        exact = column.cast(self._exact, strict=False).to_physical().cast(pl.Int32)
        codes = exact.fill_null(GAP).to_numpy(writable=True)
        if exact.null_count() > column.null_count():
            others = exact.is_null()
            codes[others.to_numpy()] = self._matched(column.filter(others))
        return codes

    def _matched(self, column: pl.Series) -> Array:
        texts, places = distinct(column)
        return np.array([self.code(text) for text in texts], np.int32)[places]


@lru_cache(maxsize=512)
def categories_of(categories: tuple[str, ...]) -> Categories:
    """Remembered, since indexing a long list would take most of a small request's time."""
    return Categories(categories)
