"""A column of numbers or dates that Polars has parsed as far as it can."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from milliner_models.columns.cells import UnreadableCell
from milliner_models.columns.table import Table, check_flat, distinct
from milliner_models.spec.arrays import Array


class Parsed(NamedTuple):
    """`values` has NaN for a gap, and also in the rows marked `unread`."""

    values: Array
    unread: Array

    @staticmethod
    def whole(values: Array) -> "Parsed":
        return Parsed(values, np.zeros(len(values), bool))

    @staticmethod
    def nothing(cells: pl.Series) -> "Parsed":
        given = cells.fill_nan(None) if cells.dtype.is_float() else cells
        return Parsed(np.full(len(cells), np.nan), given.is_not_null().to_numpy())

    def completed(self, cells: pl.Series, table: Table, parse: Callable[[Any], float]) -> Array:
        """Gives each different unread cell to `parse`. The first that it refuses is the error."""
        if not self.unread.any():
            return self.values
        check_flat(cells, table)
        rows = np.flatnonzero(self.unread)
        texts, places = distinct(cells.gather(rows))
        found = np.empty(len(texts))
        for first in np.sort(np.unique(places, return_index=True)[1]).tolist():
            try:
                found[places[first]] = parse(cells[int(rows[first])])
            except UnreadableCell as error:
                raise table.bad_value(cells, rows[first], f"{error}.") from None
        values = self.values.copy()
        values[rows] = found[places]
        return values
