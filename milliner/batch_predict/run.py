"""A file or a folder -> a model's answers, a piece at a time."""

import contextlib
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, NamedTuple, NoReturn, TypeAlias

import polars as pl
from tqdm import tqdm

from milliner.batch_predict.answers import Answers
from milliner.batch_predict.sources import Predictor
from milliner_models.columns.table import Table, Wanted, counted
from milliner_models.errors import InvalidInput
from milliner_models.inputs.encoder import Encoder, wanted_by
from milliner_models.inputs.file_column import read_file_table
from milliner_models.inputs.files.empty_rows import EmptyRows
from milliner_models.inputs.files.nested_columns import flattened
from milliner_models.inputs.files.parts import is_media_folder, is_table_path, table_parts
from milliner_models.inputs.files.reader import opened, read_chunks, read_parts
from milliner_models.inputs.input_names import InputNames
from milliner_models.inputs.media.folders import media_files
from milliner_models.inputs.media.signatures import is_recording
from milliner_models.inputs.names import pick_columns
from milliner_models.inputs.tensors import instances
from milliner_models.inputs.warning_counts import WarningCount, WarningCounts, count_warning
from milliner_models.runtimes.voice import check_takes_recordings
from milliner_models.spec.answer_warnings import with_answer_warnings
from milliner_models.spec.batch import Outputs
from milliner_models.spec.schema import TableInput, Tensors

_PIECE_CELLS = 4_000_000
# An imported model's answers pass through Python objects, which are large.
_IMPORTED_WIDTH = 400
_PIECE_FILES = 256
_PIECE_BYTES = 32 << 20

_FileAnswerer: TypeAlias = Callable[[list[bytes]], Outputs]


class Chunk(NamedTuple):
    """`carried` are the input's columns that go to the output."""

    carried: list[pl.Series]
    answers: Answers


