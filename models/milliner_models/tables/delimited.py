"""CSV and its relatives. Polars parses well-formed blocks, and the csv module the untidy rest."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from milliner_models.arrays import Array
from milliner_models.errors import InvalidInput
from milliner_models.tables import limits
from milliner_models.tables.header import SEARCHED_ROWS, find_header
from milliner_models.tables.table import Habits, Table, counted
from milliner_models.tables.text import ENCODING_ADVICE

if TYPE_CHECKING:
    from _csv import Reader

# On a tie the first wins: commas are the likeliest to be part of a value.
_SEPARATORS = "\t;|,"
_EXCEL_HINT = re.compile(rb'"?sep=([\t -~])"?[,;\t]*\n', re.IGNORECASE)
_SAMPLE_BYTES = 1 << 16

csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.ROW_BYTES))


def delimited_chunks(
    blocks: Iterator[bytes], expected: Collection[str], numeric: Collection[str]
) -> Iterator[Table]:
    """Columns are text, except that those named in `numeric` may arrive as float64.

    A blank line is no row, unless there is just one column.
    """
    first = next(blocks, b"")
    separator, names, skipped = _layout(first, expected)
    limits.check(len(names), limits.COLUMNS, "columns")
    habits, held = Habits(separator), b""
    parser = _Parser(separator, names, numeric, habits, line=skipped + 1)
    for block in chain([first.split(b"\n", skipped)[-1]], blocks):
        frame, lines, held = parser.parse(held + block.replace(b"\0", b""))
        limits.check(len(held), limits.ROW_BYTES, f"bytes in the row at line {parser.line}")
        columns = [
            column.alias(name) for column, name in zip(frame.get_columns(), names, strict=True)
        ]
        yield Table(columns, frame.height, habits, lines=lines)
    if held:
        raise InvalidInput(f"Line {parser.line} opens a quotation mark that is never closed.")


def _layout(block: bytes, expected: Collection[str]) -> tuple[str, list[str], int]:
    """The separator, the headers, and how many lines come before the data."""
    hint = _EXCEL_HINT.match(block)
    start = hint.end() if hint else 0
    end = block.find(b"\n", block.find(b"\n", start + _SAMPLE_BYTES) + 1)
    sample = block[start : end + 1 if end > _SAMPLE_BYTES else None].decode()
    if "\0" in sample.partition("\n")[0]:
        raise InvalidInput(
            f"The file is not CSV, TSV, Excel, Parquet or JSON Lines. {ENCODING_ADVICE}",
            code="unreadable_table",
        )
    readings = []
    present = [separator for separator in _SEPARATORS if separator in sample]
    for separator in hint[1].decode() if hint else present or ",":
        reader = _records(sample, separator)
        records = [(row, reader.line_num) for row in islice(reader, SEARCHED_ROWS)]
        if header := find_header([row for row, _ in records], expected):
            names, line = records[header.row]
            merit = (header.matches, header.evenness, -header.row)
            readings.append((merit, separator, [name.strip() for name in names], line))
    if not readings:
        raise InvalidInput("The table is empty: it has no header row.", code="unreadable_table")
    _, separator, names, line = max(readings, key=lambda reading: reading[0])
    return separator, names, line + bool(hint)


def _records(text: str, separator: str) -> "Reader":
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


@dataclass
class _Parser:
    separator: str
    names: list[str]
    numeric: Collection[str]
    habits: Habits
    # The number of the next line.
    line: int

    def parse(self, block: bytes) -> tuple[pl.DataFrame, Array, bytes]:
        """The block's whole rows, their line numbers, and the start of an unfinished row."""
        quoted = b'"' in block
        whole = block[: _outside_quotes(block)] if quoted else block
        line_count = _count(whole, "\n")
        # Polars would pad each of a great many blank lines to the full width.
        dense = line_count * len(self.names) <= max(4 * len(whole), _SAMPLE_BYTES)
        frame = self._tidy(whole, quoted) if dense else None
        if frame is None:
            return self._untidy(block)
        spans = np.ones(frame.height, np.int64)
        if quoted and line_count > frame.height:
            spans += _occurrences(frame, "\n")
        if spans.sum() != line_count:
            return self._untidy(block)
        starts = spans.cumsum() - spans
        if frame.width > 1 and frame.to_series(-1).has_nulls():
            blank = _blank_lines(whole)[starts]
            if _has_short_rows(frame, whole, self.separator, quoted, int(blank.sum())):
                return self._untidy(block)
            if blank.any():
                self.habits.empty_rows += int(blank.sum())
                frame, starts = frame.filter(~blank), starts[~blank]
        lines = self.line + starts
        self.line += line_count
        return frame, lines, block[len(whole) :]

    def _tidy(self, block: bytes, quoted: bool) -> pl.DataFrame | None:
        """None where polars refuses the block, or would read it otherwise than a person does."""
        if not block or (quoted and f'{self.separator} "'.encode() in block):
            return None
        # Where a value may hold a comma, a point may mark thousands.
        plain = self.separator == "," and not quoted
        frame = self._read(block, self.numeric) if plain and self.numeric else None
        if frame is None:
            self.numeric = ()
            frame = self._read(block, ())
        return frame

    def _read(self, block: bytes, numeric: Collection[str]) -> pl.DataFrame | None:
        schema = {
            str(place): pl.Float64 if name in numeric else pl.String
            for place, name in enumerate(self.names)
        }
        try:
            return pl.read_csv(block, has_header=False, separator=self.separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None

    def _untidy(self, block: bytes) -> tuple[pl.DataFrame, Array, bytes]:
        # The added line is a record of its own unless a quotation mark is still open.
        reader = _records(block.decode() + "end\n", self.separator)
        rows: list[Sequence[str | None]] = []
        lines, start, last = [], 0, block.count(b"\n")
        for row in reader:
            if reader.line_num > last:
                break
            if len(self.names) == 1 or len(row) > 1 or "".join(row).strip():
                limits.check(len(rows) * len(self.names), limits.PADDED_CELLS, "cells in a chunk")
                rows.append(self._fitted(row, self.line + start))
                lines.append(self.line + start)
            else:
                self.habits.empty_rows += 1
            start = reader.line_num
        self.line += start
        schema = dict.fromkeys(map(str, range(len(self.names))), pl.String)
        held = block.split(b"\n", start)[-1] if start < last else b""
        return pl.DataFrame(rows, schema, orient="row"), np.array(lines, np.int64), held

    def _fitted(self, row: list[str], line: int) -> Sequence[str | None]:
        width = len(self.names)
        if len(row) == width:
            return row
        if len(row) > width and any(cell.strip() for cell in row[width:]):
            advice = f" A value that holds {self.separator!r} needs quotation marks."
        elif any(self.names[len(row) :]) and "".join(row).strip():
            advice = " Give each row a cell for every column, even an empty one."
        else:
            return [*row, *[None] * width][:width]
        raise InvalidInput(
            f"Line {line} has {counted(len(row), 'value')}, but the header has {width}.{advice}",
            code="unreadable_table",
        )


def _outside_quotes(block: bytes) -> int:
    """The end of the last line that leaves no quotation mark open, or 0 if none is near."""
    end, open_quotes = len(block), _count(block, '"') % 2
    while open_quotes and end > max(0, len(block) - _SAMPLE_BYTES):
        start = block.rfind(b"\n", 0, end - 1) + 1
        end, open_quotes = start, (open_quotes + block.count(b'"', start, end)) % 2
    return 0 if open_quotes else end


def _blank_lines(block: bytes) -> Array:
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    return np.asarray(np.diff(ends, prepend=-1) == 1)


def _has_short_rows(
    frame: pl.DataFrame, block: bytes, separator: str, quoted: bool, blank_lines: int
) -> bool:
    """Polars pads a short row with nulls, silently."""
    in_cells = int(_occurrences(frame, separator).sum()) if quoted else 0
    return _count(block, separator) - in_cells != (frame.height - blank_lines) * (frame.width - 1)


def _count(block: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def _occurrences(frame: pl.DataFrame, text: str) -> Array:
    """For each row, how often its cells hold this text."""
    counts = pl.sum_horizontal(pl.all().str.count_matches(text, literal=True))
    return frame.select(counts).to_series().to_numpy().astype(np.int64)
