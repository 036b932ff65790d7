"""A table in which one column names pictures or recordings -> files and their answers."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from milliner_models.columns.table import Table, check_flat, counted, distinct, is_text, shown
from milliner_models.errors import InvalidInput, listed
from milliner_models.inputs.file_column import FileColumn, read_file_table
from milliner_models.inputs.media.split_names import SplitName, split_of
from milliner_models.inputs.names import find_columns, pick_columns
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Multilabel, Target
from milliner_training.core.options import Options
from milliner_training.data.media.file_choice import repeats_target
from milliner_training.data.media.files import Files, LabelledFiles, not_read, printable
from milliner_training.data.media.splits import (
    GivenSplit,
    Use,
    uses_in_scoring,
    uses_in_training,
    uses_note,
)
from milliner_training.data.media.tags import Tags
from milliner_training.data.tables.event_time import event_time
from milliner_training.data.tables.loading import (
    answers_in,
    kept_rows,
    outcome_of,
    target_names,
    weights_if_any,
    with_live_names,
)
from milliner_training.data.tables.roles import NONE, Roles, roles_of
from milliner_training.data.tables.row_names import RowNames
from milliner_training.data.tables.screening import screen_target
from milliner_training.data.tables.subjects import are_subjects, find_subjects, group_numbers
from milliner_training.data.tables.targets import TargetValues, read_target
from milliner_training.data.tables.weights import RowWeights


def table_to_learn(
    table: Table,
    column: FileColumn,
    source: str,
    options: Options,
    live: Target | None,
    has_other_test: bool,
) -> LabelledFiles:
    notes = [*table.habits.notes, _where(column)]
    table = with_live_names(table, target_names(live) if live else (), notes)
    roles = roles_of(
        table,
        notes,
        targets=options.targets,
        drop=options.drop,
        types=options.types,
        optional=(),
        group=options.group,
        time=options.time,
        may_lack=options.inherited_columns,
        weight=options.weight,
    )
    used = (column.cells, *roles.targets, roles.group, roles.time, roles.weight)
    taken = {cells.name.strip() for cells in used if cells is not None}
    others = [cells for cells in table.columns if cells.name not in taken]
    splits = _Splits([c for c in others if c.name not in roles.dropped], table.height)
    uses = uses_in_training(splits.kinds, has_other_test)
    notes += splits.notes(uses)

    weights = None if roles.weight is None else RowWeights.read(roles.weight, table)
    answers = _answers(roles, table, options, live, weights, notes)
    known, row_weights = kept_rows(answers, weights, notes)
    time = event_time(roles._replace(finds_time=False), [], [], table, known)
    files = _files(table, column, answers)
    examples = replace(files.examples, weights=row_weights, times=time and time.values)
    others = [cells for cells in others if cells.name != splits.name]
    if roles.group is not None:
        check_flat(roles.group, table)
        groups = group_numbers(roles.group)[known]
        are_people = are_subjects(roles.group.name, groups)
        examples = replace(examples, groups=groups, are_groups_subjects=are_people)
    elif roles.finds_group:
        possible = [c.filter(known) for c in others if not repeats_target(c, roles.targets)]
        if found := find_subjects([], possible, (), outcome_of(answers)):
            examples = replace(examples, groups=found.groups)
            others = [cells for cells in others if cells.name not in found.identifiers]
            notes.append(found.note())
    notes += _unused([cells.name for cells in others if cells.name not in roles.dropped])

    files, is_there = files._replace(examples=examples), _are_there(column, answers, files, notes)
    learned, tested = (splits.rows(uses, use)[known] & is_there for use in ("learned", "tested"))
    if not learned.any():
        raise InvalidInput(" ".join(["No row to learn from has a file and an answer.", *notes]))
    return LabelledFiles(
        source,
        screen_target(answers.output, roles.targets[0]),
        files.take(np.flatnonzero(learned)),
        files.take(np.flatnonzero(tested)) if tested.any() else None,
        notes,
        time,
    )


def table_to_score(
    data: Any,
    output: Target,
    encoding: str | None,
    notes: list[str],
    weight: str | None = None,
    named: str | None = None,
) -> Files:
    """By a model's own labels. `named` is the column of files that it was trained with."""
    names = target_names(output)
    spared = [*names, *filter(None, [weight])]
    table, column = read_file_table(data, named, encoding, spared, may_lack=True)
    others = [cells for cells in table.columns if cells.name != column.cells.name]
    targets, weights = _targets(table, others, output), weights_if_any(table, weight)
    answers = read_target(
        list(map(weights.blanked, targets)) if weights else targets, table, output
    )
    notes += table.habits.notes
    known, row_weights = kept_rows(answers, weights, notes)
    splits = _Splits([cells for cells in others if cells.name not in spared], table.height)
    uses = uses_in_scoring(splits.kinds)
    notes += splits.notes(uses)
    files = _files(table, column, answers)
    files = files._replace(examples=replace(files.examples, weights=row_weights))
    tested = splits.rows(uses, "tested")[known] & _are_there(column, answers, files, notes)
    if not tested.any():
        raise InvalidInput(" ".join(["No row to score has a file and an answer.", *notes]))
    return files.take(np.flatnonzero(tested))


