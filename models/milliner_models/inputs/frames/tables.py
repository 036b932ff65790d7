"""Frames, arrays, dicts of columns and lists of rows -> a `Table`."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from milliner_models.columns.cells import is_array
from milliner_models.columns.table import Habits, Table, counted, shown
from milliner_models.errors import InvalidInput
from milliner_models.inputs import limits
from milliner_models.inputs.forms import as_examples, is_columns
from milliner_models.inputs.frames.adapter import as_frame
from milliner_models.inputs.frames.series import as_series, from_array, from_values, is_coded


def frame_table(data: Any, names: Sequence[str] | None = None) -> Table:
    """Columns with no names of their own take `names`, in order, or else x0, x1 and so on."""
    if is_columns(data):
        return _columns_table(data)
    rows = as_examples(data)
    if isinstance(rows, pl.DataFrame):
        return Table(rows.get_columns(), rows.height)
    if isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows):
        return records_table(rows)
    if frame := as_frame(rows):
        table = _columns_table(rows)
        if frame.has_names or "0" in (names or ()):
            return table
        columns = table.columns
    else:
        array = np.asarray(rows) if is_array(rows) else np.array(rows, object)
        if array.ndim != 2:
            raise InvalidInput("Give a table as a 2-D array, or as rows that are all one length.")
        limits.check(array.shape[1], limits.COLUMNS, "columns")
        columns = [from_array(column) for column in array.T]
    names = [f"x{place}" for place in range(len(columns))] if names is None else names
    if len(names) != len(columns):
        raise InvalidInput(
            f"The rows have {len(columns)} values, but the model takes {len(names)}."
        )
    return Table([c.alias(name) for c, name in zip(columns, names, strict=True)], len(rows))


def _columns_table(data: Any) -> Table:
    """From a pandas frame or a dict of columns."""
    columns, habits = [], Habits()
    for key, values in data.items():
        name = str(key).strip()
        columns.append(as_series(values).alias(name))
        if is_coded(values):
            habits.categorical.add(name)
        if len(columns[-1]) != len(columns[0]):
            raise InvalidInput(
                f"The column {shown(name)} has {counted(len(columns[-1]), 'value')}, "
                f"but {shown(columns[0].name)} has {len(columns[0]):,}.",
                field=name,
            )
    return Table(columns, len(columns[0] if columns else data), habits)


def records_table(records: Sequence[Mapping[Any, Any]], known: Sequence[str] = ()) -> Table:
    """A column for each key, after the `known` ones. An absent key is a gap."""
    keys: dict[Any, None] = dict.fromkeys(known)
    layouts = dict.fromkeys(map(tuple, records))
    keys |= dict.fromkeys(chain.from_iterable(layouts))
    limits.check(len(keys), limits.COLUMNS, "columns")
    gaps = len(keys) * len(records) - sum(map(len, records))
    limits.check(gaps, limits.PADDED_CELLS, "absent keys")
    alike = list(layouts) == [tuple(keys)]
    cells = list(
        chain.from_iterable(row.values() if alike else map(row.get, keys) for row in records)
    )
    columns = [
        from_values(cells[place :: len(keys)]).alias(str(key)) for place, key in enumerate(keys)
    ]
    return Table(columns, len(records))
