"""A file or a folder -> a model's answers, a piece at a time."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path
from typing import IO, NamedTuple, NoReturn

import numpy as np
import polars as pl
from tqdm import tqdm

from milliner.predictors import Predictor
from milliner_models.batch import Outputs
from milliner_models.errors import InvalidInput
from milliner_models.media.folders import media_files
from milliner_models.schema import Classification, Features, Multilabel, Output, TableInput
from milliner_models.tables import Encoder, Table, read_chunks
from milliner_models.tables.encoding import Tallies, Tally
from milliner_models.tables.names import find_columns, pick_columns
from milliner_models.tables.reader import opened
from milliner_models.tables.table import counted

_PIECE_CELLS = 4_000_000
_PIECE_FILES = 16


class Piece(NamedTuple):
    """`carried` are the input's columns that go to the output."""

    carried: list[pl.Series]
    outputs: Outputs


class Predicting:
    """Iterate for the pieces, of which there is at least one. Then the counts are complete."""

    def __init__(
        self, predictor: Predictor, data: str, keep: Sequence[str], encoding: str | None
    ) -> None:
        self.predictor, self._data, self._keep, self._encoding = predictor, data, keep, encoding
        self.rows = 0
        self.warnings: list[Tally] = []
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[Piece]:
        input = self.predictor.input
        for piece in self._table(input) if isinstance(input, TableInput) else self._files():
            self.rows += len(piece.outputs.prediction)
            yield piece

    def _table(self, input: TableInput) -> Iterator[Piece]:
        encoder = Encoder(input)
        tallies: Tallies = {}
        # A carried column keeps its spelling, even if the model takes it as a number.
        carried = find_columns(self._keep, encoder.names)
        numeric = encoder.numeric - set(compress(encoder.names, (p is not None for p in carried)))
        most_rows = _PIECE_CELLS // (len(input.columns) + self.predictor.output.width) + 1
        with _opened(self._data) as stream, _bar(_size(stream), "B") as bar:
            chunks = read_chunks(stream, encoder.names, numeric, encoder.empty_rows, self._encoding)
            # A thread that waits on a pipe could not be stopped.
            for chunk in _read_ahead(chunks) if stream.seekable() else chunks:
                for table in chunk.pieces(most_rows):
                    outputs = self.predictor.rows(encoder.encode(table, tallies).values)
                    yield Piece(pick_columns(table, self._keep, "--keep"), outputs)
                if stream.seekable():
                    bar.update(stream.tell() - bar.n)
                bar.set_postfix_str(f"{self.rows:,} rows")
        self.warnings, self.notes = list(tallies.values()), chunk.habits.notes
        if empty := chunk.habits.empty_rows:
            self.notes.append(f"Passed over {counted(empty, 'empty row')}, with no prediction.")

    def _files(self) -> Iterator[Piece]:
        if self._keep:
            raise InvalidInput("--keep is for tables; each file's name is written anyway.")
        names = self._file_names()
        with _bar(len(names), " files") as bar:
            for start in range(0, len(names), _PIECE_FILES):
                some = names[start : start + _PIECE_FILES]
                # A name need not be valid text.
                shown = pl.Series("file", [os.fsencode(n).decode(errors="replace") for n in some])
                yield Piece([shown], self._answer_files(some))
                bar.update(len(some))

    def _file_names(self) -> list[str]:
        if not Path(self._data).is_dir():
            return [self._data]
        names = [str(path) for path in media_files(Path(self._data))]
        if not names:
            raise InvalidInput(f"{self._data} holds no pictures or recordings.")
        return names

    def _answer_files(self, names: list[str]) -> Outputs:
        contents = []
        for name in names:
            with _opened(name) as stream:
                contents.append(stream.read())
        try:
            return self.predictor.files(contents)
        except Exception as error:
            if (row := getattr(error, "row", None)) is not None:
                error.args = (f"{names[row]}: {str(error).removeprefix(f'Row {row}: ')}",)
            raise


def answer_columns(outputs: Outputs, output: Output) -> list[pl.Series]:
    """`prediction`, and `probability_<class>` for each class."""
    if isinstance(output, Features):
        vectors = outputs.prediction.reshape(-1, output.width)
        return [pl.Series(f"feature_{n}", values) for n, values in enumerate(vectors.T)]
    if outputs.probabilities is None:
        return [pl.Series("prediction", outputs.prediction)]
    assert isinstance(output, Classification | Multilabel)
    labels = [label if isinstance(label, str) else json.dumps(label) for label in output.classes]
    if isinstance(output, Classification):
        prediction = pl.Series("prediction", labels).gather(outputs.prediction)
    else:
        sets, places = np.unique(outputs.prediction, axis=0, return_inverse=True)
        lists = [json.dumps(list(compress(labels, row)), ensure_ascii=False) for row in sets]
        prediction = pl.Series("prediction", lists, pl.String).gather(places.ravel())
    by_class = zip(labels, outputs.probabilities.T, strict=True)
    return [prediction, *(pl.Series(f"probability_{label}", p) for label, p in by_class)]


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
