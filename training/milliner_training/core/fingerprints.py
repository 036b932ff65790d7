"""Telling which examples are the same."""

import hashlib
import math

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.row_blocks import texts_of, values_of

_VALUES_AT_ONCE = 1 << 20


def fingerprints(X: Array) -> Array:
    """An int64 for each example, from its features alone, since a label may be corrected later."""
    if (texts := texts_of(X)) is not None:
        X = np.hstack([_as_integers(values_of(X)), text_fingerprints(texts)])
    width = math.prod(X.shape[1:])
    factors = np.frombuffer(hashlib.shake_128(b"milliner").digest(8 * width), "<i8") | 1
    chunk = max(1, _VALUES_AT_ONCE // width)
    chunks = (X[start : start + chunk].reshape(-1, width) for start in range(0, len(X), chunk))
    return np.concatenate([_as_integers(rows) @ factors for rows in chunks])


def text_fingerprints(texts: Array) -> Array:
    """An int64 for each text, the same in every process."""
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts.flat)
    return np.fromiter(digests, "S8", texts.size).view("<i8").reshape(texts.shape)


def _as_integers(rows: Array) -> Array:
    if rows.dtype == np.float32:
        # NaN and zero each have several bit patterns.
        rows = np.where(np.isnan(rows), np.float32(np.inf), rows + np.float32(0)).view(np.int32)
    return rows.astype(np.int64)
