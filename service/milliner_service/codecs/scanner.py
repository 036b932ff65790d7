"""The quick way to read a body for one table model, and how much of one the event loop may read."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from milliner_models.errors import TooLarge
from milliner_models.inputs.rows import Cell, RowDecoder
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch
from milliner_models.spec.schema import TableInput

# What the event loop gets through in about a millisecond.
QUICK_BYTES, QUICK_DEFERRED_CELLS = 512 * 1024, 512
# The same for what Python reads: free text, and bodies that the kernels cannot.
QUICK_PARSED_BYTES = 8 * 1024
# A few bytes can stand for a row of many absent columns, so the cells are bounded as well.
QUICK_CELLS = 256 * 1024
# The place of a value that belongs to none of the model's columns.
IGNORED = -1


def too_many_rows(most: int) -> TooLarge:
    return TooLarge(f"The request has more than {most:,} instances, which is the limit.")


class Scanner:
    """Whatever a method gives up on, with None, a slower reader must take.

    This one has no kernels, and gives up on everything. With `on_loop`, a method is for the event
    loop's thread alone, and gives up sooner.
    """

    has_kernels = False

    def __init__(self, table: TableInput, max_rows: int) -> None:
        self.rows, self.max_rows = RowDecoder(table), max_rows

    @cached_property
    def quick_bytes(self) -> int:
        """The largest body that the event loop should read."""
        return QUICK_PARSED_BYTES if self.rows.text_slots else QUICK_BYTES

    def key_table(self, places: Mapping[str, int]) -> Any:
        """From the keys that rows may have, each with its column's place or IGNORED."""

    # These two read a whole body.

    def instances(self, body: bytes, keys: Any, on_loop: bool) -> Batch | None:
        """`keys` comes from `key_table`."""

    def csv(
        self, body: bytes, start: int, places: Array, on_loop: bool
    ) -> tuple[Array, list[Cell]] | None:
        """The values of the lines from `start` on, and the deferred cells.

        `places` has the place of each field of a line, or IGNORED.
        """

    # These three read one tensor into the columns at `places`, and give the deferred cells.

    def json_tensor(
        self, data: bytes, of_strings: bool, places: Array, values: Array, on_loop: bool
    ) -> list[Cell] | None:
        return None

    def binary_strings(
        self, data: bytes, places: Array, values: Array, on_loop: bool
    ) -> list[Cell] | None:
        return None

    def matrix(self, matrix: Array, places: Array, values: Array) -> list[Cell] | None:
        return None


class Float64Scanner(Scanner):
    """For a model that takes float64, since the kernels round to float32. It reads a matrix."""

    def __init__(self, table: TableInput, max_rows: int) -> None:
        super().__init__(table, max_rows)
        self._offsets = np.array([column.offset for column in table.columns])
        self._had_gaps = np.array([column.had_gaps for column in table.columns])

    def matrix(self, matrix: Array, places: Array, values: Array) -> list[Cell]:
        values[:, places] = matrix - self._offsets[places]
        rows, fields = np.nonzero(np.isnan(values[:, places]) & ~self._had_gaps[places])
        return [(int(row), int(at), None) for row, at in zip(rows, places[fields], strict=True)]
