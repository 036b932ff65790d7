"""A table and the user's wishes -> a `Dataset`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from milliner_models.columns.table import Table, check_flat, distinct, is_nested, shown
from milliner_models.errors import InvalidInput, listed
from milliner_models.inputs.encoder import Encoder, WarningCounts, wanted_by
from milliner_models.inputs.files.reader import read_table
from milliner_models.inputs.names import find_columns, pick_columns
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import ColumnTypeName, Multilabel, TableInput, Target, Task
from milliner_training.core.examples import Dataset, Examples
from milliner_training.data.tables.columns import as_matrix, describe_columns, type_columns
from milliner_training.data.tables.dependence import with_copies, with_subjects
from milliner_training.data.tables.event_time import find_time, given_time
from milliner_training.data.tables.subjects import find_subjects, group_numbers
from milliner_training.data.tables.targets import (
    TargetValues,
    learn_target,
    read_target,
)

# What `--group` and `--time` are given to turn them off.
NONE = "none"


def load_table(
    data: Any,
    *,
    targets: Sequence[str],
    task: Task | None = None,
    drop: Sequence[str] = (),
    types: Mapping[str, ColumnTypeName] = {},
    optional: Sequence[str] = (),
    group: str | None = None,
    time: str | None = None,
    may_lack: Sequence[str] = (),
    left_out_before: Collection[str] = (),
    inherit: tuple[TableInput, Target] | None = None,
    encoding: str | None = None,
    timezone: str | None = None,
) -> Dataset:
    """`data` is a file or a frame. Rows keep their order; those with no target are left out.

    `group` and `time` are found if they are not given, and are `none` to do without. The `group`
    column is no feature, unless `types` names it. The `time` column is one. The options may
    name the columns of `may_lack` though the table has none such.
    """
    if not targets:
        raise InvalidInput("Name the column to predict with --target.")
    live_input, live_output = inherit or (TableInput(()), None)
    live = {column.name: column for column in live_input.columns}
    table = read_table(
        data, wanted_by(live_input.columns, [*targets, *types, *filter(None, [group])]), encoding
    )
    notes = list(table.habits.notes)
    table = _named(table, [*live, *(_target_names(live_output) if live_output else ())], notes)
    if gone := _lacking(table, may_lack, notes):
        drop = [name for name in drop if name not in gone]
        types = {name: type for name, type in types.items() if name not in gone}
        group, time = (None if name in gone else name for name in (group, time))
    finds_group, finds_time = group is None, time is None
    group, time = (None if name == NONE else name for name in (group, time))
    target_cells = pick_columns(table, targets, "--target")
    left_out = {cells.name for cells in pick_columns(table, drop, "--drop")}
    named = [cells.name for cells in pick_columns(table, list(types), "--type")]
    forced = dict(zip(named, types.values(), strict=True))
    optionals = {cells.name for cells in pick_columns(table, optional, "--optional")}
    optionals |= {name for name, column in live.items() if column.optional}
    group_cells = pick_columns(table, [group], "--group")[0] if group else None
    time_cells = pick_columns(table, [time], "--time")[0] if time else None
    if len({cells.name for cells in target_cells}) < len(targets):
        raise InvalidInput("--target names one column twice.")
    if table.height == 0:
        raise InvalidInput("The table has a header but no rows.")
    identifiers = {group_cells.name} - forced.keys() if group_cells is not None else set()
    notes += (f"Left out {shown(name)}: it names the groups." for name in identifiers)
    left_out |= identifiers - live.keys()
    target_names = {cells.name for cells in target_cells}
    left_out -= target_names
    candidates = [cells for cells in table.columns if cells.name not in left_out | target_names]
    typed_columns = type_columns(candidates, table, forced, live, notes, timezone)
    gap_words = set().union(*(typed.gap_words() for typed in typed_columns))

    for cells in target_cells:
        check_flat(cells, table)
    is_typed = len(targets) == 1 and target_cells[0].name in forced
    if task is None and is_typed:
        task = "classification" if forced[target_cells[0].name] == "category" else "regression"
    answers = learn_target(target_cells, table, task, live_output, gap_words, notes, is_typed)
    known = answers.known_rows(notes)
    unlearned = [cells for cells in table.columns if cells.name in left_out]
    when = find_time(typed_columns, unlearned, table) if finds_time else None
    if time_cells is not None:
        when = given_time(time_cells, typed_columns, table, known)
    if not known.all():
        typed_columns = [typed.filter(known) for typed in typed_columns]
        unlearned = [cells.filter(known) for cells in unlearned]
    outcome, wanted = _outcome(answers), {*forced, *live}
    subjects = find_subjects(typed_columns, unlearned, forced, outcome) if finds_group else None
    if subjects:
        identifiers = set(subjects.identifiers)
        typed_columns = [t for t in typed_columns if t.cells.name not in identifiers - wanted]

    features = describe_columns(typed_columns, wanted, live, gap_words, outcome, notes)
    if late := [c.name for c, _ in features if c.name in left_out_before and c.name not in wanted]:
        features = [feature for feature in features if feature[0].name not in late]
        notes.append(
            f"Left out {listed([shown(name) for name in late], 6)}, as live did, since its callers "
            "do not send them (--type keeps one)."
        )
    columns = tuple(
        structs.replace(column, optional=column.optional or column.name in optionals)
        for column, _ in features
    )
    input = TableInput(columns)
    examples = answers.examples(as_matrix(features), input.levels)
    if group_cells is not None:
        check_flat(group_cells, table)
        examples = replace(examples, groups=group_numbers(group_cells)[known])
    when = when and when._replace(values=when.values[known])
    if when and when.is_given:
        examples = replace(examples, times=when.values)
    names = [column.name for column in columns]
    dataset = Dataset(
        input,
        answers.output,
        examples,
        notes,
        time=when,
        # An identifier is a column only where live takes it.
        hidden=tuple(place for place, name in enumerate(names) if name in identifiers),
        left_out=tuple(cells.name for cells in candidates if cells.name not in names),
    )
    if subjects:
        dataset = with_subjects(dataset, subjects)
    return with_copies(dataset) if finds_group else dataset


def load_labelled(
    data: Any,
    input: TableInput,
    output: Target,
    encoding: str | None = None,
    notes: list[str] | None = None,
) -> Examples:
    """The rows that have a target, read by a model's schema. What is odd goes in `notes`."""
    targets = _target_names(output)
    table = read_table(data, wanted_by(input.columns, targets), encoding)
    target_cells = pick_columns(table, targets, "The model's target")
    for cells in target_cells:
        check_flat(cells, table)
    answers = read_target(target_cells, table, output)
    counts: WarningCounts = {}
    known = answers.known_rows(table.habits.notes)
    values = Encoder(input).encode(table, counts, spared=targets).values[known]
    if notes is not None:
        notes += [*table.habits.notes, *map(str, counts.values())]
    return answers.examples(values, input.levels)


