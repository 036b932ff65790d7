"""The one reader of tables. A file's format is known by its bytes, whatever its name."""

import contextlib
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

from milliner_models.columns.table import Table, Wanted
from milliner_models.errors import InvalidInput, NotFound
from milliner_models.inputs import limits
from milliner_models.inputs.files import text
from milliner_models.inputs.files.delimited import delimited_chunks
from milliner_models.inputs.files.empty_rows import EmptyRows, without_empty_rows
from milliner_models.inputs.files.footer import without_foot
from milliner_models.inputs.files.json_lines import json_chunks
from milliner_models.inputs.files.parquet import parquet_chunks
from milliner_models.inputs.files.units_row import without_units_row
from milliner_models.inputs.forms import is_file
from milliner_models.inputs.frames.tables import frame_table

_GZIP, _PARQUET, _WORKBOOKS = b"\x1f\x8b", b"PAR1\x15", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'((//|#|```).*\n){0,20}\s*(\[\s*)?\{\s*["}]')
_UNCOUNTED_BYTES = 512 << 20
_UNKNOWN = Wanted()


def read_table(
    data: Any,
    wanted: Wanted = _UNKNOWN,
    encoding: str | None = None,
    empty_rows: EmptyRows = "none",
) -> Table:
    """All of a file (a path, bytes or a binary stream), or of what `frame_table` takes."""
    if not is_file(data):
        table = frame_table(data)
        limits.check(len(table.columns), limits.COLUMNS, "columns")
        return table
    with opened(data) as stream:
        start = stream.tell() if stream.seekable() else None
        spelt = Wanted(wanted.names)

        def read(wanted: Wanted, counting: bool = False) -> list[Table]:
            if start is not None:
                stream.seek(start)
            chunks = _chunks(stream, wanted, encoding, only_csv=False)
            return _kept(
                map(without_empty_rows, chunks) if empty_rows == "none" else chunks, counting
            )

        chunks = read(spelt) if start is None else read(wanted, counting=True) or read(wanted)
        if _changes_type(chunks):
            chunks.clear()
            chunks = read(spelt)
    return next(without_foot([Table.join(chunks)], empty_rows))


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
    """Whether a CSV column that began as numbers, whose spelling is lost, went on as text."""
    types = ([column.dtype for column in chunk.columns] for chunk in chunks)
    first = next(types)
    return chunks[0].habits.separator is not None and any(other != first for other in types)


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
    wanted: Wanted,
    empty_rows: EmptyRows,
    encoding: str | None = None,
    is_request: bool = False,
) -> Iterator[Table]:
    """At least one chunk, in order.

    A request must be CSV, since in other formats a few bytes can stand for a great many cells,
    and none of its rows is taken for totals unless it says so.
    """
    chunks = _chunks(stream, wanted, encoding, only_csv=is_request)
    return without_foot(chunks, empty_rows, unlabelled_totals=not is_request)


def _chunks(
    stream: IO[bytes], wanted: Wanted, encoding: str | None, only_csv: bool
) -> Iterator[Table]:
    head = stream.read(text.BLOCK_BYTES)
    if only_csv and head.startswith((_GZIP, _PARQUET, *_WORKBOOKS)):
        raise InvalidInput("The body is not CSV text.", code="unreadable_table")
    try:
        if head.startswith(_GZIP):
            stream = cast(IO[bytes], gzip.GzipFile(fileobj=_Resumed(head, stream)))
            head = stream.read(text.BLOCK_BYTES)
        if head.startswith(_PARQUET):
            on_disk = isinstance(stream, io.BufferedReader) and stream.seekable()
            yield from parquet_chunks(stream if on_disk else _whole(head, stream))
        elif head.startswith(_WORKBOOKS):
            from milliner_models.inputs.files.excel import workbook_table

            yield without_units_row(workbook_table(_whole(head, stream), wanted.names))
        else:
            blocks = text.text_blocks(head, stream, encoding)
            # A last line with no line end comes apart, and the header is found best with every row.
            first = b"".join(blocks) if len(head) < text.BLOCK_BYTES else next(blocks, b"")
            if _JSON.match(first) and not only_csv:
                yield from json_chunks(chain([first], blocks))
            else:
                chunks = delimited_chunks(first, blocks, wanted)
                yield without_units_row(next(chunks))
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
