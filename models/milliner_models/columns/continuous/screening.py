"""Keeps a rare number, date or word for a gap out of a column's entry in the schema."""

from collections.abc import Callable

import numpy as np
import polars as pl
from msgspec import structs

from milliner_models.columns.continuous.gap_words import listing_only
from milliner_models.columns.inference import SAMPLED_ROWS, TypedColumn
from milliner_models.columns.matching import fold
from milliner_models.columns.rarity import Census, coarse, middle_span
from milliner_models.columns.table import distinct
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column


def screened(
    column: Column,
    typed: TypedColumn,
    values: Array,
    census: Census,
    coarse_example: Callable[[float | None], str | float | None],
) -> tuple[Column, Array]:
    """The example and the offset come from the median, which is some row's value."""
    column, exact = without_rare_gaps(column, typed.cells, census), typed.values
    assert exact is not None
    is_present = ~np.isnan(values)
    present = exact if is_present.all() else exact[is_present]
    if not len(present):
        return column, values
    span: float | None = middle_span(np.sort(present[:: len(present) // SAMPLED_ROWS + 1]))
    if not census.is_common(is_present):
        column, span = structs.replace(column, range=None), None
    if isinstance(column.example, str) or not census.is_common(exact == column.example):
        column = structs.replace(column, example=coarse_example(span or None))
    if column.offset and _is_rare(np.floor(exact) == column.offset, census):
        column = structs.replace(column, offset=coarse(column.offset, span or None))
        values = np.where(is_present, exact - column.offset, np.nan).astype(np.float32)
    return column, values


def without_rare_gaps(column: Column, cells: pl.Series, census: Census) -> Column:
    if not (spelling := column.spelling) or not spelling.gaps:
        return column
    texts, places = distinct(cells)
    folded = np.array([fold(text) for text in texts], object)
    words = (word for word in spelling.gaps if not _is_rare((folded == word)[places], census))
    return structs.replace(column, spelling=listing_only(tuple(words), spelling))


def _is_rare(holds: Array, census: Census) -> bool:
    """What no row holds comes from the live model."""
    return bool(holds.any()) and not census.is_common(holds)
