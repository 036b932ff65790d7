"""A table and the user's wishes -> a `Dataset`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from milliner_models.columns.matching import fold
from milliner_models.columns.registry import infer_type, reinterpreted
from milliner_models.columns.table import Table, check_flat, distinct, is_nested, shown
from milliner_models.columns.words import SURE_GAPS
from milliner_models.errors import InvalidInput
from milliner_models.inputs.encoder import Encoder, WarningCounts, wanted_by
from milliner_models.inputs.files.reader import read_table
from milliner_models.inputs.names import find_columns, pick_columns
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import ColumnTypeName, Multilabel, TableInput, Target, Task
from milliner_training.core.examples import Dataset, Examples
from milliner_training.data.tables.columns import as_matrix, describe_columns, type_columns
from milliner_training.data.tables.targets import (
    TargetValues,
    learn_target,
    read_target,
)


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
    inherit: tuple[TableInput, Target] | None = None,
    encoding: str | None = None,
    timezone: str | None = None,
) -> Dataset:
    """`data` is a file or a frame. Rows keep their order; those with no target are left out.

    The `group` column is no feature, unless `types` names it. The `time` column is one.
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
    target_cells = pick_columns(table, targets, "--target")
    dropped = {cells.name for cells in pick_columns(table, drop, "--drop")}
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
    if group_cells is not None and group_cells.name not in forced | live:
        dropped.add(group_cells.name)
        notes.append(f"Left out {shown(group_cells.name)}: it names the groups.")
    dropped |= {cells.name for cells in target_cells}
    candidates = [cells for cells in table.columns if cells.name not in dropped]
    typed_columns = type_columns(candidates, table, forced, live, notes, timezone)
    gap_words = set().union(*(typed.gap_words() for typed in typed_columns))

    for cells in target_cells:
        check_flat(cells, table)
    if task is None and len(targets) == 1 and target_cells[0].name in forced:
        task = "classification" if forced[target_cells[0].name] == "category" else "regression"
    answers = learn_target(target_cells, table, task, live_output, gap_words, notes)
    known = answers.known_rows(notes)
    if not known.all():
        typed_columns = [typed.filter(known) for typed in typed_columns]
    features = describe_columns(
        typed_columns, {*forced, *live}, live, gap_words, _outcome(answers), notes
    )
    columns = tuple(
        structs.replace(column, optional=column.optional or column.name in optionals)
        for column, _ in features
    )
    input = TableInput(columns)
    examples = replace(
        answers.examples(as_matrix(features), input.levels),
        groups=None if group_cells is None else _groups(group_cells, table)[known],
        times=None if time_cells is None else _times(time_cells, table, known),
    )
    return Dataset(input, answers.output, examples, notes)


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
    values = Encoder(input).encode(table, counts).values[known]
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


def _outcome(answers: TargetValues) -> Array:
    """One number for each row's target, in standard deviations."""
    y = answers.y[answers.known]
    values = y.sum(axis=1) if y.ndim > 1 else y
    return np.asarray((values - values.mean()) / (values.std() or 1.0))


def _groups(cells: pl.Series, table: Table) -> Array:
    """A row with no group is a group of its own."""
    check_flat(cells, table)
    texts, places = distinct(cells)
    words = [fold(text) for text in texts]
    numbers = {word: number for number, word in enumerate(sorted(set(words) - SURE_GAPS))}
    codes = np.array([numbers.get(word, -1) for word in words])[places]
    return np.where(codes < 0, len(numbers) + np.arange(len(codes)), codes)


def _times(cells: pl.Series, table: Table, known: Array) -> Array:
    values = reinterpreted(infer_type(cells, table, ""), table).values
    if values is None:
        raise InvalidInput(f"--time needs dates or numbers, and {shown(cells.name)} has neither.")
    if (gaps := ~np.isfinite(values) & known).any():
        raise table.bad_value(cells, int(gaps.argmax()), "gives no time, and --time needs one.")
    return np.asarray(values[known])
