"""The one reader of tables. A file's format is known by its bytes, whatever its name."""

import contextlib
import gzip
import io
import os
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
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
from milliner_models.tables.spare_rows import without_empty_rows, without_totals
from milliner_models.tables.table import Habits, Table

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'((//|#|```).*\n){0,20}\s*(\[\s*)?\{\s*["}]')
_CHUNK_CELLS = 2_000_000
_UNCOUNTED_BYTES = 512 << 20


def read_table(
    data: Any, expected: Collection[str] = (), encoding: str | None = None, gap_rows: bool = False
) -> Table:
    """All of a file (a path, bytes or a binary stream), a data frame, an array or a list of rows.

    The `expected` names help to find the header among titles, and the sheet in a workbook.
    """
    if not is_file(data):
        table = frame_table(data)
        limits.check(len(table.columns), limits.COLUMNS, "columns")
        return table
    with opened(data) as stream:
        start = stream.tell() if stream.seekable() else None
        read = partial(read_chunks, stream, expected, encoding, gap_rows=gap_rows)
        chunks = _kept_if_small(read(), start is not None)
        if not chunks and start is not None:
            stream.seek(start)
            chunks = list(read())
    return chunks[0] if len(chunks) == 1 else without_totals(Table.join(chunks))


def _kept_if_small(chunks: Iterable[Table], can_reread: bool) -> list[Table]:
    """Checks the limits. A large table is only counted, so that refusing one takes no memory."""
    kept, cells, size = [], 0, 0
    for chunk in chunks:
        kept.append(chunk)
        cells += chunk.height * len(chunk.columns)
        size += sum(int(column.estimated_size()) for column in chunk.columns)
        limits.check(cells, limits.CELLS, "cells")
        limits.check(size, limits.BYTES, "bytes")
        if can_reread and 16 * cells + size > _UNCOUNTED_BYTES:
            kept.clear()
    return kept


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
    only_csv: bool = False,
    gap_rows: bool = False,
) -> Iterator[Table]:
    """At least one chunk, in order. Rows of empty cells are passed over, unless `gap_rows`.

    The spelling of the `numeric` columns need not be kept, which lets them be read faster.
    `only_csv` refuses the formats in which a few bytes can stand for a great many cells.
    """
    first_row = 0
    try:
        for chunk in _chunks(stream, expected, encoding, numeric, only_csv, gap_rows):
            chunk = chunk if gap_rows else without_empty_rows(chunk)
            chunk = without_totals(replace(chunk, first_row=first_row))
            first_row += chunk.height
            yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInput(
            f"The gzip file is damaged or cut short ({error}).", code="unreadable_table"
        ) from error


def _chunks(
    stream: IO[bytes],
    expected: Collection[str],
    encoding: str | None,
    numeric: Collection[str],
    only_csv: bool,
    gap_rows: bool,
) -> Iterable[Table]:
    head = stream.read(text.BLOCK_BYTES)
    if only_csv and head.startswith((_GZIP, _PARQUET, *_WORKBOOKS)):
        raise InvalidInput("The body is not CSV text.", code="unreadable_table")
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
    # A last line with no line end comes apart, and the header is found best with every row.
    if len(head) < text.BLOCK_BYTES:
        first += b"".join(blocks)
    blocks = chain([first], blocks)
    return (
        json_chunks(blocks)
        if _JSON.match(first) and not only_csv
        else delimited_chunks(blocks, expected, numeric, gap_rows)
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
        schema = file.collect_schema()
        limits.check(len(schema), limits.COLUMNS, "columns")
        yield Table(pl.DataFrame(schema=schema).get_columns(), 0, habits)
        promised = file.select(pl.len()).collect().item()
        for frame in file.collect_batches(chunk_size=_CHUNK_CELLS // max(len(schema), 1)):
            promised -= frame.height
            yield Table(frame.get_columns(), frame.height, habits)
        if promised:
            raise pl.exceptions.ComputeError("it lacks some of its rows")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInput(
            f"The Parquet file is damaged or cut short ({cause}).", code="unreadable_table"
        ) from error
