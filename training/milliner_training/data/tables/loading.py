"""A table and the user's wishes -> a `Dataset`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from milliner_models.columns.continuous.inference import LARGEST
from milliner_models.columns.inference import Hints, TypedColumn
from milliner_models.columns.matching import fold
from milliner_models.columns.registry import COLUMN_TYPES, infer_type, reinterpreted, type_of
from milliner_models.columns.table import Table, check_flat, distinct, is_nested, shown
from milliner_models.columns.words import SURE_GAPS
from milliner_models.errors import InvalidInput
from milliner_models.inputs.encoder import Encoder, WarningCounts, huge_value, wanted_by
from milliner_models.inputs.files.reader import read_table
from milliner_models.inputs.forms import is_file
from milliner_models.inputs.names import find_columns, pick_columns
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column, ColumnTypeName, Multilabel, TableInput, Target, Task
from milliner_models.system.cores import map_in_threads, usable_cores
from milliner_training.core.examples import Dataset, Examples
from milliner_training.data.tables.targets import (
    TargetValues,
    inheriting,
    learn_target,
    read_target,
)

_BAND_CELLS = 100_000
# On fewer rows, threads would only queue for the GIL.
_THREADED_ROWS = 30_000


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
    typed_columns = _typed_columns(candidates, table, forced, live, notes)
    gap_words = set().union(*(typed.gap_words() for typed in typed_columns))

    for cells in target_cells:
        check_flat(cells, table)
    if task is None and len(targets) == 1 and target_cells[0].name in forced:
        task = "classification" if forced[target_cells[0].name] == "category" else "regression"
    answers = learn_target(target_cells, table, task, live_output, gap_words, notes)
    known = answers.known_rows(notes)
    if not known.all():
        typed_columns = [typed.filter(known) for typed in typed_columns]
    features = _features(typed_columns, {*forced, *live}, live, gap_words, _outcome(answers), notes)
    columns = tuple(
        structs.replace(column, optional=column.optional or column.name in optionals)
        for column, _ in features
    )
    input = TableInput(columns)
    examples = replace(
        answers.examples(_matrix(features), input.levels),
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


def infer_input(frame: Any) -> tuple[TableInput, Array]:
    """The schema of all of a frame's columns, and its rows as `encode_frame` would give them."""
    if is_file(frame):
        raise InvalidInput("Give the rows as a data frame or an array.")
    table = read_table(frame)
    if len(set(table.names)) < len(table.columns):
        raise InvalidInput("The data frame has two columns of one name.")
    typed_columns = [_read(cells, table, None, None) for cells in table.columns]
    for typed in typed_columns:
        if typed.values is not None and (huge := np.abs(typed.values) > LARGEST).any():
            raise huge_value(typed.cells.name, int(huge.argmax()))
    features = [COLUMN_TYPES[typed.type].describe(typed, Hints(), []) for typed in typed_columns]
    if not features:
        raise InvalidInput("The data frame has no columns.")
    return TableInput(tuple(column for column, _ in features)), _matrix(features)


def _matrix(features: Sequence[tuple[Column, Array]]) -> Array:
    """Filled a band of rows at a time, which the processor's cache can hold."""
    X = np.empty((len(features[0][1]), len(features)), np.float32)
    band = max(_BAND_CELLS // len(features), 1000)
    for rows in (slice(start, start + band) for start in range(0, len(X), band)):
        X[rows] = np.array([values[rows] for _, values in features]).T
    return X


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


def _typed_columns(
    columns: Sequence[pl.Series],
    table: Table,
    forced: Mapping[str, ColumnTypeName],
    live: Mapping[str, Column],
    notes: list[str],
) -> list[TypedColumn]:
    """In the live model's order, and then the table's."""
    typed_columns = []
    for cells in columns:
        if is_nested(cells) and cells.name not in forced and cells.name not in live:
            notes.append(f"Left out {shown(cells.name)}: it holds lists, objects or bytes.")
        else:
            typed_columns.append(_read(cells, table, forced.get(cells.name), live.get(cells.name)))
    order = {name: place for place, name in enumerate(live)}
    return sorted(typed_columns, key=lambda typed: order.get(typed.cells.name, len(order)))


def _read(
    cells: pl.Series, table: Table, forced: ColumnTypeName | None, live: Column | None
) -> TypedColumn:
    check_flat(cells, table)
    type = forced or (live.type if live else None)
    if type is None and cells.name in table.habits.categorical:
        type = "category"
    if type is None:
        advice = f", or give --type {shown(cells.name + '=category')}"
        return reinterpreted(infer_type(cells, table, advice), table)
    if type not in COLUMN_TYPES:
        raise InvalidInput(f"A column's type is one of {', '.join(COLUMN_TYPES)}, not {type!r}.")
    if live and not forced:
        with inheriting(f"a {type} in this column"):
            return type_of(live).inherit(cells, table)
    return COLUMN_TYPES[type].coerce(cells, table)


def _outcome(answers: TargetValues) -> Array:
    """One number for each row's target, in standard deviations."""
    y = answers.y[answers.known]
    values = y.sum(axis=1) if y.ndim > 1 else y
    return np.asarray((values - values.mean()) / (values.std() or 1.0))


def _features(
    typed_columns: Sequence[TypedColumn],
    wanted: Collection[str],
    live: Mapping[str, Column],
    gap_words: Collection[str],
    outcome: Array,
    notes: list[str],
) -> list[tuple[Column, Array]]:
    """The columns worth learning from, and the `wanted` ones whatever they hold."""
    find_columns(names := [typed.cells.name for typed in typed_columns], names)  # no name twice

    def examine(typed: TypedColumn) -> tuple[tuple[Column, Array] | None, list[str]]:
        name, kind, said = typed.cells.name, COLUMN_TYPES[typed.type], []
        if typed.obstacle is not None:
            said.append(
                f"Took {shown(name)} for text, not numbers or dates, because of values such as "
                f"{shown(typed.obstacle)}."
            )
        # A count of the rows that is the only column must be meant as an amount.
        alone = len(typed_columns) == 1 and kind.is_continuous
        if name not in wanted and not alone and kind.is_identifier(typed):
            keep = shown(f"{name}={typed.type}")
            said.append(f"Left out {shown(name)}: it is an identifier (--type {keep} keeps it).")
            return None, said
        column, values = kind.describe(typed, Hints(gap_words, live.get(name), outcome), said)
        if name not in wanted and (reason := _uselessness(values)):
            return None, [*said, f"Left out {shown(name)}: {reason}."]
        return (column, values), said

    threads = usable_cores() if len(outcome) >= _THREADED_ROWS else 1
    examined = map_in_threads(examine, typed_columns, threads)
    notes += (note for _, said in examined for note in said)
    features = [feature for feature, _ in examined if feature]
    if not features:
        raise InvalidInput(" ".join(["The table has no column to learn from.", *notes[:10]]))
    return features


def _uselessness(values: Array) -> str | None:
    """Why encoded values tell no rows apart. One value among gaps does: a ticked box."""
    if np.isnan(values).all():
        return "it is empty"
    return "it has one value in every row" if (values == values[0]).all() else None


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
