"""Whatever an estimator is given as `X` -> the rows that learners and engines take.

Frames, and anything with text, are read as `milliner train` reads a table. Arrays of numbers take
a shorter way, and scikit-learn's own checks.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from milliner_models.columns.rarity import coarse_medians
from milliner_models.columns.registry import type_of
from milliner_models.inputs.forms import is_frame
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column, TableInput

if TYPE_CHECKING:
    from milliner_models.inputs.encoder import Encoder
    from milliner_models.inputs.rows import RowDecoder

_FLOATS = (np.float64, np.float32)
_SAMPLED_ROWS = 2000
_WHOLE_IN_FLOAT32 = 2**24


def learn_rows(estimator: BaseEstimator, X: Any) -> tuple[TableInput, Array]:
    """Sets `n_features_in_` and `feature_names_in_`."""
    X = _collected(X)
    if is_frame(X) or _has_text(X):
        from milliner_training.data.tables import infer_input

        table, rows = infer_input(X)
        validate_data(estimator, X if is_frame(X) else rows, skip_check_array=True)
        return table, rows
    checks = {"dtype": _FLOATS, "ensure_all_finite": False, "skip_check_array": _is_plain(X)}
    numbers = validate_data(estimator, X, **checks)
    offsets = _offsets(numbers)
    rows = np.require(_as_float32(numbers, offsets if offsets.any() else None), requirements="W")
    has_gaps = np.asarray(np.isnan(rows).any(axis=0))
    columns = zip(has_gaps.tolist(), offsets.tolist(), coarse_medians(numbers), strict=True)
    table = TableInput(
        tuple(
            Column(f"x{place}", "number", gaps, gaps, offset=offset, example=example)
            for place, (gaps, offset, example) in enumerate(columns)
        )
    )
    return table, _finite(rows, table)


def has_names(table: TableInput) -> bool:
    return any(column.name != f"x{place}" for place, column in enumerate(table.columns))


class RowReader:
    """Reads rows by a fitted estimator's schema. Columns that have names are found by name."""

    def __init__(self, table: TableInput, named: bool) -> None:
        self._table, self._named = table, named
        self._all_numbers = all(
            kind.takes_numbers and not kind.doubts_numbers for kind in map(type_of, table.columns)
        )
        offsets = np.array([column.offset for column in table.columns])
        self._offsets, self._width = offsets if offsets.any() else None, table.shape

    def read(self, estimator: BaseEstimator, X: Any) -> Array:
        if not (self._all_numbers and _is_plain(X) and X.shape[1:] == self._width):
            X = _collected(X)
            if is_frame(X) and not self._named:
                X = X.to_numpy()
            if is_frame(X) or _has_text(X) or not self._all_numbers:
                return self._encode(X)
            X = validate_data(estimator, X, reset=False, dtype=_FLOATS, ensure_all_finite=False)
        return _finite(_as_float32(X, self._offsets), self._table)

    def _encode(self, X: Any) -> Array:
        # The decoder is quicker on a list, but only warns of a value that is too large.
        if isinstance(X, list):
            batch = self._decoder.decode(X)
            if not batch.warnings:
                return batch.values
        return self._encoder.encode_frame(X).values

    @cached_property
    def _decoder(self) -> "RowDecoder":
        from milliner_models.inputs.rows import RowDecoder

        return RowDecoder(self._table)

    @cached_property
    def _encoder(self) -> "Encoder":
        from milliner_models.inputs.encoder import Encoder

        return Encoder(self._table, refuse_huge=True)


def _is_plain(X: Any) -> bool:
    """Whether scikit-learn's checks, which are slow, would have nothing to say or to do."""
    return type(X) is np.ndarray and X.dtype in _FLOATS and X.ndim == 2 and X.size > 0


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
    if numbers.dtype == np.float32:
        return offsets
    sample = numbers[:: len(numbers) // _SAMPLED_ROWS + 1]
    exact = np.sort(sample.T)
    rounded = _as_float32(exact, None)
    kinds, kept = ((values[:, 1:] > values[:, :-1]).sum(axis=1) for values in (exact, rounded))
    # Asking the table reader is slow, so only columns that lose more than by chance go to it.
    is_large = (np.abs(exact) >= _WHOLE_IN_FLOAT32).any(axis=1)
    doubtful = (kinds > kept * np.where(is_large, 1, 1.05)) & ~np.isinf(rounded).any(axis=1)
    if doubtful.any():
        from milliner_training.data.tables import infer_input

        table, _ = infer_input(sample[:, doubtful])
        offsets[doubtful] = [column.offset for column in table.columns]
    return offsets


def _as_float32(numbers: Array, offsets: Array | None) -> Array:
    if offsets is None and numbers.dtype == np.float32:
        return np.ascontiguousarray(numbers)
    with np.errstate(over="ignore"):
        return (numbers if offsets is None else numbers - offsets).astype(np.float32, order="C")


def _finite(rows: Array, table: TableInput) -> Array:
    if np.count_nonzero(huge := np.isinf(rows)):
        from milliner_models.inputs.encoder import huge_value

        row, place = divmod(int(huge.argmax()), rows.shape[1])
        raise huge_value(table.columns[place].name, row)
    return rows
