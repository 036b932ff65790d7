"""Stands in for the scanner where a model takes float64, since the kernels round to float32."""

from typing import Any

import numpy as np

from milliner_models.inputs.rows import Cell, RowDecoder
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import TableInput
from milliner_service.codecs.fast_json.scanner import Scanner


class Float64Scanner(Scanner):
    """It reads a matrix of numbers, and leaves all text to the slower readers."""

    def __init__(self, table: TableInput, max_rows: int) -> None:
        self.rows, self.max_rows = RowDecoder(table), max_rows
        self._offsets = np.array([column.offset for column in table.columns])
        self._had_gaps = np.array([column.had_gaps for column in table.columns])

    def _give_up(self, *arguments: Any, **options: Any) -> None:
        return None

    instances = csv = json_tensor = binary_strings = _give_up

    def matrix(self, matrix: Array, places: Array, values: Array) -> list[Cell]:
        values[:, places] = matrix - self._offsets[places]
        rows, fields = np.nonzero(np.isnan(values[:, places]) & ~self._had_gaps[places])
        return [(int(row), int(at), None) for row, at in zip(rows, places[fields], strict=True)]
