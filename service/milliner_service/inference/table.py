"""Tensors -> a table model's batch, by the same rules as rows of JSON."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from milliner_models.arrays import Array
from milliner_models.batch import Batch, Notice
from milliner_models.cells import MAX_WARNINGS, check_absent, claims
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.matching import Vocabulary
from milliner_models.rows import RowDecoder
from milliner_models.schema import Column
from milliner_models.tensors import bad_tensor

BLOCKS = {"number": "numbers", "category": "categories", "date": "dates"}

# Each is compared with the name of every absent column, which is slow.
_MOST_SPARE_TENSORS = 100

# A matrix, and for each of its columns the place in the schema.
_Block: TypeAlias = tuple[Array, list[int]]
# The row, the column's place and the value of cells that earn a warning.
_Cells: TypeAlias = list[tuple[int, int, object]]


def blocks_of(columns: Sequence[Column]) -> dict[str, list[int]]:
    """The inputs that a table model declares, each with the places of its columns."""
    blocks: dict[str, list[int]] = {name: [] for name in BLOCKS.values()}
    for place, column in enumerate(columns):
        blocks[BLOCKS[column.type]].append(place)
    return {name: places for name, places in blocks.items() if places}


class TensorReader:
    """Takes the declared blocks, one tensor of all the columns, or a tensor for each column."""

    def __init__(self, rows: RowDecoder, max_rows: int) -> None:
        self._rows, self._max_rows, self._declared = rows, max_rows, blocks_of(rows.columns)
        self._names = Vocabulary((column.name for column in rows.columns), names=True)
        self._offsets = np.array([column.offset for column in rows.columns])
        self._had_gaps = np.array([column.had_gaps for column in rows.columns])
        self._number_places = set(self._declared.get("numbers", ()))
        self._has_offsets = self._offsets.any()

    def blocks(self, tensors: Mapping[str, Array]) -> list[_Block]:
        matrices = {name: self._matrix(name, tensor) for name, tensor in tensors.items()}
        if len({len(matrix) for matrix in matrices.values()}) != 1:
            raise InvalidInput("Send tensors with one number of rows.", code="invalid_tensor")
        first, *others = matrices.values()
        if matrices.keys() == self._declared.keys():
            for name, places in self._declared.items():
                if matrices[name].shape[1] != len(places):
                    raise bad_tensor(name, f"must have the shape [rows, {len(places)}]")
            return [(matrices[name], places) for name, places in self._declared.items()]
        if not others and first.shape[1] == len(self._offsets):
            return [(first, list(range(len(self._offsets))))]
        return self._by_column(matrices)

    def slow_cells(self, blocks: list[_Block]) -> int:
        """A measure of how long `read` takes, since a block of numbers is read at once."""
        return sum(block[0].size for block in blocks if not self._are_numbers(*block))

    def read(self, blocks: list[_Block]) -> Batch:
        values = np.empty((len(blocks[0][0]), len(self._offsets)), np.float32)
        odd: _Cells = []
        for block in blocks:
            fill = self._fill_numbers if self._are_numbers(*block) else self._fill_cells
            odd += fill(values, *block)
        warnings: list[Notice] = []
        for row, place, cell in sorted(odd, key=lambda entry: entry[:2])[:MAX_WARNINGS]:
            self._rows.value(cell, row, place, warnings)
        return Batch(values, warnings)

    def _matrix(self, name: str, tensor: Array) -> Array:
        if tensor.ndim not in (1, 2):
            raise bad_tensor(name, "must have the shape [rows] or [rows, columns]")
        if len(tensor) > self._max_rows:
            raise TooLarge(
                f"The request has {len(tensor):,} rows; the limit is {self._max_rows:,}."
            )
        return tensor[:, None] if tensor.ndim == 1 else tensor

    def _by_column(self, matrices: dict[str, Array]) -> list[_Block]:
        for name, matrix in matrices.items():
            if matrix.shape[1] != 1:
                declared = " and ".join(f"{n} [rows, {len(p)}]" for n, p in self._declared.items())
                raise bad_tensor(name, f"is not one column, and the model takes {declared}")
        names, given = [name[:1000] for name in matrices], list(matrices.values())
        found = claims(names, self._names)
        taken = {at for places in found for at in places}
        spare = [name for at, name in enumerate(names) if at not in taken]
        if len(spare) > _MOST_SPARE_TENSORS:
            raise TooLarge(
                f"Over {_MOST_SPARE_TENSORS} of the tensors are not the model's columns."
            )
        for column, at in zip(self._rows.columns, found, strict=True):
            if len(at) > 1:
                raise bad_tensor(column.name, "is given twice")
            if not at:
                check_absent(column, spare)
        gaps = np.full((len(given[0]), 1), np.nan)
        return [(given[at[0]] if at else gaps, [place]) for place, at in enumerate(found)]

    def _are_numbers(self, matrix: Array, places: list[int]) -> bool:
        return matrix.dtype.kind in "fiu" and self._number_places.issuperset(places)

    def _fill_numbers(self, values: Array, matrix: Array, places: list[int]) -> _Cells:
        at, numbers = slice(None) if len(places) == len(self._offsets) else places, matrix
        if matrix.dtype != np.float32 or self._has_offsets:
            with np.errstate(over="ignore", invalid="ignore"):
                numbers = (matrix - self._offsets[at]).astype(np.float32)
        finite = np.isfinite(numbers)
        if finite.all():
            values[:, at] = numbers
            return []
        values[:, at] = np.where(finite, numbers, np.float32(np.nan))
        warned = np.argwhere(np.isinf(numbers) | ~(finite | self._had_gaps[at]))[:MAX_WARNINGS]
        return [(row, places[n], matrix[row, n]) for row, n in warned.tolist()]

    def _fill_cells(self, values: Array, matrix: Array, places: list[int]) -> _Cells:
        """Each distinct value of a column is read once."""
        odd: _Cells = []
        for place, column in zip(places, matrix.T, strict=True):
            cells = list(column)
            first_rows = dict(zip(reversed(cells), range(len(cells) - 1, -1, -1), strict=True))
            read: dict[Any, float] = {}
            warned = {}
            for cell, row in first_rows.items():
                warnings: list[Notice] = []
                text = self._decoded(cell, place) if type(cell) is bytes else cell
                read[cell] = self._rows.value(text, row, place, warnings)
                if warnings:
                    warned[cell] = text
            values[:, place] = np.fromiter(map(read.__getitem__, cells), np.float32, len(cells))
            if warned:
                rows = [row for row, cell in enumerate(cells) if cell in warned][:MAX_WARNINGS]
                odd += [(row, place, warned[cells[row]]) for row in rows]
        return odd

    def _decoded(self, cell: bytes, place: int) -> str:
        try:
            return cell.decode()
        except UnicodeDecodeError:
            raise bad_tensor(self._rows.columns[place].name, "must hold UTF-8 text") from None
