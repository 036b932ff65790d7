"""A CSV body -> a table model's batch."""

import codecs
import csv
import re
from typing import NamedTuple

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.inputs.rows import MAX_WARNINGS, ROW_KEYS, Cell
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch
from milliner_models.spec.schema import TableInput
from milliner_service.codecs.scanner import IGNORED, QUICK_PARSED_BYTES, Scanner
from milliner_service.codecs.v1.text_body import utf8_text

_MOST_HEADERS, _LONGEST_HEADER, _SPARE_COLUMNS = 16, 256 * 1024, 256
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Lines that are each one row beyond doubt: marks only enclose cells, and no cell spans lines.
_PLAIN_LINES = re.compile(rb'(?:(?:"(?:[^"\0-\x1f]|"")*+"|[^",\0-\x1f]*+)(?:,|\r?\n|\Z))*+')


class _Layout(NamedTuple):
    # For each field of a line, its column's place or IGNORED.
    places: Array
    # The places of the columns that the header lacks.
    absent: list[int]
    # If there are any, the names that the model does not know.
    unknown: list[str]


class CsvReader:
    """The table reader takes any file, at a fixed cost of milliseconds. What programs write, in
    UTF-8 with commas and a header on the first line, is scanned instead, to the same batch.
    """

    def __init__(self, scanner: Scanner) -> None:
        self._scanner, self._rows = scanner, scanner.rows
        self._unspelled = {
            place
            for place, column in enumerate(self._rows.columns)
            if column.type == "number" and column.spelling is None
        }
        self._layouts: dict[bytes, _Layout | None] = {}

    def read(self, body: bytes) -> Batch:
        return self.scan(body) or self.parse(body)

    def scan(self, body: bytes, on_loop: bool = False) -> Batch | None:
        """`on_loop` takes only a header that has been met before."""
        if on_loop and len(body) > self._scanner.quick_bytes:
            return None
        header = body[: body.find(b"\n", 0, _LONGEST_HEADER) + 1]
        if not on_loop and header not in self._layouts:
            kept = self._layouts if len(self._layouts) < _MOST_HEADERS else {}
            self._layouts = {**kept, header: self._layout(header)}
        layout = self._layouts.get(header)
        if layout is None:
            return None
        try:
            return self._scan_lines(body, len(header), layout, on_loop)
        except (InvalidInput, UnicodeDecodeError):
            # The table reader knows more spellings, and words the errors.
            return None

    def parse(self, body: bytes) -> Batch:
        from milliner_models.inputs.encoder import read_batch

        if self._rows.text_slots and not body.startswith(_UTF16_MARKS):
            utf8_text(body)
        return read_batch(body, TableInput(self._rows.columns), self._scanner.max_rows)

    def _scan_lines(self, body: bytes, start: int, layout: _Layout, on_loop: bool) -> Batch | None:
        if not body.isascii():
            body.decode()
            # The table reader drops a byte order mark here too.
            if body.startswith(codecs.BOM_UTF8, start):
                return None
        scanned = self._scanner.csv(body, start, layout.places, on_loop)
        if not (scanned := scanned or self._split_lines(body, start, layout.places.tolist())):
            return None
        values, deferred = scanned
        # A column with no spelling may show decimal commas, which only the table reader weighs.
        if any(place in self._unspelled and "," in cell for _, place, cell in deferred):
            return None
        batch = Batch(values, [])
        if layout.absent:
            values[:, layout.absent] = np.nan
        if layout.unknown:
            rows = range(min(len(values), MAX_WARNINGS))
            deferred = sorted([*((row, ROW_KEYS, layout.unknown) for row in rows), *deferred])
        return self._rows.settle(batch, deferred) if deferred or self._rows.text_slots else batch

    def _split_lines(
        self, body: bytes, start: int, places: list[int]
    ) -> tuple[Array, list[Cell]] | None:
        """As the scanner's `csv`, for a few rows of free text, whose commas it does not take."""
        if not self._rows.text_slots or len(body) > QUICK_PARSED_BYTES:
            return None
        if not _PLAIN_LINES.fullmatch(body, start):
            return None
        rows = list(csv.reader(body[start:].decode().removesuffix("\n").split("\n")))
        # A row with an empty cell may be a note or spacing, which the table reader passes over.
        is_full = all(len(row) == len(places) and all(map(str.strip, row)) for row in rows)
        if not is_full or len(rows) > self._scanner.max_rows:
            return None
        cells = [(n, *pair) for n, row in enumerate(rows) for pair in zip(places, row, strict=True)]
        return self._rows.blank(len(rows)).values, sorted(c for c in cells if c[1] != IGNORED)

    def _layout(self, header: bytes) -> _Layout | None:
        columns = self._rows.columns
        try:
            (names,) = csv.reader([header.decode("utf-8-sig")], skipinitialspace=True, strict=True)
            if len(names) > len(columns) + _SPARE_COLUMNS or not "".join(names).isprintable():
                return None
            found = self._rows.matcher().places(tuple(name.strip() for name in names))
        except (ValueError, csv.Error):
            return None
        absent = [place for place, field in enumerate(found) if field < 0]
        # With one name, this may be no header. An unexpected gap earns a warning in every row.
        least = 1 if self._rows.text_slots and not absent else 2
        if len(columns) - len(absent) < least or not all(
            columns[place].had_gaps for place in absent
        ):
            return None
        place_of = {field: place for place, field in enumerate(found)}
        places = [place_of.get(field, IGNORED) for field in range(len(names))]
        return _Layout(
            np.array(places, np.int64),
            absent,
            self._rows.unknown(map(str.strip, names)) if absent else [],
        )
