"""What the readers of outcomes share."""

from typing import Any

import numpy as np
import polars as pl

from milliner_models.columns.table import Table, check_flat, distinct
from milliner_models.errors import InvalidInput
from milliner_models.inputs.names import pick_columns
from milliner_models.journal.feedback import read_feedback
from milliner_models.journal.journal import Journal
from milliner_models.spec.result import declared_fields
from milliner_models.spec.schema import (
    Multilabel,
    SpeechInput,
    Target,
)
from milliner_models.store import Manifest, Store
from milliner_training.data.tables.loading import target_names
from milliner_training.data.tables.targets import read_target


class Intake:
    """One call's version and options, and the notes that reading adds."""

    def __init__(
        self,
        store: Store,
        journal: Journal,
        manifest: Manifest,
        target: str | None,
        encoding: str | None,
    ) -> None:
        self.store, self.journal, self.manifest = store, journal, manifest
        self.encoding, self.notes = encoding, list[str]()
        lines, output = read_feedback(journal, manifest.name), manifest.output
        # The labels that the owner has given before, by their ids.
        self.earlier = {line.id: line.label for line in lines if line.is_trusted}
        if target and isinstance(output, Multilabel):
            raise InvalidInput(f"{manifest.name} takes a column for each label, and no --target.")
        own = target_names(output) if isinstance(output, Target) else ["label"]
        self.targets = [target] if target else own

    def labels(self, table: Table) -> dict[int, Any]:
        """By row, for those that have one."""
        output = self.manifest.output
        targets = pick_columns(table, self.targets, "The answers' column (--target)")
        for cells in targets:
            check_flat(cells, table)
        self.notes += table.habits.notes
        if isinstance(output, Target):
            answers = read_target(targets, table, output)
            rows = np.flatnonzero(answers.known_rows(self.notes))
            labels = declared_fields(output)[0].to_plain(answers.y[rows])
            return dict(zip(rows.tolist(), labels, strict=True))
        cells = targets[0] if isinstance(self.manifest.input, SpeechInput) else _typed(targets[0])
        return {row: label for row, label in enumerate(cells.to_list()) if label is not None}


def texts_in(cells: pl.Series) -> list[str]:
    texts, places = distinct(cells)
    return [texts[place] for place in places.tolist()]


def _typed(cells: pl.Series) -> pl.Series:
    """For an imported file, which has no schema to read them by: numbers, if they all are."""
    if cells.dtype != pl.String:
        return cells
    numbers = cells.str.strip_chars().cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == cells.null_count() else cells