def _target_names(output: Target) -> list[str]:
    return list(output.classes) if isinstance(output, Multilabel) else [output.target]


def _named(table: Table, inherited: Sequence[str], notes: list[str]) -> Table:
    """Without the nameless columns, and with the live model's spelling of the others."""
    columns = []
    for place, cells in enumerate(table.columns, 1):
        if cells.name.strip():
            columns.append(cells.alias(cells.name.strip()))
        elif is_nested(cells) or any(text.strip() for text in distinct(cells)[0]):
            notes.append(f"Left out column {place}: it has no name.")
    names = [cells.name for cells in columns]
    for name, found in zip(inherited, find_columns(names, inherited), strict=True):
        if found is not None:
            columns[found] = columns[found].alias(name)
    return replace(table, columns=columns)


def _lacking(table: Table, names: Sequence[str], notes: list[str]) -> list[str]:
    places = zip(names, find_columns(table.names, names), strict=True)
    gone = [name for name, place in places if place is None and name != NONE]
    notes += (f"{shown(name)}, which live's options name, is not in this table." for name in gone)
    return gone


def _outcome(answers: TargetValues) -> Array:
    """One number for each row's target, in standard deviations."""
    y = answers.y[answers.known]
    values = y.sum(axis=1) if y.ndim > 1 else y
    return np.asarray((values - values.mean()) / (values.std() or 1.0))
