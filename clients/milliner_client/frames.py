"""Columns of a pandas or Polars frame, or of an array, as the bytes of a binary tensor.

Where the columns' types do not suit the tensor, the answer is None.
"""

import contextlib
import math
from types import NoneType
from typing import Any

import numpy as np

from milliner_models.columns.matching import as_category
from milliner_models.inputs.forms import is_frame, is_pandas, plain_cell
from milliner_models.spec.arrays import Array

# Texts are joined by the room for their lengths, which are then filled in all at once.
_NO_LENGTH = "\0\0\0\0"
_POLARS_TEXTS = {"String", "Categorical", "Enum", "Date", "Datetime", "Null"}


def columns_at(rows: Any, places: list[int]) -> Any:
    if places == list(range(rows.shape[1])):
        return rows
    return rows.take(places, axis=1) if is_pandas(rows) else rows[:, places]


def numbers_of(chosen: Any, dtype: str) -> Array | None:
    """With NaN for gaps."""
    if not is_frame(chosen):
        matrix = chosen if chosen.dtype.kind in "fiu" else None
    elif not is_pandas(chosen):
        typed = all(kind.is_float() or kind.is_integer() for kind in _kinds(chosen))
        matrix = chosen.to_numpy() if typed else None
    elif (matrix := chosen.to_numpy()).dtype.kind not in "fiu":
        # Such as pandas' own whole numbers with gaps.
        typed = all(kind.kind in "fiu" for kind in chosen.dtypes)
        matrix = chosen.to_numpy(float, na_value=np.nan) if typed else None
    if matrix is None:
        return None
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(matrix, dtype).reshape(-1).view(np.uint8)


def texts_of(chosen: Any, are_dates: bool) -> Array | None:
    """With "" for gaps."""
    is_polars = is_frame(chosen) and not is_pandas(chosen)
    joined = (_joined_by_polars if is_polars else _joined)(chosen, are_dates)
    if joined is None:
        return None
    try:
        data = np.frombuffer(bytearray(_NO_LENGTH + joined, "utf-8"), np.uint8)
    except UnicodeEncodeError:
        return None
    zeros = np.flatnonzero(data == 0)
    if len(zeros) != 4 * math.prod(chosen.shape):  # some text has a zero of its own
        return None
    lengths = np.diff(zeros[::4], append=len(data)) - 4
    data[zeros] = lengths.astype("<u4").view(np.uint8)
    return data


def _kinds(polars_frame: Any) -> set[Any]:
    return set(map(type, polars_frame.dtypes))


def _joined_by_polars(chosen: Any, are_dates: bool) -> str | None:
    import polars as pl

    others = [kind for kind in _kinds(chosen) if kind.__name__ not in _POLARS_TEXTS]
    if others and (are_dates or not all(k.is_integer() or k is pl.Boolean for k in others)):
        return None
    lines = pl.concat_str(pl.all().cast(pl.String).fill_null(""), separator=_NO_LENGTH)
    return str(chosen.select(lines.str.join(_NO_LENGTH)).item())


def _joined(chosen: Any, are_dates: bool) -> str | None:
    cells = (chosen.to_numpy(object) if is_frame(chosen) else chosen).ravel().tolist()
    with contextlib.suppress(TypeError):
        return _NO_LENGTH.join(cells)
    cells = [cell if type(cell) is str else plain_cell(cell) for cell in cells]
    others = set(map(type, cells)) - {str, NoneType}
    if others and (are_dates or not others <= {bool, int, float}):
        return None
    # How a fraction is spelled depends on whether it was a float32.
    if float in others and any(type(cell) is float and not cell.is_integer() for cell in cells):
        return None
    spelled = (c if type(c) is str else "" if c is None else as_category(c) for c in cells)
    return _NO_LENGTH.join(spelled)
