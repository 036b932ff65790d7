"""The one reader of tables. A file's format is known by its bytes, whatever its name."""

import contextlib
import gzip
import io
import os
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

import polars as pl

from milliner_models.errors import InvalidInput, NotFound
from milliner_models.inputs import is_file
from milliner_models.tables import limits, text
from milliner_models.tables.delimited import delimited_chunks
from milliner_models.tables.frames import frame_table
from milliner_models.tables.json_lines import json_chunks
from milliner_models.tables.table import Habits, Table

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*["}]')
_CHUNK_CELLS = 2_000_000


def read_table(data: Any, expected: Collection[str] = (), encoding: str | None = None) -> Table:
    """All of a file (a path, bytes or a binary stream), a data frame, an array or a list of rows.

    The `expected` names help to find the header among titles, and the sheet in a workbook.
    """
    if not is_file(data):
        table = frame_table(data)
        limits.check(len(table.columns), limits.COLUMNS, "columns")
        return table
    chunks, cells, size = [], 0, 0
    with opened(data) as stream:
        for chunk in read_chunks(stream, expected, encoding):
            chunks.append(chunk)
            cells += chunk.height * len(chunk.columns)
            size += sum(int(column.estimated_size()) for column in chunk.columns)
            limits.check(cells, limits.CELLS, "cells")
            limits.check(size, limits.BYTES, "bytes")
    return Table.join(chunks)


@contextlib.contextmanager
def opened(file: Any) -> Iterator[IO[bytes]]:
    if isinstance(file, str | os.PathLike):
        if not Path(file).exists():
            raise NotFound(f"There is no file {os.fspath(file)}.", code="file_not_found")
        with Path(file).open("rb") as stream:
            yield stream
    elif isinstance(file, io.TextIOBase):
        yield io.BytesIO(file.read().encode())
    else:
        yield io.BytesIO(file) if isinstance(file, bytes) else file


def read_chunks(
    stream: IO[bytes],
    expected: Collection[str] = (),
    encoding: str | None = None,
    numeric: Collection[str] = (),
) -> Iterator[Table]:
    """At least one chunk, in order and without empty rows.

    The spelling of the `numeric` columns need not be kept, which lets them be read faster.
    """
    first_row = 0
    try:
        for chunk in _chunks(stream, expected, encoding, numeric):
            chunk = replace(_without_empty_rows(chunk), first_row=first_row)
            first_row += chunk.height
            yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInput(
            f"The gzip file is damaged or cut short ({error}).", code="unreadable_table"
        ) from error


def _chunks(
    stream: IO[bytes], expected: Collection[str], encoding: str | None, numeric: Collection[str]
) -> Iterable[Table]:
    head = stream.read(text.BLOCK_BYTES)
    if head.startswith(_GZIP):
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=_Resumed(head, stream)))
        head = stream.read(text.BLOCK_BYTES)
    if head.startswith(_PARQUET):
        on_disk = isinstance(stream, io.BufferedReader) and stream.seekable()
        return _parquet_chunks(stream if on_disk else _whole(head, stream))
    if head.startswith(_WORKBOOKS):
        from milliner_models.tables.excel import workbook_table

        return [workbook_table(_whole(head, stream), expected)]
    blocks = text.text_blocks(head, stream, encoding)
    first = next(blocks, b"")
    # A first block of one line may be only a title, or a file's only line but for its last.
    if len(head) < text.BLOCK_BYTES:
        first += b"".join(blocks)
    blocks = chain([first], blocks)
    return (
        json_chunks(blocks) if _JSON.match(first) else delimited_chunks(blocks, expected, numeric)
    )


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


def _parquet_chunks(source: IO[bytes] | bytes) -> Iterator[Table]:
    habits = Habits()
    try:
        if not isinstance(source, bytes):
            source.seek(0)
        file = pl.scan_parquet(source)
        width = len(file.collect_schema())
        limits.check(width, limits.COLUMNS, "columns")
        height, step = file.select(pl.len()).collect().item(), _CHUNK_CELLS // max(width, 1)
        for start in range(0, max(height, 1), step):
            frame = file.slice(start, step).collect()
            yield Table(frame.get_columns(), frame.height, habits)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInput(
            f"The Parquet file is damaged or cut short ({cause}).", code="unreadable_table"
        ) from error


def _without_empty_rows(table: Table) -> Table:
    if table.lines is None or not table.columns:
        return table
    empty = pl.repeat(True, table.height, eager=True)
    for column in table.columns:
        blank = column.is_null()
        # In a single column, "" is how a missing value is told from an empty line.
        if column.dtype == pl.String and len(table.columns) > 1:
            blank |= column.str.strip_chars() == ""
        empty &= blank
        if not empty.any():
            return table
    return table.filter(~empty.to_numpy())
