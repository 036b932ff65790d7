"""What the types share when training works out what a column is."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from milliner_models.columns.matching import fold
from milliner_models.columns.table import is_gap
from milliner_models.columns.words import GAPS
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column, ColumnTypeName, Spelling

SAMPLED_ROWS = 2000
# A column with no more different values than this may well be of levels.
FEW_LEVELS = 12

# An identifier has a value of its own in nearly all rows. It takes this many rows to show that,
# or fewer if its name says so.
NEARLY_ALL, FEWEST_ROWS, FEWEST_ROWS_IF_NAMED = 0.9, 20, 3
IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|idx|no|nr)\.?$|^id[\W_]|^(index|row|#)$|^unnamed: |^__index)"
    r"|[a-z](Id|ID)$"
)
AN_IDENTIFIER = "it is an identifier"
_DIGIT = re.compile(r"\d")


class TypedColumn(NamedTuple):
    """Cells whose type is decided. Numbers and dates have `values`: float64, with NaN for gaps."""

    cells: pl.Series
    type: ColumnTypeName
    values: Array | None = None
    # For a column with many numbers or dates that was taken for categories, a cell that is none.
    obstacle: str | None = None
    unit: str | None = None
    # What the schema is to store, and how these cells were read, which a retrain may do otherwise.
    spelling: Spelling | None = None
    read_as: Column | None = None
    # What the user should know. It goes on from the column's name.
    remark: str | None = None

    def filter(self, kept: Array) -> "TypedColumn":
        values = None if self.values is None else self.values[kept]
        return self._replace(cells=self.cells.filter(kept), values=values)

    def gap_words(self) -> set[str]:
        """The words that stand for gaps in this column, if it is of numbers or dates."""
        if self.values is None or self.cells.dtype != pl.String:
            return set()
        gaps = np.isnan(self.values)
        if np.count_nonzero(gaps) in (self.cells.null_count(), len(gaps)):
            return set()
        return {fold(text) for text in self.cells.filter(gaps).drop_nulls().unique()} & GAPS


class Hints(NamedTuple):
    """What the rest of the training tells about a column."""

    # The words with which the table's numbers and dates spell their gaps.
    gap_words: Collection[str] = ()
    # The column of this name in the live model.
    live: Column | None = None
    # Each row's target, in standard deviations.
    outcome: Array | None = None


class Sample:
    """A first look at a column, which spares one of words the cost of being parsed."""

    def __init__(self, cells: pl.Series) -> None:
        self.cells = cells

    @cached_property
    def present(self) -> pl.Series:
        return self.cells.drop_nulls() if self.cells.has_nulls() else self.cells

    @cached_property
    def texts(self) -> list[str]:
        """Some of the different texts of a column of strings. Empty if it has only gaps."""
        present = self.present
        return values_among(spread(present)) or values_among(present.filter(~is_gap(present)))

    @cached_property
    def has_digits(self) -> bool:
        return any(map(_DIGIT.search, self.texts))


def spread(cells: pl.Series) -> pl.Series:
    """A sample from all along the column."""
    return cells.gather_every(len(cells) // SAMPLED_ROWS + 1)


def values_among(cells: pl.Series) -> list[str]:
    """The different texts among the first cells, but for gaps."""
    texts = map(str.strip, dict.fromkeys(cells.slice(0, SAMPLED_ROWS).to_list()))
    return [text for text in texts if text.lower() not in GAPS]


def first_text(cells: pl.Series) -> str:
    """The first cell that is no gap, or "" if none is near the top."""
    return next(iter(values_among(cells.drop_nulls().slice(0, 200).cast(pl.String))), "")
