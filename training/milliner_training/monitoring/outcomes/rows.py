"""Outcomes from a table that has the model's inputs, which the version answers now."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from milliner_models.columns.table import Table
from milliner_models.inputs.encoder import Encoder
from milliner_models.inputs.names import pick_columns
from milliner_models.inputs.tensors import instances
from milliner_models.inputs.warning_counts import WarningCounts
from milliner_models.journal.examples import Examples, examples_of
from milliner_models.journal.feedback import labelled
from milliner_models.runtimes.imported import Instances
from milliner_models.runtimes.loader import load_runtime
from milliner_models.runtimes.runtime import Decoded
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch
from milliner_models.spec.schema import (
    TableInput,
    Tensors,
)
from milliner_models.system.cores import usable_cores
from milliner_training.monitoring.outcomes.intake import Intake, texts_in
from milliner_training.monitoring.outcomes.row_ids import row_ids
from milliner_training.pipeline.records.seen_rows import was_trained_on

_ROWS_A_FILE = 5000


def from_rows(intake: Intake, table: Table) -> Iterator[Examples]:
    source, labels = intake.manifest.input, intake.labels(table)
    rows, decoder, given = list(labels), None, None
    ids = row_ids(table, intake.targets, rows)
    whole: Batch | Instances
    if isinstance(source, TableInput):
        encoder, counts = Encoder(source), WarningCounts()
        whole, decoder = encoder.encode(table, counts, intake.targets), encoder.rows
        given = list(zip(*map(texts_in, encoder.select(table, ())[0]), strict=True))
        intake.notes += map(str, counts.values())
        _note_learned(intake, whole.values[rows], ids)
    else:
        spared = [cells.name for cells in pick_columns(table, intake.targets, "--target")]
        found_rows = instances(table, cast(Tensors, source), spared)
        whole = Instances(np.asarray(found_rows, object).tolist())
    runtime = load_runtime(intake.store, intake.manifest, usable_cores())
    for start in range(0, len(rows), _ROWS_A_FILE):
        some = rows[start : start + _ROWS_A_FILE]
        part: Decoded = (
            Instances([whole.rows[row] for row in some])
            if isinstance(whole, Instances)
            else Batch(whole.values[some], [])
        )
        cells = given and [given[row] for row in some]
        found = examples_of(intake.manifest, part, runtime.infer(part), decoder, cells)
        about = ids[start : start + _ROWS_A_FILE]
        yield labelled(found, about, [labels[row] for row in some], is_trusted=True)


def _note_learned(intake: Intake, X: Array, ids: list[str]) -> None:
    X = X[[id not in intake.earlier for id in ids]]
    if len(X) and (count := int(was_trained_on(intake.store, intake.manifest, X).sum())):
        intake.notes.append(
            f"Version {intake.manifest.version} has learned from the like of {count:,} of these "
            "rows, which flatters its live score."
        )
