"""The one reader of tables. A file's format is known by its bytes, whatever its name."""

import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import IO, Any, cast

import polars as pl

from milliner_models.columns.table import Habits, Table, Wanted
from milliner_models.errors import InvalidInput, NotFound
from milliner_models.inputs import limits
from milliner_models.inputs.files import text
from milliner_models.inputs.files.delimited import delimited_chunks
from milliner_models.inputs.files.empty_rows import EmptyRows, without_empty_rows
from milliner_models.inputs.files.footer import without_foot
from milliner_models.inputs.files.joining import PartJoiner
from milliner_models.inputs.files.json_rows import STARTS_AS_JSON, json_chunks
from milliner_models.inputs.files.nested_columns import flattened
from milliner_models.inputs.files.other_formats import refuse_other_format
from milliner_models.inputs.files.parts import table_parts
from milliner_models.inputs.files.second_header import (
    without_repeated_header,
    without_second_header,
)
from milliner_models.inputs.forms import is_file
from milliner_models.inputs.frames.tables import frame_table

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNCOUNTED_BYTES = 512 << 20
_UNKNOWN = Wanted()


def read_table(
    data: Any,
    wanted: Wanted = _UNKNOWN,
    encoding: str | None = None,
    empty_rows: EmptyRows = "none",
) -> Table:
    """All of a file (a path, bytes or a binary stream), of its parts, or of a frame.

    Nested objects become dotted columns. With `empty_rows` as "none" the rows are examples to
    learn from or to score, and otherwise each is to be answered.
    """
    if isinstance(data, Table):
        return data
    if not is_file(data):
        table = flattened(frame_table(data), wanted.names)
    elif not (parts := table_parts(data)):
        table = _whole_file(data, wanted, encoding, empty_rows)
    else:
        tables = _whole_parts(parts, wanted, encoding, empty_rows)
        if tables[0].habits.separator and _changes_type(tables):
            tables.clear()
            tables = _whole_parts(parts, wanted._replace(numeric=None), encoding, empty_rows)
        table = Table.join(tables)
    limits.check(len(table.columns), limits.COLUMNS, "columns")
    return table


def read_chunks(
    stream: IO[bytes],
    wanted: Wanted,
    empty_rows: EmptyRows,
    encoding: str | None = None,
    is_request: bool = False,
) -> Iterator[Table]:
    """At least one chunk, in order. Nested objects stay whole.

    A request must be CSV, since in other formats a few bytes can stand for a great many cells,
    and it keeps every row, whatever that holds.
    """
    chunks = _numbered(_chunks(stream, wanted, encoding, empty_rows, is_request))
    return chunks if is_request else without_foot(chunks, wanted, empty_rows)


def read_parts(
    parts: Mapping[str, Path], wanted: Wanted, empty_rows: EmptyRows, encoding: str | None
) -> Iterator[Table]:
    """As `read_chunks`, for what `table_parts` gives."""

    def chunks(part: Path) -> Iterator[Table]:
        with opened(part) as stream:
            yield from read_chunks(stream, wanted, empty_rows, encoding)

    return PartJoiner(parts).chunks(chunks)


@contextlib.contextmanager
def opened(file: Any) -> Iterator[IO[bytes]]:
    if isinstance(file, str | os.PathLike):
        # pathlib would take a fifth as long as decoding a small picture does.
        if not os.path.exists(file):  # noqa: PTH110
            raise NotFound(f"There is no file {os.fspath(file)}.", code="file_not_found")
        with open(file, "rb") as stream:  # noqa: PTH123
            yield stream
    elif isinstance(file, io.TextIOBase):
        yield io.BytesIO(file.read().encode())
    else:
        yield io.BytesIO(file) if isinstance(file, bytes) else file


def _whole_parts(
    parts: Mapping[str, Path], wanted: Wanted, encoding: str | None, empty_rows: EmptyRows
) -> list[Table]:
    tables = PartJoiner(parts).chunks(
        lambda part: [_whole_file(part, wanted, encoding, empty_rows)]
    )
    return _kept(tables, counting=False)


