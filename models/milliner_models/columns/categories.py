"""Cells -> the texts that they spell, and those -> a model's categories."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from milliner_models.columns.cells import CategoryCodes
from milliner_models.columns.matching import as_category
from milliner_models.columns.table import nulls
from milliner_models.spec.arrays import Array


def distinct(column: pl.Series) -> tuple[list[str], Array]:
    """The different texts of a column, with "" for a gap, and each row's place among them."""
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif not (column.dtype.is_integer() or column.dtype == pl.Boolean):
        column = column.cast(pl.String)
    if column.dtype == pl.String:
        levels = pl.Categories.random()
        coded = column.cast(pl.Categorical(levels))
        texts, places = levels.to_series().to_list(), coded.to_physical()
    else:
        values = column.unique().drop_nulls()
        if column.dtype == pl.Float32:
            # By way of text, since float32's 0.1 widens to 0.10000000149.
            texts = [as_category(float(text)) for text in values.cast(pl.String)]
        else:
            texts = [as_category(value) for value in values.to_list()]
        if not texts:
            return [""], np.zeros(len(column), np.uint32)
        places = column.replace_strict(values, np.arange(len(values)), return_dtype=pl.UInt32)
    if column.has_nulls():
        return [*texts, ""], places.fill_null(len(texts)).to_numpy()
    return texts, places.to_numpy()


def is_nested(column: pl.Series) -> bool:
    """Whether cells hold lists, objects or bytes, which no column of a model can."""
    return column.dtype.is_nested() or isinstance(column.dtype, pl.Object | pl.Binary)


def matched_codes(column: pl.Series, categories: CategoryCodes) -> Array:
    """Each cell's code, or GAP or UNSEEN."""
    texts, places = distinct(column)
    return np.array([categories.code(text) for text in texts], np.int32)[places]


class ExactCodes:
    """Looks up several columns in one call, since a call costs Polars as much as 3,000 cells."""

    def __init__(self, categories: Mapping[int, Sequence[str]]) -> None:
        self._places = list(categories)
        self._lookups = [
            pl.col(str(place)).cast(pl.Enum(texts), strict=False).to_physical().cast(pl.Float32)
            for place, texts in categories.items()
        ]

    def find(self, columns: Sequence[pl.Series]) -> dict[int, pl.Series]:
        """By place, the codes as float32, with null for a cell that spells no category exactly."""
        if not self._places:
            return {}
        texts = pl.DataFrame([_spelt(columns[place]).alias(str(place)) for place in self._places])
        return dict(zip(self._places, texts.select(self._lookups).get_columns(), strict=True))


def _spelt(column: pl.Series) -> pl.Series:
    """As text where Polars spells the values as `as_category` does, and otherwise as nulls."""
    dtype = column.dtype
    if isinstance(dtype, pl.String | pl.Categorical):
        return column
    alike = dtype.is_integer() or isinstance(dtype, pl.Boolean | pl.Enum)
    return (column if alike else nulls(len(column))).cast(pl.String)
