"""Frames, arrays, dicts of columns and lists of rows -> a `Table`, without importing pandas."""

import contextlib
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from milliner_models.columns.matching import as_category
from milliner_models.columns.table import Habits, Table, counted, nulls, shown
from milliner_models.errors import InvalidInput
from milliner_models.inputs import limits
from milliner_models.inputs.forms import (
    as_examples,
    is_array,
    is_columns,
    is_frame,
    is_pandas,
    plain_cell,
)
from milliner_models.spec.arrays import Array

_TYPES: dict[frozenset[type], type[pl.DataType]] = {
    frozenset({str}): pl.String,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
}
_FEW_ROWS = 100
_POLARS_NUMBERS = {pl.Float64, pl.Float32, pl.Int64, pl.Int32}


def frame_table(data: Any, names: Sequence[str] | None = None) -> Table:
    """Columns with no names of their own take `names`, in order, or else x0, x1 and so on."""
    if is_columns(data):
        return _columns_table(data)
    rows = as_examples(data)
    if isinstance(rows, pl.DataFrame):
        return Table(rows.get_columns(), rows.height)
    if isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows):
        return records_table(rows)
    if is_frame(rows):
        table = _columns_table(rows)
        if list(rows.columns) != list(range(len(table.columns))) or "0" in (names or ()):
            return table
        columns = table.columns
    else:
        array = np.asarray(rows) if is_array(rows) else np.array(rows, object)
        if array.ndim != 2:
            raise InvalidInput("Give a table as a 2-D array, or as rows that are all one length.")
        limits.check(array.shape[1], limits.COLUMNS, "columns")
        columns = [_from_array(column) for column in array.T]
    names = [f"x{place}" for place in range(len(columns))] if names is None else names
    if len(names) != len(columns):
        raise InvalidInput(
            f"The rows have {len(columns)} values, but the model takes {len(names)}."
        )
    return Table([c.alias(name) for c, name in zip(columns, names, strict=True)], len(rows))


def number_matrix(data: Any, names: list[str]) -> Array | None:
    """An array or a frame as one array, if it has just these columns and only plain numbers."""
    if type(data) is np.ndarray:
        return data if data.dtype.kind in "fiu" and data.shape[1:] == (len(names),) else None
    if isinstance(data, pl.DataFrame):
        plain = data.columns == names and set(map(type, data.dtypes)) <= _POLARS_NUMBERS
        return data.to_numpy() if plain else None
    if is_pandas(data) and data.ndim == 2 and data.columns.tolist() == names:
        plain = all(isinstance(t, np.dtype) and t.kind in "fiu" for t in set(data.dtypes.tolist()))
        return data.to_numpy() if plain else None
    return None


def few_rows(data: Any, names: list[str]) -> list[Sequence[Any]]:
    """A frame's rows, if it has just these columns and so few cells that columns cost more."""
    is_polars = isinstance(data, pl.DataFrame)
    if not (is_polars or (is_pandas(data) and data.ndim == 2)) or len(data) > _FEW_ROWS:
        return []
    if (data.columns if is_polars else data.columns.tolist()) != names:
        return []
    return list(data.rows() if is_polars else data.to_numpy(object).tolist())


def _columns_table(data: Any) -> Table:
    """From a pandas frame or a dict of columns."""
    columns, habits = [], Habits()
    for key, values in data.items():
        name = str(key).strip()
        columns.append(_from_column(values).alias(name))
        if is_pandas(values) and _is_coded(values.dtype):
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
        _from_values(cells[place :: len(keys)]).alias(str(key)) for place, key in enumerate(keys)
    ]
    return Table(columns, len(records))


def _is_coded(dtype: Any) -> bool:
    """Whether pandas holds whole numbers as categories in no order."""
    return (
        hasattr(dtype, "categories") and dtype.categories.dtype.kind in "iu" and not dtype.ordered
    )


def _from_column(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if is_pandas(values):
        return _from_pandas(values)
    return _from_array(np.asarray(values)) if is_array(values) else _from_values(list(values))


def _from_pandas(column: Any) -> pl.Series:
    """Polars' own conversion needs PyArrow for all but NumPy's types."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_array(column.values)
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(column.array.__arrow_array__())
    if hasattr(dtype, "categories"):
        levels = _from_values([None, *dtype.categories.tolist()])
        levels = levels.cast(pl.Categorical) if levels.dtype == pl.String else levels
        return levels[pl.Series(column.array.codes.astype(np.uint32) + 1)]  # a gap's code is -1
    if hasattr(dtype, "tz"):
        return _from_pandas(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
    if dtype.name in ("str", "string"):
        # Looking for gaps first would take as long as the conversion.
        with contextlib.suppress(TypeError, ValueError):
            return pl.Series(column.tolist(), dtype=pl.String)
    return _from_values(column.to_numpy(object, copy=True, na_value=None).tolist())


def _from_array(values: Any) -> pl.Series:
    if values.ndim == 1 and values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if values.ndim == 1 and values.dtype.kind in "biuf":
        dtype = np.float64 if values.dtype.char in "eg" else values.dtype.newbyteorder("=")
        return pl.Series(np.ascontiguousarray(values, dtype))
    return _from_values(values.tolist())


def _from_values(values: list[Any]) -> pl.Series:
    """Typed if the values are all of a kind, and otherwise as a CSV file would spell them."""
    types = frozenset(map(type, values)) - {type(None)}
    if not types <= {str, bool, int, float}:
        values = [_plain(value) for value in values]
        types = frozenset(map(type, values)) - {type(None)}
    if not types:
        return nulls(len(values))
    if not types <= {str, bool, int, float}:
        return pl.Series(values, dtype=pl.Object)
    if types in _TYPES:
        series = pl.Series(values, dtype=_TYPES[types], strict=False)
        # An integer too large for int64 has become a null.
        if int not in types or series.null_count() == values.count(None):
            return series
    texts = [None if value is None or value != value else as_category(value) for value in values]
    return pl.Series(texts, dtype=pl.String)


def _plain(value: Any) -> Any:
    value = plain_cell(value)
    if value is None or type(value) in (bool, int, float):
        return value
    return value if isinstance(value, Mapping | list | tuple | np.ndarray) else str(value)
