"""Tensors -> a table model's batch, by the same rules as rows of JSON."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec import Raw

from milliner_models.columns.registry import tensor_blocks
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.inputs.rows import MAX_WARNINGS, ROW_KEYS, Cell
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch
from milliner_models.spec.tensors import as_tensor, bad_tensor
from milliner_service.codecs.scanner import QUICK_CELLS, QUICK_DEFERRED_CELLS, Scanner
from milliner_service.codecs.v2.requests import Sent

# Each is compared with the name of every absent column, which is slow.
_MOST_SPARE_TENSORS = 100

# Matching this many names takes the event loop about a millisecond.
_QUICK_TENSORS = 64


class _Block(NamedTuple):
    """The columns that one tensor holds."""

    places: Array
    all_numbers: bool
    has_offsets: bool


class TensorReader:
    """Takes the declared blocks, one tensor of all the columns, or a tensor for each column."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner, self._rows, self._columns = scanner, scanner.rows, scanner.rows.columns
        self._declared = {
            name: self._block(block.places) for name, block in tensor_blocks(self._columns).items()
        }
        self._whole = self._block(range(len(self._columns)))
        self._single = [self._block([place]) for place in range(len(self._columns))]

    def read(self, tensors: Mapping[str, Sent]) -> Batch:
        return self.scan(tensors) or self.parse(tensors)

    def scan(self, tensors: Mapping[str, Sent], on_loop: bool = False) -> Batch | None:
        """The batch that `parse` would give, or None. `on_loop` is as the scanner has it."""
        deferred: list[Cell] = []
        if (parts := self._blocks(tensors)) is None:
            exact = tensors.keys() <= self._rows.names.exact.keys()
            if on_loop and not (exact and max(len(tensors), len(self._columns)) <= _QUICK_TENSORS):
                return None
            parts = self._by_name(tensors)
            deferred = self._unknown(tensors, parts)
        rows = parts[0][0].shape[0]
        if on_loop and rows * len(self._columns) > QUICK_CELLS:
            return None
        batch = self._rows.blank(rows)
        for tensor, block in parts:
            cells = self._scan(tensor, block, batch.values, on_loop)
            if cells is None or (on_loop and len(deferred) + len(cells) > QUICK_DEFERRED_CELLS):
                # A small request is parsed at once, since that is quick enough for the event loop.
                return self.parse(tensors) if batch.values.size <= QUICK_DEFERRED_CELLS else None
            deferred += cells
        is_done = not (deferred or self._rows.text_slots)
        return batch if is_done else self._rows.settle(batch, sorted(deferred))

    def parse(self, tensors: Mapping[str, Sent]) -> Batch:
        columns: dict[int, Array] = {}
        for tensor, block in (parts := self._blocks(tensors) or self._by_name(tensors)):
            array = tensor.array().reshape(-1, len(block.places))
            matrix = as_tensor(array, tensor.datatype, tensor.name)
            columns |= zip(block.places.tolist(), matrix.T, strict=True)
        rows = zip(*(columns[place] for place in sorted(columns)), strict=True)
        batch = self._rows.decode_each(rows, len(columns[0]))
        if unknown := self._unknown(tensors, parts):
            named = self._rows.settle(self._rows.blank(0), unknown).warnings
            batch.warnings[:] = sorted(named + batch.warnings, key=attrgetter("row"))[:MAX_WARNINGS]
        return batch

    def _unknown(self, tensors: Mapping[str, Sent], parts: list[tuple[Sent, _Block]]) -> list[Cell]:
        """What has the names of spare tensors reported, if some column is absent."""
        given = sum(tensor.name in tensors for tensor, _ in parts)
        rows = parts[0][0].shape[0] if given < min(len(parts), len(tensors)) else 0
        return [(row, ROW_KEYS, tuple(tensors)) for row in range(min(rows, MAX_WARNINGS))]

    def _block(self, places: Sequence[int]) -> _Block:
        columns = [self._columns[place] for place in places]
        numbers = all(self._rows.types[place].takes_numbers for place in places)
        return _Block(np.array(places, np.int64), numbers, any(column.offset for column in columns))

    def _height(self, tensor: Sent) -> int:
        if len(tensor.shape) not in (1, 2):
            raise bad_tensor(tensor.name, "must have the shape [rows] or [rows, columns]")
        if (rows := tensor.shape[0]) > (most := self._scanner.max_rows):
            raise TooLarge(f"The request has {rows:,} rows; the limit is {most:,}.")
        return rows

    def _blocks(self, tensors: Mapping[str, Sent]) -> list[tuple[Sent, _Block]] | None:
        """None if there is to be a tensor for each column."""
        if len({self._height(tensor) for tensor in tensors.values()}) != 1:
            raise InvalidInput("Send tensors with one number of rows.", code="invalid_tensor")
        if tensors.keys() == self._declared.keys():
            parts = []
            for name, block in self._declared.items():
                if _width(tensors[name]) != len(block.places):
                    raise bad_tensor(name, f"must have the shape [rows, {len(block.places)}]")
                parts.append((tensors[name], block))
            return parts
        first, *others = tensors.values()
        whole = not others and _width(first) == len(self._columns)
        return [(first, self._whole)] if whole else None

    def _by_name(self, tensors: Mapping[str, Sent]) -> list[tuple[Sent, _Block]]:
        given = list(tensors.values())
        for tensor in given:
            if _width(tensor) != 1:
                declared = (f"{n} [rows, {len(b.places)}]" for n, b in self._declared.items())
                problem = f"is not one column, and the model takes {' and '.join(declared)}"
                raise bad_tensor(tensor.name, problem)
        if len(given) > len(self._columns) + _MOST_SPARE_TENSORS:
            raise TooLarge(
                f"Over {_MOST_SPARE_TENSORS} of the tensors are not the model's columns."
            )
        rows = given[0].shape[0]
        gaps = Sent("", "FP32", [rows], np.full(rows, np.nan, np.float32))
        found = zip(self._rows.matcher().places(tuple(tensors)), self._single, strict=True)
        return [(given[at] if at >= 0 else gaps, block) for at, block in found]

    def _scan(self, tensor: Sent, block: _Block, values: Array, on_loop: bool) -> list[Cell] | None:
        """Fills the block's columns, and gives the deferred cells, or None to give up."""
        scanner, data, datatype = self._scanner, tensor.data, tensor.datatype
        texts = datatype == "BYTES"
        if not texts and (datatype == "BOOL" or not block.all_numbers):
            return None
        if texts and isinstance(data, memoryview):
            return scanner.binary_strings(bytes(data), block.places, values, on_loop)
        # FP32 is rounded before an offset is taken away, and the scanner rounds only after.
        exact = texts or datatype == "FP64" or (datatype == "FP32" and not block.has_offsets)
        if exact and isinstance(data, Raw):
            cells = scanner.json_tensor(bytes(data), texts, block.places, values, on_loop)
            if cells:
                # The datatype applies first: `true` is 1.0 in a tensor of floats.
                checked = as_tensor([cell for _, _, cell in cells], datatype, tensor.name).tolist()
                cells = [(row, at, new) for (row, at, _), new in zip(cells, checked, strict=True)]
            if cells is not None:
                return cells
        if texts:
            return None
        return scanner.matrix(tensor.array().reshape(-1, len(block.places)), block.places, values)


def _width(tensor: Sent) -> int:
    return tensor.shape[-1] if len(tensor.shape) == 2 else 1