class _Splits:
    """A column that says `train` or `test` for every row. With none, all rows are for training."""

    def __init__(self, columns: Sequence[pl.Series], height: int) -> None:
        self.name, self._places = "", np.zeros(height, int)
        self._texts: list[str] = []
        self._splits: list[SplitName] = ["train"]
        for cells in filter(is_text, columns):
            if 2 <= cells.n_unique() <= 6:
                texts, places = distinct(cells)
                splits = [split for split in map(split_of, texts) if split]
                if len(splits) == len(texts) and "train" in splits and len(set(splits)) > 1:
                    self.name, self._texts, self._splits = cells.name, texts, splits
                    self._places = places
                    break

    @property
    def kinds(self) -> Collection[SplitName]:
        return self._splits

    def rows(self, uses: dict[SplitName, Use], use: str) -> Array:
        return np.array([uses[split] == use for split in self._splits])[self._places]

    def notes(self, uses: dict[SplitName, Use]) -> list[str]:
        names = [f"{shown(text)} in {shown(self.name)}" for text in self._texts]
        given = list(map(GivenSplit, names, self._splits, np.bincount(self._places).tolist()))
        return [uses_note(given, uses)] if given else []


def _answers(
    roles: Roles,
    table: Table,
    options: Options,
    live: Target | None,
    weights: RowWeights | None,
    notes: list[str],
) -> TargetValues:
    targets, task = roles.targets, options.task
    labels = live.classes if isinstance(live, Multilabel) else ()
    if len(targets) == 1 and task in (None, "multilabel") and Tags.may_be_in(targets[0]):
        tags = Tags(targets[0], labels)
        if task or labels or (live is None and tags.are_evident):
            targets, task = tags.columns(tags.labels(labels, notes)), "multilabel"
    targets = list(map(weights.blanked, targets)) if weights else targets
    return answers_in(roles._replace(targets=targets), table, task, live, (), notes)


def _targets(table: Table, others: list[pl.Series], output: Target) -> list[pl.Series]:
    """A model that learned from a folder knows no name for its target, nor one of tags for its."""
    names = target_names(output)
    if None in find_columns(table.names, names):
        if isinstance(output, Multilabel):
            lists = (Tags(cells, names) for cells in others if Tags.may_be_in(cells))
            if tags := next((each for each in lists if each.are_among(names)), None):
                return tags.columns(names)
        elif len(fitting := [cells for cells in others if _fits(cells, table, output)]) == 1:
            table.habits.notes.append(f"Took {shown(fitting[0].name)} for the answers.")
            return fitting
    targets = pick_columns(table, names, "The model's target")
    for cells in targets:
        check_flat(cells, table)
    return targets


def _fits(cells: pl.Series, table: Table, output: Target) -> bool:
    try:
        check_flat(cells, table)
        is_nameless = target_names(output) == ["class"]
        return is_nameless and bool(read_target([cells], table, output).known.any())
    except InvalidInput:
        return False


def _files(table: Table, column: FileColumn, answers: TargetValues) -> Files:
    """Those of the rows with an answer."""
    rows, places = np.flatnonzero(answers.known), RowNames.of(table, answers.known)
    paths = [next(iter(column.located.files[row]), "") for row in rows]
    names = [f"{printable(column.names[row])} ({places[n]})".strip() for n, row in enumerate(rows)]
    return Files(answers.examples(np.array(paths, object)), np.array(names, object))


def _are_there(column: FileColumn, answers: TargetValues, files: Files, notes: list[str]) -> Array:
    problems = [column.problem(row) for row in np.flatnonzero(answers.known).tolist()]
    lacking = defaultdict(list)
    for name, problem in zip(files.names, problems, strict=True):
        if problem:
            lacking[problem].append(name)
    for problem, names in lacking.items():
        notes += not_read(names, f"It {problem}.")
    return np.array([problem is None for problem in problems])


def _where(column: FileColumn) -> str:
    example = next(files[0] for files in column.located.files if files)
    return (
        f"Learning from the {counted(column.found, 'file')} that {shown(column.cells.name)} names, "
        f"such as {printable(os.path.normpath(example))} (--files {NONE} learns from the columns)."
    )


def _unused(names: list[str]) -> list[str]:
    if not names:
        return []
    return [
        f"Left out {listed([shown(name) for name in names], 60)}: the model takes only the file. "
        "If a column says which files belong together, name it with --group."
    ]
