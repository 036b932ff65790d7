"""A table's columns -> their types, their entries in the schema and their values."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import polars as pl

from milliner_models.columns.base import LARGEST
from milliner_models.columns.date.column import DateColumn
from milliner_models.columns.date.inference import in_zone
from milliner_models.columns.date.zones import is_clock
from milliner_models.columns.inference import Hints, TypedColumn
from milliner_models.columns.rarity import Census
from milliner_models.columns.registry import COLUMN_TYPES, infer_type, reinterpreted, type_of
from milliner_models.columns.table import Table, check_flat, is_nested, shown
from milliner_models.columns.text.column import TextColumn
from milliner_models.columns.text.inference import is_free_text
from milliner_models.errors import InvalidInput, suggestion
from milliner_models.inputs.encoder import huge_value
from milliner_models.inputs.files.reader import read_table
from milliner_models.inputs.forms import is_file
from milliner_models.inputs.names import find_columns
from milliner_models.spec.arrays import Array
from milliner_models.spec.row_blocks import with_texts
from milliner_models.spec.schema import Column, ColumnTypeName, TableInput
from milliner_models.system.cores import map_in_threads, usable_cores
from milliner_training.data.tables.screening import screen_columns
from milliner_training.data.tables.targets import (
    inheriting,
)

_BAND_CELLS = 100_000
# On fewer rows, threads would only queue for the GIL.
_THREADED_ROWS = 30_000
# An estimator cannot say what it left out, and a smaller frame would lose too much.
_FEWEST_ROWS_TO_SCREEN = 50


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
    if is_screened := table.height >= _FEWEST_ROWS_TO_SCREEN:
        everything, census = set(table.names), Census(table.height)
        features = screen_columns(features, typed_columns, everything, census, [])
    return TableInput(tuple(column for column, _ in features), is_screened), as_matrix(features)


def as_matrix(features: Sequence[tuple[Column, Array]]) -> Array:
    """Filled a band of rows at a time, which the processor's cache can hold."""
    texts = [values for column, values in features if column.type == "text"]
    columns = [TextColumn.lengths(v) if column.type == "text" else v for column, v in features]
    X = np.empty((len(columns[0]), len(columns)), np.float32)
    band = max(_BAND_CELLS // len(columns), 1000)
    for rows in (slice(start, start + band) for start in range(0, len(X), band)):
        X[rows] = np.array([values[rows] for values in columns]).T
    return with_texts(X, np.stack(texts, axis=1) if texts else None)


def type_columns(
    columns: Sequence[pl.Series],
    table: Table,
    forced: Mapping[str, ColumnTypeName],
    live: Mapping[str, Column],
    notes: list[str],
    timezone: str | None = None,
) -> list[TypedColumn]:
    """In the live model's order, and then the table's."""
    if timezone is not None and not is_clock(timezone):
        raise InvalidInput(
            f"--timezone {timezone!r} is no time zone. Give a name such as Europe/Paris, or an "
            f"offset such as +05:30.{suggestion(timezone, available_timezones())}"
        )
    typed_columns = []
    for cells in columns:
        if is_nested(cells) and cells.name not in forced and cells.name not in live:
            notes.append(f"Left out {shown(cells.name)}: it holds lists, objects or bytes.")
        else:
            typed = _read(cells, table, forced.get(cells.name), live.get(cells.name))
            if timezone is not None and typed.type == "date":
                typed = in_zone(DateColumn, typed, table, timezone)
            if cells.name in live and cells.name not in forced and is_free_text(typed):
                notes.append(
                    f"{shown(cells.name)} looks like free text, but live takes it for categories "
                    f"(--type {shown(cells.name + '=text')} learns from its words)."
                )
            typed_columns.append(typed)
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
    if live and live.type == type:
        # A retrain inherits --type too, which must not cost it the live model's spelling.
        with contextlib.suppress(InvalidInput):
            return type_of(live).inherit(cells, table)
    return COLUMN_TYPES[type].coerce(cells, table)


def describe_columns(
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
                f"{typed.obstacle}."
            )
        if typed.remark is not None:
            said.append(f"{shown(name)} {typed.remark}.")
        # A count of the rows that is the only column must be meant as an amount.
        alone = len(typed_columns) == 1 and kind.is_continuous
        if name not in wanted and not alone and (reason := kind.why_unlearnable(typed)):
            # Categories that no two rows share would teach nothing, but their letters may.
            keep = shown(f"{name}={'text' if typed.type == 'category' else typed.type}")
            said.append(f"Left out {shown(name)}: {reason} (--type {keep} keeps it).")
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
    if (values == "" if values.dtype == object else np.isnan(values)).all():
        return "it is empty"
    return "it has one value in every row" if (values == values[0]).all() else None
