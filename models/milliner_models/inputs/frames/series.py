"""One column, from any library -> a Polars series."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from milliner_models.columns.cells import has_masked_cells, is_array, plain_cell
from milliner_models.columns.matching import as_text
from milliner_models.columns.table import nulls
from milliner_models.inputs.frames.adapter import is_pandas
from milliner_models.spec.strings import well_formed

_TYPES: dict[frozenset[type], type[pl.DataType]] = {
    frozenset({str}): pl.String,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
}


def is_coded(values: Any) -> bool:
    """Whether pandas holds these as whole numbers that are categories in no order."""
    dtype: Any = values.dtype if is_pandas(values) else None
    return (
        hasattr(dtype, "categories") and dtype.categories.dtype.kind in "iu" and not dtype.ordered
    )


def as_series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if is_pandas(values):
        return _from_pandas(values)
    if is_array(values) and not has_masked_cells(values):
        return from_array(np.asarray(values))
    return from_values(list(values))


def _from_pandas(column: Any) -> pl.Series:
    """Polars' own conversion needs PyArrow for all but NumPy's types."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return from_array(column.values)
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(column.array.__arrow_array__())
    if hasattr(dtype, "categories"):
        levels = from_values([None, *dtype.categories.tolist()])
        levels = levels.cast(pl.Categorical) if levels.dtype == pl.String else levels
        return levels[pl.Series(column.array.codes.astype(np.uint32) + 1)]  # a gap's code is -1
    if hasattr(dtype, "tz"):
        instants = _from_pandas(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
        # Polars knows zones by name alone. Any other is kept as the offsets in ISO 8601 text.
        with contextlib.suppress(pl.exceptions.PolarsError):
            return instants.dt.convert_time_zone(str(dtype.tz))
    if dtype.name in ("str", "string"):
        # Looking for gaps first would take as long as the conversion.
        with contextlib.suppress(TypeError, ValueError):
            return pl.Series(column.tolist(), dtype=pl.String)
    return from_values(column.to_numpy(object, copy=True, na_value=None).tolist())


def from_array(values: Any) -> pl.Series:
    if values.ndim == 1 and values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if values.ndim == 1 and values.dtype.kind in "biuf":
        dtype = np.float64 if values.dtype.char in "eg" else values.dtype.newbyteorder("=")
        return pl.Series(np.ascontiguousarray(values, dtype))
    return from_values(values.tolist())


def from_values(values: list[Any]) -> pl.Series:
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
        with contextlib.suppress(UnicodeEncodeError):
            series = pl.Series(values, dtype=_TYPES[types], strict=False)
            # An integer too large for int64 has become a null.
            if int not in types or series.null_count() == values.count(None):
                return series
    texts = [None if value is None or value != value else as_text(value) for value in values]
    return pl.Series([text and well_formed(text) for text in texts], dtype=pl.String)


def _plain(value: Any) -> Any:
    value = plain_cell(value)
    if value is None or type(value) in (bool, int, float):
        return value
    return value if isinstance(value, Mapping | list | tuple | np.ndarray) else str(value)
