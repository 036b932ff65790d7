"""Where in the user's table each example is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from milliner_models.columns.table import Table
from milliner_models.spec.arrays import Array


@dataclass(frozen=True)
class RowNames:
    """Worded only when one is asked for, since a table may have millions."""

    # Whether each of the table's rows is an example.
    is_kept: Array
    lines: Array | None
    parts: list[tuple[int, str]]

    @staticmethod
    def of(table: Table, is_kept: Array) -> "RowNames":
        return RowNames(is_kept, table.lines, table.habits.parts)

    @cached_property
    def _rows(self) -> Array:
        return np.flatnonzero(self.is_kept)

    def __getitem__(self, example: int, /) -> str:
        row = int(self._rows[example])
        first, part = next(((n, f" of {p}") for n, p in self.parts[::-1] if n <= row), (0, ""))
        if self.lines is None:
            return f"row {row - first}{part}, from 0"
        return f"line {self.lines[row]}{part}"