class BatchJob:
    """Iterate for the pieces, of which there is at least one. Then the counts are complete."""

    def __init__(
        self,
        predictor: Predictor,
        data: str,
        keep: Sequence[str],
        encoding: str | None,
        language: str | None = None,
        files: str | None = None,
    ) -> None:
        self.predictor, self._data, self._keep = predictor, data, keep
        self._encoding, self._language, self._column = encoding, language, files
        self.rows = 0
        self.warnings: list[WarningCount] = []
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[Chunk]:
        input = self.predictor.input
        if isinstance(input, TableInput):
            is_spoken = input.text_places and _holds_recordings(self._data)
            return self._by_speech(input) if is_spoken else self._by_schema(input)
        if isinstance(input, Tensors):
            return self._by_tensors(input)
        return self._by_media(_PIECE_BYTES // math.prod(input.shape) + 1)

    def _by_media(self, most: int) -> Iterator[Chunk]:
        counts: WarningCounts = {}

        def answer(contents: list[bytes]) -> Outputs:
            outputs = self.predictor.files(contents)
            self._count_unfamiliar(outputs, self.rows, counts)
            return outputs

        yield from self._files(answer, most)
        self.warnings = list(counts.values())

    def _count_unfamiliar(self, outputs: Outputs, first_row: int, counts: WarningCounts) -> None:
        for warning in with_answer_warnings((), outputs, self.predictor.output):
            count_warning(counts, warning.field, warning.code, first_row + warning.row)

    def _by_speech(self, input: TableInput) -> Iterator[Chunk]:
        check_takes_recordings(self.predictor.name, input)
        counts: WarningCounts = {}

        def hear(contents: list[bytes]) -> Outputs:
            answer = self.predictor.recordings(contents, self._language)
            for warning in answer.warnings:
                count_warning(counts, warning.field, warning.code, self.rows + warning.row)
            return self.predictor.outputs_in(answer)

        yield from self._files(hear, 1)
        self.warnings = list(counts.values())

    def _by_schema(self, input: TableInput) -> Iterator[Chunk]:
        encoder = Encoder(input)
        counts: WarningCounts = {}
        wanted = wanted_by(input.columns, self._keep)
        width = len(input.columns) + getattr(self.predictor.output, "width", 1)
        for table in self._tables(wanted, encoder.empty_rows, width):
            outputs = self.predictor.table(table, encoder, counts, self._keep)
            self._count_unfamiliar(outputs, table.first_row, counts)
            yield Chunk(self._kept(table), outputs)
        self.warnings = list(counts.values())

    def _by_tensors(self, input: Tensors) -> Iterator[Chunk]:
        wanted = Wanted(InputNames(input).wanted, takes_lists=True)
        for table in self._tables(wanted, "inner", _IMPORTED_WIDTH):
            carried = self._kept(table)
            flat = flattened(table, wanted.names, only_named=True)
            rows = instances(flat, input, [column.name for column in carried])
            # Only answers show which columns the output has, so an empty piece is no start.
            if table.height:
                yield Chunk(carried, self.predictor.instances(rows))
        if not self.rows:
            yield Chunk(carried, [])

    def _tables(self, wanted: Wanted, empty_rows: EmptyRows, width: int) -> Iterator[Table]:
        """The file or its parts in pieces, whose size allows for `width` values to each row."""
        with contextlib.ExitStack() as stack:
            if parts := table_parts(self._data):
                file, chunks = None, read_parts(parts, wanted, empty_rows, self._encoding)
            else:
                stream = stack.enter_context(_opened(self._data))
                chunks = read_chunks(stream, wanted, empty_rows, self._encoding)
                file = stream if stream.seekable() else None
            bar = stack.enter_context(_bar(_size(file) if file else None, "B"))
            # A thread that waits on a pipe could not be stopped.
            for chunk in _read_ahead(chunks) if parts or file else chunks:
                yield from chunk.pieces(_PIECE_CELLS // width + 1)
                self.rows += chunk.height
                if file:
                    bar.update(file.tell() - bar.n)
                bar.set_postfix_str(f"{self.rows:,} rows")
        self.notes = chunk.habits.notes
        if empty := chunk.habits.empty_rows:
            self.notes.append(f"Passed over {counted(empty, 'empty row')}, with no prediction.")

    def _kept(self, table: Table) -> list[pl.Series]:
        return pick_columns(flattened(table, self._keep, only_named=True), self._keep, "--keep")

    def _files(self, answer: _FileAnswerer, most: int) -> Iterator[Chunk]:
        names, carried = self._named_files()
        with _bar(len(names), " files") as bar:
            for group in _groups(names, min(most, _PIECE_FILES)):
                cells = [column.slice(self.rows, len(group)) for column in carried]
                yield Chunk(cells, _answered(answer, group))
                self.rows += len(group)
                bar.update(len(group))

    def _named_files(self) -> tuple[list[str], list[pl.Series]]:
        """The files to answer, and the columns that go beside the answers."""
        if self._column or is_table_path(self._data):
            table, column = read_file_table(self._data, self._column, self._encoding, self._keep)
            self.notes += table.habits.notes
            kept = {cells.name: cells for cells in (column.cells, *self._kept(table))}
            return column.paths(table), list(kept.values())
        if self._keep:
            raise InvalidInput("--keep is for tables; each file's name is written anyway.")
        names = [self._data]
        if Path(self._data).is_dir() and not (names := [*map(str, media_files(Path(self._data)))]):
            raise InvalidInput(f"{self._data} holds no pictures or recordings.")
        # A name need not be valid text.
        return names, [pl.Series("file", [os.fsencode(n).decode(errors="replace") for n in names])]


def _holds_recordings(data: str) -> bool:
    if is_media_folder(data):
        return any(map(is_recording, media_files(Path(data))))
    return is_recording(sys.stdin.buffer if data == "-" else data)


def _answered(answer: _FileAnswerer, files: list[tuple[str, bytes]]) -> Outputs:
    try:
        return answer([content for _, content in files])
    except Exception as error:
        if (row := getattr(error, "row", None)) is not None:
            error.args = (f"{files[row][0]}: {str(error).removeprefix(f'Row {row}: ')}",)
        raise


def _groups(names: list[str], most: int) -> Iterator[list[tuple[str, bytes]]]:
    """Each file's name and content, as many at a time as are worth holding."""
    group, size = [], 0
    for count, name in enumerate(names, 1):
        with _opened(name) as stream:
            group.append((name, content := stream.read()))
        size += len(content)
        if len(group) == most or size >= _PIECE_BYTES or count == len(names):
            yield group
            group, size = [], 0


def _opened(name: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    return opened(sys.stdin.buffer if name == "-" else name)


def _read_ahead(chunks: Iterator[Table]) -> Iterator[Table]:
    """The next chunk is parsed while this one is predicted and written."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = reader.submit(next, chunks, None)
            yield chunk


def _size(stream: IO[bytes]) -> int | None:
    with contextlib.suppress(OSError):
        return os.fstat(stream.fileno()).st_size or None
    return None


def _bar(total: int | None, unit: str) -> "tqdm[NoReturn]":
    """Shown on a terminal, once the work has taken a moment."""
    style = None if total else "{desc}: {elapsed}{postfix}"
    return tqdm(
        desc="Predicting",
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        bar_format=style,
        disable=None,
        leave=False,
        delay=0.5,
    )
