"""Data frames, arrays and lists of rows -> a `Table`, without importing pandas."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from milliner_models.errors import InvalidInput
from milliner_models.inputs import as_examples, is_array, is_frame
from milliner_models.matching import as_category
from milliner_models.tables import limits
from milliner_models.tables.table import Habits, Table, nulls

_TYPES: dict[frozenset[type], type[pl.DataType]] = {
    frozenset({str}): pl.String,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
}


def frame_table(data: Any, names: Sequence[str] | None = None) -> Table:
    """Columns with no names of their own take `names`, in order, or else x0, x1 and so on."""
    rows = data.collect() if isinstance(data, pl.LazyFrame) else as_examples(data)
    if isinstance(rows, pl.DataFrame):
        return Table(rows.get_columns(), rows.height)
    if isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows):
        return records_table(rows)
    if is_frame(rows):
        columns = [_from_pandas(column).alias(str(name).strip()) for name, column in rows.items()]
        if list(rows.columns) != list(range(len(columns))) or {"0"} <= set(names or ()):
            coded = (name for name, column in rows.items() if _is_coded(column.dtype))
            habits = Habits(categorical={str(name).strip() for name in coded})
            return Table(columns, len(rows), habits)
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


def records_table(records: Sequence[Mapping[Any, Any]], known: Sequence[str] = ()) -> Table:
    """A column for each key, after the `known` ones. An absent key is a gap."""
    keys: dict[Any, None] = dict.fromkeys(known)
    for record in records:
        if not record.keys() <= keys.keys():
            keys.update(dict.fromkeys(record))
            limits.check(len(keys), limits.COLUMNS, "columns")
    gaps = len(keys) * len(records) - sum(map(len, records))
    limits.check(gaps, limits.PADDED_CELLS, "absent keys")
    columns = [_from_values([row.get(key) for row in records]).alias(str(key)) for key in keys]
    return Table(columns, len(records))


def _is_coded(dtype: Any) -> bool:
    """Whether pandas holds whole numbers as categories in no order."""
    return dtype.name == "category" and dtype.categories.dtype.kind in "iu" and not dtype.ordered


def _from_pandas(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return _from_array(column.to_numpy())
    series = _from_values(column.astype(object).where(column.notna(), None).tolist())
    if column.dtype.name == "category" and series.dtype == pl.String:
        return series.cast(pl.Categorical)
    return series


def _from_array(values: Any) -> pl.Series:
    if values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if values.dtype.kind in "biuf":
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
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if type(value) in (bool, int, float) or value is None:
        return value
    return value if isinstance(value, Mapping | list | tuple | np.ndarray) else str(value)
