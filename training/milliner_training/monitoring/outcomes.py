"""`milliner feedback`: true answers that the owner learns later, and so trusts."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np
import polars as pl

from milliner_models.columns.table import Table, Wanted, check_flat, counted, distinct
from milliner_models.errors import InvalidInput, NotFound
from milliner_models.inputs.encoder import Encoder, WarningCounts, wanted_by
from milliner_models.inputs.files.reader import read_table
from milliner_models.inputs.input_names import InputNames
from milliner_models.inputs.names import find_columns, pick_columns
from milliner_models.inputs.tensors import instances
from milliner_models.journal.examples import Examples, examples_of
from milliner_models.journal.feedback import labelled, request_ids, write_feedback
from milliner_models.journal.journal import Journal, digest
from milliner_models.journal.kept import KeptRequests
from milliner_models.journal.labels import label_reader
from milliner_models.runtimes.imported import Instances
from milliner_models.runtimes.loader import load_runtime
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.sound import Sounds
from milliner_models.runtimes.speech import Recordings
from milliner_models.spec.batch import Batch
from milliner_models.spec.result import declared_fields
from milliner_models.spec.schema import (
    AudioInput,
    ImageInput,
    Multilabel,
    SpeechInput,
    TableInput,
    Target,
    Tensors,
)
from milliner_models.store import Manifest, Store
from milliner_models.system.cores import usable_cores
from milliner_training.data.tables.loading import target_names
from milliner_training.data.tables.targets import read_target

REQUEST_ID, ROW = "request_id", "row"
_ROWS_A_FILE = 5000


class Outcomes(msgspec.Struct, frozen=True):
    name: str
    version: int
    rows: int
    notes: list[str]

    def __str__(self) -> str:
        taken = f"Took {counted(self.rows, 'outcome')}. For the score: milliner monitor {self.name}"
        return "\n".join([*self.notes, taken])


def record_outcomes(
    store: Store,
    journal: Journal,
    manifest: Manifest,
    data: Any,
    target: str | None = None,
    encoding: str | None = None,
) -> Outcomes:
    """Rows that were given before count once. A fault in a table is found before any is stored."""
    label_reader(manifest.name, manifest.output)
    journal.check_exists()
    reader, rows = _Reader(store, journal, manifest, target, encoding), 0
    for examples in reader.read(data):
        write_feedback(journal, manifest.name, examples)
        rows += len(examples.lines)
    return Outcomes(manifest.name, manifest.version, rows, reader.notes)


class _Reader:
    def __init__(
        self,
        store: Store,
        journal: Journal,
        manifest: Manifest,
        target: str | None,
        encoding: str | None,
    ) -> None:
        self._store, self._journal, self._manifest = store, journal, manifest
        self._encoding, self.notes = encoding, list[str]()
        output = manifest.output
        if target and isinstance(output, Multilabel):
            raise InvalidInput(f"{manifest.name} takes a column for each label, and no --target.")
        own = target_names(output) if isinstance(output, Target) else ["label"]
        self._targets = [target] if target else own
        self._seen: Counter[str] = Counter()

    def read(self, data: Any) -> Iterator[Examples]:
        source = self._manifest.input
        is_folder = isinstance(data, str | os.PathLike) and Path(data).is_dir()
        if is_folder and isinstance(source, ImageInput | AudioInput | SpeechInput):
            return self._of_files(data)
        columns = source.columns if isinstance(source, TableInput) else ()
        wanted = wanted_by(columns, [*self._targets, REQUEST_ID])
        wanted = (
            Wanted([*self._targets, *InputNames(source).wanted])
            if isinstance(source, Tensors)
            else wanted
        )
        table = read_table(data, wanted, self._encoding)
        if not table.height:
            raise InvalidInput("The table has a header but no rows.")
        needed = [column.name for column in columns if not column.optional] or [
            c.name for c in columns
        ]
        has_inputs = bool(needed) and None not in find_columns(table.names, needed)
        if not has_inputs and find_columns(table.names, [REQUEST_ID]) != [None]:
            return self._of_requests(table)
        return (
            self._of_rows(table)
            if isinstance(source, TableInput | Tensors)
            else self._of_files(data)
        )

    def _labels(self, table: Table) -> dict[int, Any]:
        """By row, for those that have one."""
        output = self._manifest.output
        targets = pick_columns(table, self._targets, "The answers' column (--target)")
        for cells in targets:
            check_flat(cells, table)
        self.notes += table.habits.notes
        if isinstance(output, Target):
            answers = read_target(targets, table, output)
            rows = np.flatnonzero(answers.known_rows(self.notes))
            labels = declared_fields(output)[0].to_plain(answers.y[rows])
            return dict(zip(rows.tolist(), labels, strict=True))
        cells = targets[0] if isinstance(self._manifest.input, SpeechInput) else _typed(targets[0])
        return {row: label for row, label in enumerate(cells.to_list()) if label is not None}

    def _of_rows(self, table: Table) -> Iterator[Examples]:
        source, labels = self._manifest.input, self._labels(table)
        rows, decoder, given = list(labels), None, None
        whole: Batch | Instances
        if isinstance(source, TableInput):
            encoder, counts = Encoder(source), WarningCounts()
            whole, decoder = encoder.encode(table, counts, self._targets), encoder.rows
            given = list(zip(*map(_texts, encoder.select(table, ())[0]), strict=True))
            self.notes += map(str, counts.values())
            names = [*encoder.names, *self._targets]
        else:
            spared = [cells.name for cells in pick_columns(table, self._targets, "--target")]
            found_rows = instances(table, cast(Tensors, source), spared)
            whole, names = Instances(np.asarray(found_rows, object).tolist()), spared
        # Such as an order's number, by which two rows that are otherwise alike differ.
        used = set(find_columns(table.names, names))
        others = [
            _texts(c)
            for at, c in enumerate(table.columns)
            if at not in used and not c.dtype.is_nested()
        ]
        runtime = load_runtime(self._store, self._manifest, usable_cores())
        for start in range(0, len(rows), _ROWS_A_FILE):
            some = rows[start : start + _ROWS_A_FILE]
            part: Decoded = (
                Instances([whole.rows[row] for row in some])
                if isinstance(whole, Instances)
                else Batch(whole.values[some], [])
            )
            cells = given and [given[row] for row in some]
            found = examples_of(self._manifest, part, runtime.infer(part), decoder, cells)
            about = [
                msgspec.json.encode([line.instance, labels[row], sorted(c[row] for c in others)])
                for line, row in zip(found.lines, some, strict=True)
            ]
            yield self._labelled(found, about, [labels[row] for row in some])

    def _of_requests(self, table: Table) -> Iterator[Examples]:
        labels, kept = self._labels(table), KeptRequests(self._journal, self._manifest.name)
        ids = [text.strip() for text in _texts(pick_columns(table, [REQUEST_ID], "")[0])]
        (place,) = find_columns(table.names, [ROW])
        numbers = None if place is None else _texts(table.columns[place])

        def find(request_id: str) -> Examples | None:
            try:
                return kept.find(request_id)
            except NotFound:
                return None

        wanted = list(dict.fromkeys(ids[row] for row in labels))
        requests = dict(zip(wanted, self._journal.map(find, wanted), strict=True))
        by_device: dict[str | None, dict[str, Examples]] = {}
        for row, label in labels.items():
            if request := requests[ids[row]]:
                count = len(request.lines)
                number = numbers[row].strip() if numbers else "0" if count == 1 else ""
                if not (number.isdecimal() and int(number) < count):
                    problem = f"had {counted(count, 'row')}. Say which in a column {ROW!r}, from 0."
                    raise table.bad_value(pl.Series(REQUEST_ID, ids), row, problem)
                one = Examples(*(part[int(number) : int(number) + 1] for part in request))  # type: ignore[arg-type]
                one = labelled(one, request_ids(one), [label], is_trusted=True)
                by_device.setdefault(one.lines[0].device, {})[str(one.lines[0].id)] = one
        if not by_device:
            raise NotFound(
                f"None of these requests is kept in the journal at {self._journal.location}. A "
                "server keeps them only with --keep-requests, and for --keep-days. Give the "
                "model's columns in the table.",
                code="request_not_kept",
            )
        if lost := sum(requests[ids[row]] is None for row in labels):
            self.notes.append(f"Left out {counted(lost, 'row')} whose request is not kept.")
        for each in (list(found.values()) for found in by_device.values()):
            yield Examples([e.lines[0] for e in each], [c for e in each for c in e.contents])

    def _of_files(self, data: Any) -> Iterator[Examples]:
        from milliner_training.data.media.files import content_of, not_read

        manifest, (paths, labels) = self._manifest, self._files(data)
        runtime, taken = load_runtime(self._store, manifest, usable_cores()), 0
        for path, label in zip(paths, labels, strict=True):
            try:
                part = self._decoded(content := content_of(str(path)))
                found = examples_of(manifest, part, runtime.infer(part))
            except InvalidInput as error:
                self.notes += not_read([str(path)], str(error).removeprefix("Row 0: "))
                continue
            taken += 1
            yield labelled(found, [digest(content)], [label], is_trusted=True)
        if not taken:
            raise InvalidInput(" ".join(["None of the files can be read.", *self.notes[:3]]))

    def _files(self, data: Any) -> tuple[Sequence[Any], Sequence[Any]]:
        manifest = self._manifest
        if isinstance(manifest.input, SpeechInput):
            from milliner_models.runtimes.speech.evaluation import read_transcripts

            paths, texts = zip(*read_transcripts(Path(data), self._encoding), strict=True)
            return paths, texts
        from milliner_training.data.media.sources import files_to_score

        output, column = (
            cast(Target, manifest.output),
            manifest.origin.get("options", {}).get("files"),
        )
        if not isinstance(output, Multilabel):
            output = msgspec.structs.replace(output, target=self._targets[0])
        files = files_to_score(data, output, self._encoding, self.notes, None, column)
        return files.paths.tolist(), declared_fields(output)[0].to_plain(files.examples.y)

    def _decoded(self, content: bytes) -> Decoded:
        from milliner_models.inputs.media.batches import media_batch

        if isinstance(source := self._manifest.input, ImageInput):
            return media_batch([content], source)
        return Sounds([content]) if isinstance(source, AudioInput) else Recordings([content])

    def _labelled(self, found: Examples, about: list[bytes], labels: list[Any]) -> Examples:
        """Rows that are alike in all are numbered, so that each counts."""
        ids = []
        for same in map(digest, about):
            self._seen[same] += 1
            ids.append(f"{same}-{self._seen[same]}")
        return labelled(found, ids, labels, is_trusted=True)


def _texts(cells: pl.Series) -> list[str]:
    texts, places = distinct(cells)
    return [texts[place] for place in places.tolist()]


def _typed(cells: pl.Series) -> pl.Series:
    """For an imported file, which has no schema to read them by: numbers, if they all are."""
    if cells.dtype != pl.String:
        return cells
    numbers = cells.str.strip_chars().cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == cells.null_count() else cells
