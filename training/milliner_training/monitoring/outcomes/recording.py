"""Picks the reader that suits the data, and stores the outcomes that are new."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from milliner_models.columns.table import Wanted, counted
from milliner_models.errors import InvalidInput
from milliner_models.inputs.encoder import wanted_by
from milliner_models.inputs.files.reader import read_table
from milliner_models.inputs.input_names import InputNames
from milliner_models.inputs.names import find_columns
from milliner_models.journal.examples import Examples
from milliner_models.journal.feedback import write_feedback
from milliner_models.journal.journal import Journal
from milliner_models.journal.labels import label_reader
from milliner_models.spec.schema import (
    AudioInput,
    ImageInput,
    SpeechInput,
    TableInput,
    Tensors,
)
from milliner_models.store import Manifest, Store
from milliner_training.monitoring.outcomes.files import from_files
from milliner_training.monitoring.outcomes.intake import Intake
from milliner_training.monitoring.outcomes.requests import REQUEST_ID, from_requests
from milliner_training.monitoring.outcomes.rows import from_rows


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
    intake, rows, same, changed = Intake(store, journal, manifest, target, encoding), 0, 0, 0
    earlier = intake.earlier
    for examples in _read(intake, data):
        lines = examples.lines
        new = [at for at, line in enumerate(lines) if earlier.get(line.id) != line.label]
        if new:
            write_feedback(journal, manifest.name, examples.take(new))
        rows, same = rows + len(lines), same + len(lines) - len(new)
        changed += sum(lines[at].id in earlier for at in new)
    said = {"Given before, and counted once": same, "Given before, with another answer": changed}
    notes = [f"{what}: {counted(count, 'row')}." for what, count in said.items() if count]
    return Outcomes(manifest.name, manifest.version, rows, [*intake.notes, *notes])


def _read(intake: Intake, data: Any) -> Iterator[Examples]:
    source = intake.manifest.input
    is_folder = isinstance(data, str | os.PathLike) and Path(data).is_dir()
    if is_folder and isinstance(source, ImageInput | AudioInput | SpeechInput):
        return from_files(intake, data)
    columns = source.columns if isinstance(source, TableInput) else ()
    if isinstance(source, Tensors):
        wanted = Wanted([*intake.targets, *InputNames(source).wanted])
    else:
        wanted = wanted_by(columns, [*intake.targets, REQUEST_ID])
    table = read_table(data, wanted, intake.encoding)
    if not table.height:
        raise InvalidInput("The table has a header but no rows.")
    needed = [c.name for c in columns if not c.optional] or [c.name for c in columns]
    has_inputs = bool(needed) and None not in find_columns(table.names, needed)
    if not has_inputs and find_columns(table.names, [REQUEST_ID]) != [None]:
        return from_requests(intake, table)
    if isinstance(source, TableInput | Tensors):
        return from_rows(intake, table)
    return from_files(intake, data)