def _whole_file(file: Any, wanted: Wanted, encoding: str | None, empty_rows: EmptyRows) -> Table:
    with opened(file) as stream:
        start = stream.tell() if stream.seekable() else None
        spelt = wanted._replace(numeric=None)

        def read(wanted: Wanted, counting: bool = False) -> list[Table]:
            if start is not None:
                stream.seek(start)
            chunks = _chunks(stream, wanted, encoding, empty_rows, is_request=False)
            return _kept(
                map(without_empty_rows, chunks) if empty_rows == "none" else chunks, counting
            )

        chunks = read(spelt) if start is None else read(wanted, counting=True) or read(wanted)
        if chunks[0].habits.separator and _changes_type(chunks):
            chunks.clear()
            chunks = read(spelt)
    table = Table.join(chunks)
    if empty_rows == "none":
        table = without_repeated_header(table)
    return flattened(next(without_foot([table], wanted, empty_rows)), wanted.names)


def _kept(chunks: Iterable[Table], counting: bool) -> list[Table]:
    """Checks the limits. If `counting`, none of a large table is kept, so refusing it is cheap."""
    kept, cells, size = [], 0, 0
    for chunk in chunks:
        kept.append(chunk)
        cells += chunk.height * len(chunk.columns)
        size += sum(int(column.estimated_size()) for column in chunk.columns)
        limits.check(cells, limits.CELLS, "cells")
        limits.check(size, limits.BYTES, "bytes")
        if counting and 16 * cells + size > _UNCOUNTED_BYTES:
            kept.clear()
    return kept


def _changes_type(chunks: list[Table]) -> bool:
    """Whether a column came partly as numbers, whose spelling is lost, and partly as text."""
    types = zip_longest(*([type(cells.dtype) for cells in chunk.columns] for chunk in chunks))
    return len(chunks) > 1 and any(pl.Float64 in kinds and pl.String in kinds for kinds in types)


def _numbered(chunks: Iterable[Table]) -> Iterator[Table]:
    first_row = 0
    for chunk in chunks:
        yield replace(chunk, first_row=first_row)
        first_row += chunk.height


def _chunks(
    stream: IO[bytes], wanted: Wanted, encoding: str | None, empty_rows: EmptyRows, is_request: bool
) -> Iterator[Table]:
    head, habits = text.next_block(stream), Habits()
    if is_request and head.startswith((_GZIP, _PARQUET, *_WORKBOOKS)):
        raise InvalidInput("The body is not CSV text.", code="unreadable_table")
    try:
        if head.startswith(_GZIP):
            stream = cast(IO[bytes], gzip.GzipFile(fileobj=_Resumed(head, stream)))
            head = stream.read(text.BLOCK_BYTES)
        if head.startswith(_PARQUET):
            from milliner_models.inputs.files.parquet import parquet_chunks

            on_disk = isinstance(stream, io.BufferedReader) and stream.seekable()
            chunks = parquet_chunks(stream if on_disk else io.BytesIO(_whole(head, stream)), habits)
        elif head.startswith(_WORKBOOKS):
            from milliner_models.inputs.files.excel import workbook_table

            chunks = iter([workbook_table(_whole(head, stream), wanted.names, habits)])
        else:
            refuse_other_format(head)
            blocks = text.utf8_blocks(head, stream, encoding, habits.notes)
            first = next(blocks)
            if not is_request and STARTS_AS_JSON.match(first):
                chunks = json_chunks(first, blocks, wanted, habits)
            else:
                lines = text.whole_lines(chain([first], blocks))
                # A last line with no line end comes apart, and the header is found best with it.
                first = b"".join(lines) if len(head) < text.BLOCK_BYTES else next(lines, b"")
                chunks = delimited_chunks(first, lines, wanted, habits, is_request)
        top = next(chunks)
        has_header = not (is_request or habits.explicit_rows)
        yield without_second_header(top, wanted, empty_rows == "none") if has_header else top
        yield from chunks
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInput(
            f"The gzip file is damaged or cut short ({error}).", code="unreadable_table"
        ) from error


class _Resumed(io.BytesIO):
    """A stream with its first bytes put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        super().__init__(head)
        self._rest = rest

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size) or self._rest.read(-1 if size is None else size)


def _whole(head: bytes, rest: IO[bytes]) -> bytes:
    parts, size = [head], len(head)
    while block := rest.read(text.BLOCK_BYTES):
        parts.append(block)
        size += len(block)
        limits.check(size, limits.WORKBOOK_BYTES, "bytes")
    return b"".join(parts)
