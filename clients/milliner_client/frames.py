"""Columns of a frame or of an array, as the bytes of a binary tensor.

Where the columns' types do not suit the tensor, the answer is None.
"""

import math
from typing import Any

import numpy as np

from milliner_models.inputs.frames.adapter import as_frame, joined_texts
from milliner_models.spec.arrays import Array

# Texts are joined by the room for their lengths, which are then filled in all at once.
_NO_LENGTH = "\0\0\0\0"


def columns_at(rows: Any, places: list[int]) -> Any:
    if places == list(range(rows.shape[1])):
        return rows
    frame = as_frame(rows)
    return frame.select(places) if frame else rows[:, places]


def numbers_of(chosen: Any, dtype: np.dtype[Any]) -> Array | None:
    """With NaN for gaps."""
    matrix = frame.numbers() if (frame := as_frame(chosen)) else chosen
    if matrix is None or matrix.dtype.kind not in "fiu":
        return None
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(matrix, dtype).reshape(-1).view(np.uint8)


def texts_of(chosen: Any, with_scalars: bool) -> Array | None:
    """With "" for gaps."""
    if frame := as_frame(chosen):
        joined = frame.joined_texts(_NO_LENGTH, with_scalars)
    else:
        joined = joined_texts(chosen.ravel().tolist(), _NO_LENGTH, with_scalars)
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
