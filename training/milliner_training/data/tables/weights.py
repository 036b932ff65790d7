"""The column of `--weight` -> how much each row counts."""

from typing import NamedTuple, cast

import numpy as np
import polars as pl

from milliner_models.columns.number.column import NumberColumn
from milliner_models.columns.table import Table, check_flat, counted, shown
from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array

# Beside the heaviest row. A lighter one adds nothing to any sum, and float32 would lose it.
_LIGHTEST = 1e-30
# Uneven weights are pointed out if they leave less than this fraction of the rows' worth.
_UNEVEN = 0.1


class RowWeights(NamedTuple):
    """A value for every row of a table, or NaN for an empty cell."""

    cells: pl.Series
    table: Table
    values: Array

    @staticmethod
    def read(cells: pl.Series, table: Table) -> "RowWeights":
        check_flat(cells, table)
        try:
            values = cast(Array, NumberColumn.coerce(cells, table, has_gap_words=False).values)
        except InvalidInput as error:
            error.args = (f"--weight: {error}",)
            raise
        if (is_bad := (values < 0) | np.isinf(values)).any():
            raise table.bad_value(cells, int(is_bad.argmax()), "is not a weight: give 0 or more.")
        if not (values > 0).any():
            raise InvalidInput(
                f"--weight: no row has a weight above 0 in {shown(cells.name)}, from row 0 to "
                f"row {table.height - 1}."
            )
        return RowWeights(cells, table, values)

    @property
    def is_zero(self) -> Array:
        return np.asarray(self.values == 0)

    def blanked(self, target: pl.Series) -> pl.Series:
        """A row of no weight loses its target, and is then left out before it shapes anything."""
        if not self.is_zero.any():
            return target
        rows = pl.int_range(len(target), eager=True).scatter(np.flatnonzero(self.is_zero), None)
        return target.gather(rows)

    def of_rows(self, known: Array, notes: list[str]) -> Array | None:
        """For the rows that are kept, with a mean of 1. None if they are all alike."""
        if (is_empty := known & np.isnan(self.values)).any():
            problem = "is not a weight. Every row needs one, and 0 leaves it out."
            raise self.table.bad_value(self.cells, int(is_empty.argmax()), problem)
        if zeros := int(self.is_zero.sum()):
            notes.append(f"Left out {counted(zeros, 'row')} with a weight of 0.")
        values = self.values[known]
        # Through float32, so that weights in another unit give the very same numbers.
        ratios = np.maximum(values / values.max(), _LIGHTEST).astype(np.float32).astype(np.float64)
        weights = ratios / ratios.mean()
        note = f"Rows are weighted by {shown(self.cells.name)}"
        if (worth := 1 / np.mean(weights**2)) < _UNEVEN:
            even = counted(round(worth * len(weights)), "row")
            note += f", so unevenly that they tell as much as {even} of equal weight"
        notes.append(f"{note}.")
        return None if ratios.min() == 1 else weights
