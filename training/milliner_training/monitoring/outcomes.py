"""`milliner feedback`: true answers that the owner learns later, and so trusts."""

import os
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
from milliner_models.journal.feedback import labelled, read_feedback, request_ids, write_feedback
from milliner_models.journal.journal import Journal, digest
from milliner_models.journal.kept import KeptRequests
from milliner_models.journal.labels import label_reader
from milliner_models.runtimes.imported import Instances
from milliner_models.runtimes.loader import load_runtime
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.sound import Sounds
from milliner_models.runtimes.speech import Recordings
from milliner_models.spec.arrays import Array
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
from milliner_training.monitoring.row_ids import row_ids
from milliner_training.pipeline.records.seen_rows import was_trained_on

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
    """A fault in a table is found before any row is stored.

    A row that was given before keeps the answer that it got then, from a version that had not
    learned from it, unless its label has changed.
    """
    label_reader(manifest.name, manifest.output)
    journal.check_exists()
    reader, rows, same, changed = _Reader(store, journal, manifest, target, encoding), 0, 0, 0
    earlier = reader.earlier
    for examples in reader.read(data):
        lines = examples.lines
        new = [at for at, line in enumerate(lines) if earlier.get(line.id) != line.label]
        if new:
            write_feedback(journal, manifest.name, examples.take(new))
        rows, same = rows + len(lines), same + len(lines) - len(new)
        changed += sum(lines[at].id in earlier for at in new)
    said = {"Given before, and counted once": same, "Given before, with another answer": changed}
    notes = [f"{what}: {counted(count, 'row')}." for what, count in said.items() if count]
    return Outcomes(manifest.name, manifest.version, rows, [*reader.notes, *notes])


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
        lines, output = read_feedback(journal, manifest.name), manifest.output
        # The labels that the owner has given before, by their ids.
        self.earlier = {line.id: line.label for line in lines if line.is_trusted}
        if target and isinstance(output, Multilabel):
            raise InvalidInput(f"{manifest.name} takes a column for each label, and no --target.")
        own = target_names(output) if isinstance(output, Target) else ["label"]
        self._targets = [target] if target else own

    def read(self, data: Any) -> Iterator[Examples]:
        source = self._manifest.input
        is_folder = isinstance(data, str | os.PathLike) and Path(data).is_dir()
        if is_folder and isinstance(source, ImageInput | AudioInput | SpeechInput):
            return self._of_files(data)
        columns = source.columns if isinstance(source, TableInput) else ()
        if isinstance(source, Tensors):
            wanted = Wanted([*self._targets, *InputNames(source).wanted])
        else:
            wanted = wanted_by(columns, [*self._targets, REQUEST_ID])
        table = read_table(data, wanted, self._encoding)
        if not table.height:
            raise InvalidInput("The table has a header but no rows.")
        needed = [c.name for c in columns if not c.optional] or [c.name for c in columns]
        has_inputs = bool(needed) and None not in find_columns(table.names, needed)
        if not has_inputs and find_columns(table.names, [REQUEST_ID]) != [None]:
            return self._of_requests(table)
        if isinstance(source, TableInput | Tensors):
            return self._of_rows(table)
        return self._of_files(data)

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
        ids = row_ids(table, self._targets, rows)
        whole: Batch | Instances
        if isinstance(source, TableInput):
            encoder, counts = Encoder(source), WarningCounts()
            whole, decoder = encoder.encode(table, counts, self._targets), encoder.rows
            given = list(zip(*map(_texts, encoder.select(table, ())[0]), strict=True))
            self.notes += map(str, counts.values())
            self._note_learned(whole.values[rows], ids)
        else:
            spared = [cells.name for cells in pick_columns(table, self._targets, "--target")]
            found_rows = instances(table, cast(Tensors, source), spared)
            whole = Instances(np.asarray(found_rows, object).tolist())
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
            about = ids[start : start + _ROWS_A_FILE]
            yield labelled(found, about, [labels[row] for row in some], is_trusted=True)

    def _note_learned(self, X: Array, ids: list[str]) -> None:
        X = X[[id not in self.earlier for id in ids]]
        if len(X) and (count := int(was_trained_on(self._store, self._manifest, X).sum())):
            self.notes.append(
                f"Version {self._manifest.version} has learned from the like of {count:,} of these "
                "rows, which flatters its live score."
            )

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
                one = request.take([int(number)])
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

        output = cast(Target, manifest.output)
        column = manifest.origin.get("options", {}).get("files")
        if not isinstance(output, Multilabel):
            output = msgspec.structs.replace(output, target=self._targets[0])
        files = files_to_score(data, output, self._encoding, self.notes, None, column)
        return files.paths.tolist(), declared_fields(output)[0].to_plain(files.examples.y)

    def _decoded(self, content: bytes) -> Decoded:
        from milliner_models.inputs.media.batches import media_batch

        if isinstance(source := self._manifest.input, ImageInput):
            return media_batch([content], source)
        return Sounds([content]) if isinstance(source, AudioInput) else Recordings([content])


def _texts(cells: pl.Series) -> list[str]:
    texts, places = distinct(cells)
    return [texts[place] for place in places.tolist()]


def _typed(cells: pl.Series) -> pl.Series:
    """For an imported file, which has no schema to read them by: numbers, if they all are."""
    if cells.dtype != pl.String:
        return cells
    numbers = cells.str.strip_chars().cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == cells.null_count() else cells
