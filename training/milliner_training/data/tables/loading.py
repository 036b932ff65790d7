"""A table and the user's wishes -> a `Dataset`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from milliner_models.columns.rarity import Census
from milliner_models.columns.table import Table, check_flat, distinct, is_nested, shown
from milliner_models.errors import InvalidInput, listed
from milliner_models.inputs.encoder import Encoder, wanted_by
from milliner_models.inputs.files.reader import read_table
from milliner_models.inputs.names import find_columns, pick_columns
from milliner_models.inputs.warning_counts import WarningCounts
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column, ColumnTypeName, Multilabel, TableInput, Target, Task
from milliner_training.core.examples import Dataset, Examples
from milliner_training.data.tables.columns import as_matrix, describe_columns, type_columns
from milliner_training.data.tables.copies import with_copies
from milliner_training.data.tables.event_time import event_time
from milliner_training.data.tables.roles import Roles, roles_of
from milliner_training.data.tables.row_names import RowNames
from milliner_training.data.tables.screening import screen_columns, screen_target
from milliner_training.data.tables.subjects import are_subjects, find_subjects, group_numbers
from milliner_training.data.tables.targets import (
    TargetValues,
    learn_target,
    read_target,
)
from milliner_training.data.tables.weights import RowWeights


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
    weight: str | None = None,
    monotone: Collection[str] = (),
    may_lack: Sequence[str] = (),
    left_out_before: Collection[str] | None = (),
    inherit: tuple[TableInput, Target] | None = None,
    encoding: str | None = None,
    timezone: str | None = None,
) -> Dataset:
    """`data` is a file or a frame. Rows keep their order; those with no target are left out.

    `group` and `time` are found if they are not given, and are `none` to do without. The `group`
    column is no feature, unless `types` names it. The `time` column is one. `inherit` is live's
    schema, and `left_out_before` the columns that live found of no use, if it says. The
    `weight` column is never a feature, and the `monotone` ones are, however useless they look.
    """
    if not targets:
        raise InvalidInput("Name the column to predict with --target.")
    live_input, live_output = inherit or (TableInput(()), None)
    live = {column.name: column for column in live_input.columns}
    named = [*targets, *types, *drop, *filter(None, [group, weight])]
    table = read_table(data, wanted_by(live_input.columns, named), encoding)
    notes = list(table.habits.notes)
    table = with_live_names(
        table, [*live, *(target_names(live_output) if live_output else ())], notes
    )
    roles = roles_of(
        table,
        notes,
        targets=targets,
        drop=drop,
        types=types,
        optional=optional,
        group=group,
        time=time,
        may_lack=may_lack,
        weight=weight,
    )
    if table.height == 0:
        raise InvalidInput("The table has a header but no rows.")
    weights = None if roles.weight is None else RowWeights.read(roles.weight, table)
    if weights:
        roles = roles._replace(targets=list(map(weights.blanked, roles.targets)))

    # An identifier is a column only where live takes it, and is then hidden from learners.
    identifiers = set() if roles.group is None else {roles.group.name} - roles.types.keys()
    notes += (f"Left out {shown(name)}: it names the groups." for name in identifiers)
    left_out, wanted = roles.dropped | (identifiers - live.keys()), {*roles.types, *live}
    wanted |= {table.names[at] for at in find_columns(table.names, [*monotone]) if at is not None}
    no_inputs = {cells.name for cells in (*roles.targets, roles.weight) if cells is not None}
    others = [cells for cells in table.columns if cells.name not in no_inputs]
    candidates = [cells for cells in others if cells.name not in left_out]
    unlearned = [cells for cells in others if cells.name in left_out]
    typed_columns = type_columns(candidates, table, roles.types, live, notes, timezone)
    gap_words = set().union(*(typed.gap_words() for typed in typed_columns))
    answers = answers_in(roles, table, task, live_output, gap_words, notes)
    (known, row_weights), outcome = kept_rows(answers, weights, notes), outcome_of(answers)
    when = event_time(roles, typed_columns, unlearned, table, known)
    if not known.all():
        typed_columns = [typed.filter(known) for typed in typed_columns]
        unlearned = [cells.filter(known) for cells in unlearned]

    groups = None
    if roles.group is not None:
        check_flat(roles.group, table)
        groups = group_numbers(roles.group)[known]
    elif roles.finds_group and (
        found := find_subjects(typed_columns, unlearned, roles.types, outcome)
    ):
        groups, identifiers = found.groups, set(found.identifiers)
        typed_columns = [t for t in typed_columns if t.cells.name not in identifiers - wanted]
        notes.append(found.note())

    features = describe_columns(typed_columns, wanted, live, gap_words, outcome, notes)
    if left_out_before is None:  # 0.2.0 kept no such list, and left out all free text
        left_out_before = [column.name for column, _ in features if column.type == "text"]
    features = _without_newly_useful(features, set(left_out_before) - wanted, notes)
    # Copies are found by the values as they were, and what is rare depends on the copies.
    examples = answers.examples(np.empty((len(outcome), 0), np.float32))
    examples = replace(
        examples,
        weights=row_weights,
        groups=groups,
        times=when.values if when and when.is_given else None,
    )
    if roles.group is not None and groups is not None:
        examples = replace(examples, are_groups_subjects=are_subjects(roles.group.name, groups))
    dataset = Dataset(TableInput(()), answers.output, examples, notes, time=when)
    if roles.finds_group:
        dataset = with_copies(dataset, {column.name: values for column, values in features})
    census = Census(len(examples), dataset.examples.subjects)
    described = {f[0].name: f for f in features}
    features = screen_columns(features, typed_columns, wanted, census, dataset.notes)
    optionals = roles.optional | {name for name, column in live.items() if column.optional}
    columns = (structs.replace(c, optional=c.optional or c.name in optionals) for c, _ in features)
    input = TableInput(tuple(columns), screened=True)
    names = [column.name for column in input.columns]
    return replace(
        dataset,
        input=input,
        output=screen_target(answers.output, roles.targets[0]),
        examples=replace(dataset.examples, X=as_matrix(features), levels=input.levels),
        hidden=tuple(place for place, name in enumerate(names) if name in identifiers),
        names=RowNames.of(table, known),
        unlabelled=int(np.count_nonzero(~known)),
        left_out=tuple(cells.name for cells in candidates if cells.name not in names),
        unscreened={
            place: described[column.name]
            for place, (column, values) in enumerate(features)
            if live and values is not described[column.name][1]
        },
    )


def load_labelled(
    data: Any,
    input: TableInput,
    output: Target,
    encoding: str | None = None,
    notes: list[str] | None = None,
    weight: str | None = None,
) -> Examples:
    """The rows that have a target, read by a model's schema. What is odd goes in `notes`."""
    return load_named_rows(data, input, output, encoding, notes, weight)[0]


