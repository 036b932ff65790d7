"""CSV and its relatives. Polars parses well-formed blocks, and the csv module the untidy rest."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from milliner_models.columns.table import Habits, Table, Wanted, counted
from milliner_models.errors import InvalidInput
from milliner_models.inputs import limits
from milliner_models.inputs.files.layout import find_layout, number_columns, records
from milliner_models.inputs.files.lines import Lines, outside_quotes, split_lines
from milliner_models.inputs.files.quotes import Quotes, never_closed
from milliner_models.inputs.files.text import count
from milliner_models.spec.arrays import Array
from milliner_models.system.memory import reserved

_MOST_PASSES = 30
_ROW = re.compile(rb'[\r\n]*+(?:[^"\r\n]++|"[^"]*+"?)*+')


def delimited_chunks(
    first: bytes, rest: Iterator[bytes], wanted: Wanted, habits: Habits, is_request: bool
) -> Iterator[Table]:
    """Columns are text or float64. A blank line is no row, unless there is just one column."""
    layout = find_layout(first, wanted)
    names, habits.separator, held = layout.names, layout.separator, b""
    floats = number_columns(layout, wanted)
    quotes = Quotes(layout, wanted, habits, is_request)
    parser = _Parser(layout.separator, names, floats, quotes, habits, layout.lines + 1, is_request)
    for block in chain([first[layout.size :]], rest, [None]):
        # What is held at the end may have only a mark for inches, which opens nothing.
        if block is None and not held:
            break
        frame, lines, held = parser.parse(held + (block or b"").replace(b"\0", b""), block is None)
        limits.check(len(held), limits.ROW_BYTES, f"bytes in the row at line {parser.line}")
        columns = map(pl.Series.alias, frame.get_columns(), names)
        yield Table(list(columns), frame.height, habits, lines=lines)


@dataclass
class _Parser:
    separator: str
    names: list[str]
    # The places of the columns to parse as float64.
    floats: Collection[int]
    quotes: Quotes
    habits: Habits
    # The number of the next line.
    line: int
    is_request: bool

    def parse(self, block: bytes, is_last: bool) -> tuple[pl.DataFrame, Array, bytes]:
        """The block's whole rows, their line numbers, and the start of an unfinished row."""
        # Only a server has a budget to keep, and counting takes time.
        tidy_bytes, untidy_bytes = self._costs(block) if self.is_request else (0, 0)
        with reserved(tidy_bytes, "its lines of CSV"):
            if not is_last and (parsed := self._tidy(block)):
                return parsed
        with reserved(untidy_bytes, "its lines of CSV"):
            return self._untidy(block, is_last)

    def _costs(self, block: bytes) -> tuple[int, int]:
        """The memory that Polars takes to parse it, and that Python does."""
        lines = 1 + max(count(block, "\n"), count(block, "\r"))
        cells = min(lines * len(self.names), limits.PADDED_CELLS)
        # Polars makes a column for each cell of the first row, however many the header has.
        first_row = count(next(_ROW.finditer(block))[0], self.separator)
        tidy = 4 * len(block) + 32 * lines + 16 * min(cells, 4 * len(block)) + 512 * first_row
        return tidy, 12 * len(block) + 256 * lines + 64 * max(cells, count(block, self.separator))

    def _tidy(self, block: bytes) -> tuple[pl.DataFrame, Array, bytes] | None:
        """None where Polars refuses the block, or might read it otherwise than a person does."""
        quoted = b'"' in block
        lines = Lines(block[: outside_quotes(block)] if quoted else block)
        # Polars would pad each of a great many blank lines to the full width.
        is_sparse = lines.count * len(self.names) > max(4 * len(lines.text), 1 << 16)
        if (
            not lines.text
            or is_sparse
            or (quoted and lines.has_space_before_quotes(self.separator))
        ):
            return None
        if (frame := self._read(lines.with_line_feeds())) is None:
            return None
        starts = np.arange(lines.count + 1) if frame.height == lines.count else lines.row_starts
        if frame.height != len(starts) - 1:
            return None
        if frame.height < lines.count and not all(
            map(self.quotes.is_one_row, lines.rows_of_full_lines(self.separator, len(self.names)))
        ):
            return None
        starts = starts[:-1]
        if frame.width > 1 and frame.to_series(-1).has_nulls():
            blank = lines.are_blank()[starts]
            if _has_short_rows(frame, lines.text, self.separator, quoted, int(blank.sum())):
                return None
            if blank.any():
                self.habits.empty_rows += int(blank.sum())
                frame, starts = frame.filter(~blank), starts[~blank]
        numbers = self.line + starts
        self.line += lines.count
        return frame, numbers, block[len(lines.text) :]

    def _read(self, block: bytes) -> pl.DataFrame | None:
        """Once a column of numbers proves to hold something else, all are read as text."""
        floats = set(self.floats)
        schema = {
            str(place): pl.Float64 if place in floats else pl.String
            for place in range(len(self.names))
        }
        try:
            return pl.read_csv(block, has_header=False, separator=self.separator, schema=schema)
        except pl.exceptions.PolarsError:
            self.floats = ()
            return self._read(block) if floats else None

    def _untidy(self, block: bytes, is_last: bool) -> tuple[pl.DataFrame, Array, bytes]:
        lines, start = split_lines(block), 0
        rows: list[Sequence[str | None]] = []
        numbers = []
        for row, end in self._records(lines, is_last):
            if len(self.names) == 1 or len(row) > 1 or "".join(row).strip():
                limits.check(len(rows) * len(self.names), limits.PADDED_CELLS, "cells in a chunk")
                rows.append(self._fitted(row, self.line + start))
                numbers.append(self.line + start)
            else:
                self.habits.empty_rows += 1
            start = end
        self.line += start
        frame = pl.DataFrame(
            rows, dict.fromkeys(map(str, range(len(self.names))), pl.String), orient="row"
        )
        return frame, np.array(numbers, np.int64), "".join(lines[start:]).encode()

    def _records(self, lines: list[str], is_last: bool) -> Iterator[tuple[list[str], int]]:
        """Each whole row, and how many of the lines have been read when it ends."""
        start, spare = 0, _MOST_PASSES * sum(map(len, lines))
        while (skipped := start) < len(lines):
            # The added line is read only if a quotation mark is still open.
            rest = chain(map(lines.__getitem__, range(start, len(lines))), ["\n"])
            reader = records(rest, self.separator)
            while start < len(lines):
                row, end = next(reader), skipped + reader.line_num
                if end > start + 1:
                    is_cut = end > len(lines) and not is_last
                    if self.quotes.is_stray(lines[start:end], self.line + start, is_cut):
                        # The lines after a stray mark are read again, but not without end.
                        if (spare := spare - sum(map(len, lines[start:end]))) < 0:
                            raise never_closed(self.line + start)
                        yield self.quotes.cells(lines[start]), (start := start + 1)
                        break
                    if is_cut:
                        return
                elif '"' in lines[start]:
                    # The csv module would drop the marks of `"Great" value`.
                    row = self.quotes.cells_if_stray(lines[start]) or row
                yield row, (start := end)

    def _fitted(self, row: list[str], line: int) -> Sequence[str | None]:
        width = len(self.names)
        if len(row) == width:
            return row
        if len(row) > width and any(cell.strip() for cell in row[width:]):
            advice = (
                " Give every column a name, and put a value that holds "
                f"{self.separator!r} in quotation marks."
            )
        elif any(self.names[len(row) :]) and "".join(row).strip():
            advice = " Give each row a cell for every column, even an empty one."
        else:
            return [*row, *[None] * width][:width]
        raise InvalidInput(
            f"Line {line} has {counted(len(row), 'value')}, but the header has {width}.{advice}",
            code="unreadable_table",
        )


def _has_short_rows(
    frame: pl.DataFrame, block: bytes, separator: str, quoted: bool, blank_lines: int
) -> bool:
    """Polars pads a short row with nulls, silently."""
    separators = count(block, separator)
    if quoted and pl.String in frame.dtypes:
        in_cells = pl.col(pl.String).str.count_matches(separator, literal=True).sum()
        separators -= sum(frame.select(in_cells).row(0))
    return separators != (frame.height - blank_lines) * (frame.width - 1)
