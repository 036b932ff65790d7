"""CSV and its relatives. Polars parses well-formed blocks, and the csv module the untidy rest."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from milliner_models.columns.table import Habits, Table, Wanted, counted
from milliner_models.errors import InvalidInput
from milliner_models.inputs import limits
from milliner_models.inputs.files.layout import find_layout, number_columns, records
from milliner_models.spec.arrays import Array

_NEAR_BYTES = 1 << 16


def delimited_chunks(first: bytes, rest: Iterator[bytes], wanted: Wanted) -> Iterator[Table]:
    """Columns are text or float64. A blank line is no row, unless there is just one column."""
    layout = find_layout(first, wanted.names)
    names, habits, held = layout.names, Habits(layout.separator), b""
    limits.check(len(names), limits.COLUMNS, "columns")
    parser = _Parser(
        layout.separator, names, *number_columns(layout, wanted), habits, layout.lines + 1
    )
    for block in chain([first.split(b"\n", layout.lines)[-1]], rest, [None]):
        # What is held at the end may have only a mark for inches, which opens nothing.
        if block is None and not held:
            break
        frame, lines, held = parser.parse(held + (block or b"").replace(b"\0", b""))
        limits.check(len(held), limits.ROW_BYTES, f"bytes in the row at line {parser.line}")
        columns = map(pl.Series.alias, frame.get_columns(), names)
        yield Table(list(columns), frame.height, habits, lines=lines)
    if held:
        raise InvalidInput(f"Line {parser.line} opens a quotation mark that is never closed.")


@dataclass
class _Parser:
    separator: str
    names: list[str]
    # The places of the columns to parse as float64, and of those that may be if no value is quoted.
    decimal: Collection[int]
    numeric: Collection[int]
    habits: Habits
    # The number of the next line.
    line: int

    def parse(self, block: bytes) -> tuple[pl.DataFrame, Array, bytes]:
        """The block's whole rows, their line numbers, and the start of an unfinished row."""
        quoted = b'"' in block
        whole = block[: _outside_quotes(block)] if quoted else block
        line_count = _count(whole, "\n")
        # Polars would pad each of a great many blank lines to the full width.
        dense = line_count * len(self.names) <= max(4 * len(whole), _NEAR_BYTES)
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
        floats = {*self.decimal, *(self.numeric if self.separator == "," and not quoted else ())}
        frame = self._read(block, floats)
        if frame is None and floats:
            self.decimal = self.numeric = ()
            frame = self._read(block, ())
        return frame

    def _read(self, block: bytes, floats: Collection[int]) -> pl.DataFrame | None:
        schema = {
            str(place): pl.Float64 if place in floats else pl.String
            for place in range(len(self.names))
        }
        try:
            return pl.read_csv(block, has_header=False, separator=self.separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None

    def _untidy(self, block: bytes) -> tuple[pl.DataFrame, Array, bytes]:
        # The added line is a record of its own unless a quotation mark is still open.
        reader = records(block.decode() + "end\n", self.separator)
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
    while open_quotes and end > max(0, len(block) - _NEAR_BYTES):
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
    texts = [column.name for column in frame if column.dtype == pl.String]
    if not texts:
        return np.zeros(frame.height, np.int64)
    counts = pl.sum_horizontal(pl.col(texts).str.count_matches(text, literal=True))
    return frame.select(counts).to_series().to_numpy().astype(np.int64)
