"""Reads the usual bodies for one table model with no Python object for each value.

`RowDecoder` holds the rules, and is given the cells that the kernels defer.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numba
import numpy as np
from numba import types

from milliner_models.inputs.rows import MAX_WARNINGS, Cell
from milliner_models.jit.kernel import compile_together
from milliner_models.jit.pointers import Pinned
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch
from milliner_models.spec.schema import TableInput
from milliner_models.system.memory import reserve
from milliner_service.codecs.fast_json.csv_rows import scan_csv
from milliner_service.codecs.fast_json.hash_table import HashTable
from milliner_service.codecs.fast_json.json_rows import key_table, scan_instances
from milliner_service.codecs.fast_json.records import (
    DEFERRED_CELL,
    GAVE_UP,
    TOO_MANY_ROWS,
    schema_of,
)
from milliner_service.codecs.fast_json.tensors import (
    scan_binary_strings,
    scan_json_tensor,
    scan_matrix,
)
from milliner_service.codecs.fast_json.tokens import NEW_LINE, depth_and_size
from milliner_service.codecs.fast_json.words import WORD_BYTES
from milliner_service.codecs.scanner import (
    IGNORED,
    QUICK_BYTES,
    QUICK_CELLS,
    QUICK_DEFERRED_CELLS,
    Scanner,
    too_many_rows,
)

# What a queue's thread takes on.
_MAX_DEFERRED_CELLS = 200_000
# A value in JSON takes at least a digit and a comma.
_MIN_VALUE_BYTES = 2
# What Python spends on a deferred cell.
_CELL_BYTES = 400

_FLOAT32 = np.dtype(np.float32)
_TEXT, _INDICES = numba.typeof(b""), types.int64[::1]
_OUTPUTS = (types.float32[:, ::1], numba.from_dtype(DEFERRED_CELL)[::1])


class KernelScanner(Scanner):
    has_kernels = True

    def __init__(self, table: TableInput, max_rows: int) -> None:
        super().__init__(table, max_rows)
        self._width = len(table.columns)
        self._schema = Pinned(schema_of(self.rows.types))
        self._doubts_numbers = any(kind.doubts_numbers for kind in self.rows.types)
        required = sum(not column.optional for column in table.columns)
        self._min_row_bytes = _MIN_VALUE_BYTES * max(1, required)
        self._quick_rows = min(max_rows, max(1, QUICK_CELLS // self._width))
        # The event loop scans one body at a time, so it can use the same arrays for each.
        self._quick_deferred = np.empty(QUICK_DEFERRED_CELLS, DEFERRED_CELL)
        self._quick_times_given = np.empty(self._width + 1, np.int64)

        shared = (_INDICES, self._schema.numba_type, *_OUTPUTS)
        # Loaded here, so that no request waits for them. They check no argument's type.
        (
            self._scan_instances,
            self._scan_csv,
            self._scan_json_tensor,
            self._scan_binary_strings,
            self._scan_float32,
            self._scan_float64,
            _,
        ) = compile_together(
            (scan_instances, (_TEXT, key_table({}).numba_type, *shared)),
            (scan_csv, (_TEXT, types.int64, *shared)),
            (scan_json_tensor, (_TEXT, types.boolean, *shared)),
            (scan_binary_strings, (_TEXT, types.int64, *shared)),
            (scan_matrix, (types.float32[:, ::1], *shared)),
            (scan_matrix, (types.float64[:, ::1], *shared)),
            (depth_and_size, (_TEXT,)),
        )

    def key_table(self, places: Mapping[str, int]) -> Pinned[HashTable]:
        return key_table(places)

    def instances(self, body: bytes, keys: Pinned[HashTable], on_loop: bool) -> Batch | None:
        if len(body) < WORD_BYTES:
            return None
        capacity = len(body) // self._min_row_bytes
        if on_loop:
            rows = capacity if capacity < self._quick_rows else self._quick_rows
            values, deferred = np.empty((rows, self._width), _FLOAT32), self._quick_deferred
            times_given, release = self._quick_times_given, None
        else:
            deferred = self._deferred(on_loop)
            if capacity * self._width > len(body):
                capacity = min(capacity, depth_and_size(body)[2])
            values, release = self._reserved_rows(capacity)
            times_given = np.empty(self._width + 1, np.int64)
        n_rows, n_deferred = self._scan_instances(
            body, keys, times_given, self._schema, values, deferred
        )
        if n_rows == TOO_MANY_ROWS and len(values) == self.max_rows:
            raise too_many_rows(self.max_rows)
        if n_rows in (GAVE_UP, TOO_MANY_ROWS):
            if release:
                release()
            return None
        batch = Batch(values[:n_rows], [])
        if not (n_deferred or self.rows.text_slots):
            return batch
        cells = _json_cells(body, deferred[:n_deferred])
        return None if cells is None else self.rows.settle(batch, cells)

    def csv(
        self, body: bytes, start: int, places: Array, on_loop: bool
    ) -> tuple[Array, list[Cell]] | None:
        if len(body) < WORD_BYTES:
            return None
        capacity, deferred = (len(body) - start) // len(places) + 1, self._deferred(on_loop)
        if capacity * self._width > max(len(body), QUICK_CELLS):
            lines = int(np.count_nonzero(np.frombuffer(body, np.uint8) == NEW_LINE))
            capacity = min(capacity, lines + 1)
        values, release = self._reserved_rows(
            min(capacity, self._quick_rows) if on_loop else capacity
        )
        n_rows, n_deferred = self._scan_csv(body, start, places, self._schema, values, deferred)
        if n_rows == GAVE_UP:
            release()
            return None
        cells = _raw_cells(body, deferred[:n_deferred]) if n_deferred else []
        return None if cells is None else (values[:n_rows], cells)

    def json_tensor(
        self, data: bytes, of_strings: bool, places: Array, values: Array, on_loop: bool
    ) -> list[Cell] | None:
        text, deferred = data.ljust(WORD_BYTES), self._deferred(on_loop)
        count = self._scan_json_tensor(text, of_strings, places, self._schema, values, deferred)
        if count == GAVE_UP:
            return None
        return _json_cells(text, deferred[:count]) if count else []

    def binary_strings(
        self, data: bytes, places: Array, values: Array, on_loop: bool
    ) -> list[Cell] | None:
        text, deferred = data.ljust(WORD_BYTES), self._deferred(on_loop)
        count = self._scan_binary_strings(text, len(data), places, self._schema, values, deferred)
        if count == GAVE_UP:
            return None
        return _raw_cells(text, deferred[:count]) if count else []

    def matrix(self, matrix: Array, places: Array, values: Array) -> list[Cell]:
        if matrix.dtype == np.float32:
            scan, matrix = self._scan_float32, np.ascontiguousarray(matrix)
        else:
            scan, matrix = self._scan_float64, np.ascontiguousarray(matrix, np.float64)
        deferred = np.empty(MAX_WARNINGS, DEFERRED_CELL)
        count = scan(matrix, places, self._schema, values, deferred)
        if count > len(deferred) and self._doubts_numbers:
            deferred = np.empty(count, DEFERRED_CELL)
            scan(matrix, places, self._schema, values, deferred)
        spans = deferred[:count].tolist() if count else []
        return [(row, place, matrix.item(start)) for row, place, start, _ in spans]

    def _reserved_rows(self, capacity: int) -> tuple[Array, Callable[[], None]]:
        rows = min(capacity, self.max_rows)
        release = reserve(4 * rows * self._width, f"{rows:,} rows of {self._width:,} columns")
        return np.empty((rows, self._width), np.float32), release

    def _deferred(self, on_loop: bool) -> Array:
        return self._quick_deferred if on_loop else np.empty(_MAX_DEFERRED_CELLS, DEFERRED_CELL)


def _json_cells(text: bytes, deferred: Array) -> list[Cell] | None:
    """None if any is not valid JSON. They are parsed in one call, and an empty span is null."""
    spans = _spans(text, deferred)
    listed = b",".join([text[start:end] or b"null" for _, _, start, end in spans])
    try:
        return _placed(spans, json.loads(f"[{listed.decode()}]"))
    except ValueError:
        return None


def _raw_cells(text: bytes, deferred: Array) -> list[Cell] | None:
    """None if any is not UTF-8."""
    spans = _spans(text, deferred)
    try:
        return _placed(spans, [text[start:end].decode() for _, _, start, end in spans])
    except UnicodeDecodeError:
        return None


def _spans(text: bytes, deferred: Array) -> list[tuple[int, int, int, int]]:
    """In order. Reserves the memory for their cells."""
    if len(text) > QUICK_BYTES or len(deferred) > QUICK_DEFERRED_CELLS:
        spelled = int((deferred["end"] - deferred["start"]).sum())
        size = _CELL_BYTES * len(deferred) + spelled * (4 if text.isascii() else 10)
        reserve(size, f"{len(deferred):,} cells of text")
    return sorted(deferred.tolist())


def _placed(spans: Sequence[tuple[int, ...]], cells: Sequence[Any]) -> list[Cell]:
    pairs = zip(spans, cells, strict=True)
    return [(row, place, cell) for (row, place, _, _), cell in pairs if place != IGNORED]
