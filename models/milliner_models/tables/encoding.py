"""Reading a table by a model's schema, with no guess about what a column is."""

import io
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from milliner_models.arrays import Array
from milliner_models.batch import Batch, Notice
from milliner_models.cells import GAP, MAX_WARNINGS, UNSEEN, check_absent, is_flag
from milliner_models.errors import TooLarge
from milliner_models.inputs import is_file
from milliner_models.matching import fold
from milliner_models.rows import RowDecoder
from milliner_models.schema import Column, TableInput
from milliner_models.tables.categories import categories_of, distinct, is_nested
from milliner_models.tables.dates import parse_dates
from milliner_models.tables.frames import frame_table
from milliner_models.tables.names import find_columns
from milliner_models.tables.numbers import parse_numbers
from milliner_models.tables.reader import read_chunks, read_table
from milliner_models.tables.table import Table, counted, nulls
from milliner_models.words import GAPS, TRUTHS

# Comparing names for near misses is slow.
_MOST_COMPARISONS = 100_000
_WARNINGS = {
    "unseen_category": "a category that training never saw, taken as missing",
    "unexpected_missing": "no usable value, where one was expected",
}


def read_batch(content: bytes, table: TableInput, max_rows: int | None = None) -> Batch:
    """The rows of a request's CSV body."""
    encoder, batches = Encoder(table), []
    body = io.BytesIO(content)
    for chunk in read_chunks(body, encoder.names, None, encoder.numeric, True, encoder.gap_rows):
        if max_rows is not None and chunk.first_row + chunk.height > max_rows:
            raise TooLarge(f"The request has more than {max_rows:,} rows, which is the limit.")
        batches.append(encoder.encode(chunk))
    warnings = [warning for batch in batches for warning in batch.warnings]
    return Batch(np.concatenate([batch.values for batch in batches]), warnings[:MAX_WARNINGS])


def encode_frame(frame: Any, table: TableInput) -> Batch:
    """A pandas or Polars frame, dicts, a 2-D array in the schema's order, or a table file."""
    if isinstance(frame, list):
        return RowDecoder(table).decode(frame)
    encoder = Encoder(table)
    if is_file(frame):
        return encoder.encode(read_table(frame, encoder.names, gap_rows=encoder.gap_rows))
    return encoder.encode(frame_table(frame, encoder.names))


class Tally(Struct):
    """How many rows earned one warning, and the first of them."""

    field: str
    code: str
    row: int
    rows: int = 0

    def __str__(self) -> str:
        return (
            f"Warning: in {counted(self.rows, 'row')} (first row {self.row}), "
            f"{self.field!r} has {_WARNINGS[self.code]} ({self.code})."
        )


class Encoder:
    """A batch lists only its first warnings; `tally` counts them all, by field and code."""

    def __init__(self, table: TableInput) -> None:
        self.columns = table.columns
        self.names = [column.name for column in self.columns]
        self.numeric = {column.name for column in self.columns if column.type == "number"}
        # Where some column never had a gap, a row of empty cells is spacing and no example.
        self.gap_rows = all(column.had_gaps or column.optional for column in self.columns)
        self.tally: dict[tuple[str, str], Tally] = {}

    def encode(self, table: Table) -> Batch:
        values = np.empty((len(self.columns), table.height), np.float32)
        found: list[tuple[int, int, str]] = []
        for place, cells in enumerate(self.select(table)):
            column = self.columns[place]
            for code, odd in self._encode(column, cells, table, values[place]).items():
                if len(rows := np.flatnonzero(odd) + table.first_row):
                    first = Tally(column.name, code, int(rows[0]))
                    self.tally.setdefault((column.name, code), first).rows += len(rows)
                    found += ((row, place, code) for row in rows[:MAX_WARNINGS].tolist())
        warnings = [
            Notice(row, self.names[place], code)
            for row, place, code in sorted(found)[:MAX_WARNINGS]
        ]
        return Batch(np.ascontiguousarray(values.T), warnings)

    def select(self, table: Table) -> list[pl.Series]:
        """The table's cells for each of the model's columns, under the model's name for it."""
        names = table.names
        places = find_columns(names, self.names)
        spare = [names[place] for place in sorted(set(range(len(names))).difference(places))]
        del spare[_MOST_COMPARISONS // (1 + places.count(None)) :]
        selected = []
        for column, place in zip(self.columns, places, strict=True):
            if place is None:
                check_absent(column, spare)
            cells = nulls(table.height) if place is None else table.columns[place]
            selected.append(cells.alias(column.name))
        return selected

    def _encode(
        self, column: Column, cells: pl.Series, table: Table, out: Array
    ) -> dict[str, Array]:
        """Fills `out`, and returns the rows that earn each warning."""
        if column.type != "category":
            given = read_values(column, cells, table)
            with np.errstate(over="ignore"):
                np.subtract(given, column.offset, out=out, casting="same_kind")
            if np.isfinite(out).all():
                return {}
            odd = np.isinf(out) if column.had_gaps else ~np.isfinite(out)
            out[odd] = np.nan
            return {"unexpected_missing": odd}
        check_flat(cells, table)
        codes = categories_of(column.categories).codes(cells)
        out[:] = np.where(codes < 0, np.nan, codes)
        unseen = {"unseen_category": codes == UNSEEN}
        return unseen if column.had_gaps else unseen | {"unexpected_missing": codes == GAP}


def read_values(column: Column, cells: pl.Series, table: Table) -> Array:
    """A number or date column as float64, before its offset."""
    values, bad = (parse_dates if column.type == "date" else parse_numbers)(cells, table)
    if cells.dtype == pl.Boolean and not is_flag(column):
        bad = cells.is_not_null().to_numpy()
    if not bad.any():
        return values
    if is_flag(column) and cells.dtype == pl.String:
        # A column of 0 and 1, saved this time as yes and no.
        texts, places = distinct(cells)
        if all(fold(text) in TRUTHS or fold(text) in GAPS for text in texts):
            return np.array([TRUTHS.get(fold(text), np.nan) for text in texts], float)[places]
    wanted = "a date such as 2024-02-01" if column.type == "date" else "a number"
    raise table.bad_value(cells, int(bad.argmax()), f"is not {wanted}.")


def check_flat(cells: pl.Series, table: Table) -> None:
    if is_nested(cells) and len(cells):
        row = int(cells.is_not_null().to_numpy().argmax())
        raise table.bad_value(cells, row, "is not a single value.")
