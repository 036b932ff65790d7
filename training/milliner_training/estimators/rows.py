"""Whatever an estimator is given as `X` -> the rows that learners and engines take.

Frames, and anything with text, are read as `milliner train` reads a table. Arrays of numbers take
a shorter way, and scikit-learn's own checks.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from milliner_models.arrays import Array
from milliner_models.inputs import is_frame
from milliner_models.schema import Column, TableInput

_FLOATS = (np.float64, np.float32)
_SAMPLED_ROWS = 2000


def learn_rows(estimator: BaseEstimator, X: Any) -> tuple[TableInput, Array]:
    """Sets `n_features_in_` and `feature_names_in_`."""
    X = _collected(X)
    if is_frame(X) or _has_text(X):
        from milliner_training.tabular import infer_input

        table, rows = infer_input(X)
        validate_data(estimator, X if is_frame(X) else rows, skip_check_array=True)
        return table, rows
    numbers = validate_data(estimator, X, dtype=_FLOATS, ensure_all_finite="allow-nan")
    offsets = _offsets(numbers)
    rows = np.require(_as_float32(numbers, offsets), requirements="W")
    sample = np.nan_to_num(numbers[len(numbers) // 2]).tolist()
    has_gaps = np.asarray(np.isnan(rows).any(axis=0))
    columns = zip(has_gaps.tolist(), offsets.tolist(), sample, strict=True)
    return TableInput(
        tuple(
            Column(f"x{place}", "number", gaps, gaps, offset=offset, example=example)
            for place, (gaps, offset, example) in enumerate(columns)
        )
    ), rows


def has_names(table: TableInput) -> bool:
    return any(column.name != f"x{place}" for place, column in enumerate(table.columns))


class RowReader:
    """Reads rows by a fitted estimator's schema. Columns that have names are found by name."""

    def __init__(self, table: TableInput, named: bool) -> None:
        self._table, self._named = table, named
        self._all_numbers = all(column.type == "number" for column in table.columns)
        offsets = np.array([column.offset for column in table.columns])
        self._offsets, self._width = offsets if offsets.any() else None, table.shape

    def read(self, estimator: BaseEstimator, X: Any) -> Array:
        ready = type(X) is np.ndarray and X.dtype in _FLOATS and X.shape[1:] == self._width
        if ready and self._all_numbers and len(X):
            return _as_float32(X, self._offsets)
        X = _collected(X)
        if is_frame(X) and not self._named:
            X = X.to_numpy()
        if is_frame(X) or _has_text(X) or not self._all_numbers:
            from milliner_models.tables import encode_frame

            return encode_frame(X, self._table).values
        numbers = validate_data(estimator, X, reset=False, dtype=_FLOATS, ensure_all_finite=False)
        return _as_float32(numbers, self._offsets)


def _collected(X: Any) -> Any:
    return X.collect() if type(X).__name__ == "LazyFrame" else X


def _has_text(X: Any) -> bool:
    if isinstance(X, list | tuple):
        if X and isinstance(X[0], Mapping):
            return True
        X = np.array(X, object)
    if not isinstance(X, np.ndarray) or X.ndim != 2:
        return False
    return X.dtype.kind in "US" or (X.dtype == object and str in map(type, X.flat))


def _offsets(numbers: Array) -> Array:
    """What to subtract from each column, such as a timestamp, whose values float32 would merge."""
    offsets = np.zeros(numbers.shape[1])
    if numbers.dtype == np.float64:
        from milliner_training.tabular import infer_input

        table, _ = infer_input(numbers[:: len(numbers) // _SAMPLED_ROWS + 1])
        offsets[:] = [column.offset for column in table.columns]
    return offsets


def _as_float32(numbers: Array, offsets: Array | None) -> Array:
    """As in a server, a value too large for float32 is a gap."""
    if offsets is not None and offsets.any():
        numbers = numbers - offsets
    if numbers.dtype != np.float32:
        with np.errstate(over="ignore"):
            numbers = numbers.astype(np.float32, order="C")
    rows = np.ascontiguousarray(numbers)
    huge = np.isinf(rows)
    return np.where(huge, np.float32(np.nan), rows) if np.count_nonzero(huge) else rows
