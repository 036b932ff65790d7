"""A JSON body -> its instances -> a table model's batch."""

import json
from typing import Any

import numpy as np

from milliner_models.arrays import Array
from milliner_models.batch import Batch, Notice
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.rows import RowDecoder
from milliner_models.schema import TableInput
from milliner_service.decoding.scanner import GAVE_UP, TOO_MANY_ROWS, Scanner
from milliner_service.decoding.tokens import measure
from milliner_service.settings import MAX_NESTING, MAX_VALUES

# What the scanner gets through in about a millisecond.
_QUICK_BYTES, _QUICK_ODD_CELLS = 512 * 1024, 512
_MOST_ODD_CELLS = 200_000
# The parser keeps the interpreter from other threads unless it has Python functions to call.
_YIELDING: dict[str, Any] = {
    "parse_float": lambda text: float(text),
    "parse_int": lambda text: int(text),
    "object_hook": lambda value: value,
}


def parse_json(body: bytes, most_values: int = MAX_VALUES) -> Any:
    """Takes NaN and Infinity too, as TensorFlow Serving does."""
    depth, values = measure(body) if len(body) > MAX_NESTING else (0, 0)
    if depth > MAX_NESTING:
        message = f"The JSON is nested {depth:,} deep; the limit is {MAX_NESTING}."
        raise InvalidInput(message, code="invalid_json")
    if values > most_values:
        raise TooLarge(f"The JSON has {values:,} values; the limit is {most_values:,}.")
    try:
        return json.loads(body.decode("utf-8-sig"), **(_YIELDING if values > 10_000 else {}))
    except ValueError as error:
        raise InvalidInput(f"The body is not valid JSON: {error}.", code="invalid_json") from None


def instances_of(body: bytes, most: int, most_values: int = MAX_VALUES) -> list[Any]:
    return instances_in(parse_json(body, most_values), most)


def instances_in(content: Any, most: int) -> list[Any]:
    instances = content.get("instances") if isinstance(content, dict) else None
    if not isinstance(instances, list):
        raise InvalidInput(
            'The body must be an object with a list of instances: {"instances": [...]}.',
            code="invalid_body",
        )
    if len(instances) > most:
        raise _too_many(most)
    return instances


class InstanceReader:
    """`rows` holds the rules. The scanner is a faster way to the same batch or the same error."""

    def __init__(self, table: TableInput, max_rows: int) -> None:
        self.rows, self._scanner, self._max_rows = RowDecoder(table), Scanner(table), max_rows
        self._most_values = MAX_VALUES + max_rows * len(table.columns)
        self._few_odd = np.empty((_QUICK_ODD_CELLS, 4), np.int64)
        measure(b"compiled")

    def read(self, body: bytes) -> Batch:
        odd = np.empty((min(len(body), _MOST_ODD_CELLS), 4), np.int64)
        return self.scan(body, odd) or self.parse(body)

    def read_quickly(self, body: bytes) -> Batch | None:
        """For the event loop's thread alone. None if this body could hold it up."""
        return self.scan(body, self._few_odd) if len(body) <= _QUICK_BYTES else None

    def parse(self, body: bytes) -> Batch:
        return self.rows.decode(instances_of(body, self._max_rows, self._most_values))

    def scan(self, body: bytes, odd: Array) -> Batch | None:
        rows, values, count = self._scanner.scan(body, self._max_rows, odd)
        if rows == GAVE_UP:
            return None
        if rows == TOO_MANY_ROWS:
            raise _too_many(self._max_rows)
        return self._settle(body, values, odd[:count]) if count else Batch(values, [])

    def _settle(self, body: bytes, values: Array, odd: Array) -> Batch | None:
        places = sorted(odd.tolist())
        texts = b",".join([body[start:end] or b"null" for _, _, start, end in places])
        try:
            cells = json.loads(f"[{texts.decode()}]")
        except ValueError:
            return None
        warnings: list[Notice] = []
        for (row, column, _, _), cell in zip(places, cells, strict=True):
            if column >= 0:
                values[row, column] = self.rows.value(cell, row, column, warnings)
        return Batch(values, warnings)


def _too_many(most: int) -> TooLarge:
    return TooLarge(f"The request has more than {most:,} instances, which is the limit.")
