"""Reads the usual bodies for one table model with no Python object for each value.

`RowDecoder` holds the rules, and is given the cells that the kernels leave. Whatever a method here
gives up on, with None, a slower reader must take.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types

from milliner_models.errors import TooLarge
from milliner_models.inputs.rows import MAX_WARNINGS, Cell, RowDecoder
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch
from milliner_models.spec.schema import TableInput
from milliner_service.codecs.fast_json import json_cells, raw_cells
from milliner_service.codecs.fast_json.hash_table import lay_out
from milliner_service.codecs.fast_json.tokens import measure
from milliner_service.codecs.fast_json.traits import GAVE_UP, TOO_MANY_ROWS, traits_of

# What the event loop gets through in about a millisecond, and what a queue's thread takes on.
QUICK_BYTES, QUICK_ODD_CELLS, MOST_ODD_CELLS = 512 * 1024, 512, 200_000

_TEXT, _INDICES = types.Bytes(types.uint8, 1, "C", readonly=True), types.int64[::1]
_TRAITS, _OUT = types.float64[:, ::1], (types.float32[:, ::1], types.int64[:, ::1])


def too_many_rows(most: int) -> TooLarge:
    return TooLarge(f"The request has more than {most:,} instances, which is the limit.")


class Scanner:
    """With `quickly`, a method is for the event loop's thread alone, and gives up sooner."""

    def __init__(self, table: TableInput, max_rows: int) -> None:
        self.rows, self.max_rows, self._width = RowDecoder(table), max_rows, len(table.columns)
        traits = np.array([traits_of(column) for column in table.columns], np.float64)
        categories = lay_out(
            (place, text, code)
            for place, column in enumerate(table.columns)
            for code, text in enumerate(column.categories)
        )
        self._traits, self._table = traits, categories
        self._least_row_bytes = 2 * max(1, sum(not column.optional for column in table.columns))
        self._few_odd = np.empty((QUICK_ODD_CELLS, 4), np.int64)
        known = (_INDICES, _TRAITS, _INDICES, *_OUT)
        self._instances = _compiled(json_cells.scan_instances, _TEXT, _INDICES, *known)
        self._list = _compiled(json_cells.scan_list, _TEXT, types.boolean, *known)
        self._csv = _compiled(raw_cells.scan_csv, _TEXT, types.int64, *known)
        self._strings = _compiled(raw_cells.scan_strings, _TEXT, types.int64, *known)
        self._numbers = {
            size: _compiled(raw_cells.scan_numbers, kind[:, ::1], _INDICES, _TRAITS, *_OUT)
            for size, kind in ((4, types.float32), (8, types.float64))
        }
        _compiled(measure, _TEXT)

    def instances(self, body: bytes, keys: Array, quickly: bool) -> Batch | None:
        """`keys` is as `scan_instances` needs it."""
        if len(body) < 8:
            return None
        room, odd = len(body) // self._least_row_bytes, self._odd(quickly)
        values = np.empty((min(room, self.max_rows), self._width), np.float32)
        given = np.zeros(self._width, np.int64)
        rows, count = self._instances(body, given, keys, self._traits, self._table, values, odd)
        if rows == TOO_MANY_ROWS and room >= self.max_rows:
            raise too_many_rows(self.max_rows)
        if rows < 0:
            return None
        batch = Batch(values[:rows], [])
        return self._settled(batch, _json_cells(body, odd[:count])) if count else batch

    def csv(self, body: bytes, start: int, places: Array, quickly: bool) -> Batch | None:
        """The lines from `start` on, whose cells belong to the columns at `places`, or to -1."""
        if len(body) < 8:
            return None
        odd = self._odd(quickly)
        room = min((len(body) - start) // len(places) + 1, self.max_rows)
        values = np.empty((room, self._width), np.float32)
        rows, count = self._csv(body, start, places, self._traits, self._table, values, odd)
        if rows == GAVE_UP:
            return None
        batch = Batch(values[:rows], [])
        return self._settled(batch, _raw_cells(body, odd[:count])) if count else batch

    def json_list(
        self, data: bytes, quoted: bool, places: Array, values: Array, quickly: bool
    ) -> list[Cell] | None:
        """This and the next two fill the columns at `places`, and give the cells that are left."""
        data, odd = data.ljust(8), self._odd(quickly)
        count = self._list(data, quoted, places, self._traits, self._table, values, odd)
        return None if count == GAVE_UP else _json_cells(data, odd[:count]) if count else []

    def strings(
        self, data: bytes, places: Array, values: Array, quickly: bool
    ) -> list[Cell] | None:
        text, odd = data.ljust(8), self._odd(quickly)
        count = self._strings(text, len(data), places, self._traits, self._table, values, odd)
        return None if count == GAVE_UP else _raw_cells(text, odd[:count]) if count else []

    def numbers(self, matrix: Array, places: Array, values: Array) -> list[Cell]:
        matrix = np.ascontiguousarray(matrix, np.float32 if matrix.dtype.char == "f" else float)
        odd = np.empty((MAX_WARNINGS, 4), np.int64)
        count = self._numbers[matrix.itemsize](matrix, places, self._traits, values, odd)
        return [(row, place, matrix.item(at)) for row, place, at, _ in odd[:count].tolist()]

    def _odd(self, quickly: bool) -> Array:
        return self._few_odd if quickly else np.empty((MOST_ODD_CELLS, 4), np.int64)

    def _settled(self, batch: Batch, cells: list[Cell] | None) -> Batch | None:
        return None if cells is None else self.rows.settle(batch, cells)


def _compiled(function: Any, *arguments: Any) -> Callable[..., Any]:
    """Now, so that no request waits for it. Calling this skips numba's look at the arguments."""
    return function.compile(arguments)  # type: ignore[no-any-return]


def _json_cells(text: bytes, odd: Array) -> list[Cell] | None:
    spans = sorted(odd.tolist())
    listed = b",".join([text[start:end] or b"null" for _, _, start, end in spans])
    try:
        return _placed(spans, json.loads(f"[{listed.decode()}]"))
    except ValueError:
        return None


def _raw_cells(text: bytes, odd: Array) -> list[Cell] | None:
    spans = sorted(odd.tolist())
    try:
        return _placed(spans, [text[start:end].decode() for _, _, start, end in spans])
    except UnicodeDecodeError:
        return None


def _placed(spans: Sequence[list[int]], cells: Sequence[Any]) -> list[Cell]:
    pairs = zip(spans, cells, strict=True)
    return [(row, place, cell) for (row, place, _, _), cell in pairs if place >= 0]