def load_named_rows(
    data: Any,
    input: TableInput,
    output: Target,
    encoding: str | None,
    notes: list[str] | None,
    weight: str | None,
) -> tuple[Examples, RowNames]:
    targets = target_names(output)
    named = [*targets, *filter(None, [weight])]
    table = read_table(data, wanted_by(input.columns, named), encoding)
    target_cells = pick_columns(table, targets, "The model's target")
    for cells in target_cells:
        check_flat(cells, table)
    if weights := weights_if_any(table, weight):
        target_cells = list(map(weights.blanked, target_cells))
    answers = read_target(target_cells, table, output)
    counts: WarningCounts = {}
    known, row_weights = kept_rows(answers, weights, table.habits.notes)
    values = Encoder(input).encode(table, counts, spared=named).values[known]
    if notes is not None:
        notes += [*table.habits.notes, *map(str, counts.values())]
    examples = replace(answers.examples(values, input.levels), weights=row_weights)
    return examples, RowNames.of(table, known)


def weights_if_any(table: Table, name: str | None) -> RowWeights | None:
    if name is None:
        return None
    if (place := find_columns(table.names, [name])[0]) is not None:
        return RowWeights.read(table.columns[place], table)
    table.habits.notes.append(
        f"The model was trained with the weights in {shown(name)}. This table has no such "
        "column, so its rows count alike."
    )
    return None


def kept_rows(
    answers: TargetValues, weights: RowWeights | None, notes: list[str]
) -> tuple[Array, Array | None]:
    """Whether each row has a target and any weight, and the weights of those that have."""
    known = answers.known_rows(notes, int(weights.is_zero.sum()) if weights else 0)
    return known, weights.of_rows(known, notes) if weights else None


def target_names(output: Target) -> list[str]:
    return list(output.classes) if isinstance(output, Multilabel) else [output.target]


def with_live_names(table: Table, inherited: Sequence[str], notes: list[str]) -> Table:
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


def answers_in(
    roles: Roles,
    table: Table,
    task: Task | None,
    live: Target | None,
    gap_words: Collection[str],
    notes: list[str],
) -> TargetValues:
    for cells in roles.targets:
        check_flat(cells, table)
    type = roles.types.get(roles.targets[0].name) if len(roles.targets) == 1 else None
    if task is None and type:
        task = "classification" if type in ("category", "text") else "regression"
    return learn_target(roles.targets, table, task, live, gap_words, notes, type is not None)


def _without_newly_useful(
    features: list[tuple[Column, Array]], left_out_before: Collection[str], notes: list[str]
) -> list[tuple[Column, Array]]:
    """A column that was constant when live was trained may vary now, but no caller sends it."""
    if names := [shown(column.name) for column, _ in features if column.name in left_out_before]:
        notes.append(
            f"Left out {listed(names, 6)}, as live did, since its callers do not send them "
            "(--type keeps one)."
        )
    return [feature for feature in features if feature[0].name not in left_out_before]


def outcome_of(answers: TargetValues) -> Array:
    """One number for each row's target, in standard deviations."""
    y = answers.y[answers.known]
    values = y.sum(axis=1) if y.ndim > 1 else y
    return np.asarray((values - values.mean()) / (values.std() or 1.0))
