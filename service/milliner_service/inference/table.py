"""Tensors -> a table model's batch, by the same rules as rows of JSON."""

from collections.abc import Mapping, Sequence

import numpy as np

from milliner_models.arrays import Array
from milliner_models.batch import Batch, Notice
from milliner_models.cells import MAX_WARNINGS
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.rows import RowDecoder
from milliner_models.schema import Column
from milliner_models.tensors import as_tensor, bad_tensor

BLOCKS = {"number": "numbers", "category": "categories", "date": "dates"}


def blocks_of(columns: Sequence[Column]) -> dict[str, list[int]]:
    """The inputs that a table model declares, each with the places of its columns."""
    blocks: dict[str, list[int]] = {name: [] for name in BLOCKS.values()}
    for place, column in enumerate(columns):
        blocks[BLOCKS[column.type]].append(place)
    return {name: places for name, places in blocks.items() if places}


class TensorReader:
    """Takes the declared blocks, one tensor of all the columns, or a tensor for each column."""

    def __init__(self, rows: RowDecoder, max_rows: int) -> None:
        self._rows, self._max_rows, self._blocks = rows, max_rows, blocks_of(rows.columns)
        self._offsets = np.array([column.offset for column in rows.columns])
        self._had_gaps = np.array([column.had_gaps for column in rows.columns])
        self._only_numbers = list(self._blocks) == ["numbers"]

    def cells_read_singly(self, tensors: Mapping[str, Array]) -> int:
        """A measure of how long `read` takes, since a block of numbers is read at once."""
        if tensors.keys() == self._blocks.keys() or (self._only_numbers and len(tensors) == 1):
            return sum(t.size for name, t in tensors.items() if not self._are_numbers(name, t))
        return sum(tensor.size for tensor in tensors.values())

    def _are_numbers(self, name: str, tensor: Array) -> bool:
        return tensor.dtype.kind in "fiu" and (self._only_numbers or name == "numbers")

    def read(self, tensors: Mapping[str, Array]) -> Batch:
        matrices = {name: self._matrix(name, tensor) for name, tensor in tensors.items()}
        if len({len(matrix) for matrix in matrices.values()}) != 1:
            raise InvalidInput("Send tensors with one number of rows.", code="invalid_tensor")
        width = len(self._offsets)
        if matrices.keys() == self._blocks.keys():
            return self._from_blocks(matrices, self._blocks)
        if len(matrices) == 1 and next(iter(matrices.values())).shape[1] == width:
            return self._from_blocks(matrices, {next(iter(matrices)): list(range(width))})
        for name, matrix in matrices.items():
            if matrix.shape[1] != 1:
                declared = " and ".join(f"{n} [rows, {len(p)}]" for n, p in self._blocks.items())
                raise bad_tensor(name, f"is not one column, and the model takes {declared}")
        cells = zip(*(matrix[:, 0] for matrix in matrices.values()), strict=True)
        return self._rows.decode([dict(zip(matrices, row, strict=True)) for row in cells])

    def _matrix(self, name: str, tensor: Array) -> Array:
        if tensor.ndim not in (1, 2):
            raise bad_tensor(name, "must have the shape [rows] or [rows, columns]")
        if len(tensor) > self._max_rows:
            raise TooLarge(
                f"The request has {len(tensor):,} rows; the limit is {self._max_rows:,}."
            )
        matrix = tensor[:, None] if tensor.ndim == 1 else tensor
        return as_tensor(matrix, "BYTES", name) if tensor.dtype == object else matrix

    def _from_blocks(self, matrices: dict[str, Array], blocks: dict[str, list[int]]) -> Batch:
        values = np.empty((len(next(iter(matrices.values()))), len(self._offsets)), np.float32)
        odd: list[tuple[int, int, object]] = []
        for name, matrix in matrices.items():
            places = blocks[name]
            if matrix.shape[1] != len(places):
                raise bad_tensor(name, f"must have the shape [rows, {len(places)}]")
            if self._are_numbers(name, matrix) and places == self._blocks.get("numbers"):
                odd += self._fill_numbers(values, matrix, places)
            else:
                odd += ((row, places[n], cell) for (row, n), cell in np.ndenumerate(matrix))
        warnings: list[Notice] = []
        for row, place, cell in sorted(odd, key=lambda entry: entry[:2]):
            values[row, place] = self._rows.value(cell, row, place, warnings)
        return Batch(values, warnings)

    def _fill_numbers(
        self, values: Array, matrix: Array, places: list[int]
    ) -> list[tuple[int, int, object]]:
        """All at once. Returns the first cells that earn a warning."""
        at = slice(None) if self._only_numbers else places
        if matrix.dtype != np.float32 or self._offsets.any():
            with np.errstate(over="ignore", invalid="ignore"):
                numbers = (matrix - self._offsets[at]).astype(np.float32)
        else:
            numbers = matrix
        finite = np.isfinite(numbers)
        if finite.all():
            values[:, at] = numbers
            return []
        values[:, at] = np.where(finite, numbers, np.float32(np.nan))
        warned = np.argwhere(np.isinf(numbers) | ~(finite | self._had_gaps[at]))[:MAX_WARNINGS]
        return [(row, places[n], matrix[row, n]) for row, n in warned.tolist()]
