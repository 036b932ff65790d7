"""Whether a retrained model is measurably worse than the live one.

A live model has learned from most of the rows that a retrain brings, and would be flattered by
them. So each version stores `rows.json`, with which only these test rows are judged: those that
live never saw, and those that its own test set held, with the loss that was measured then.
"""

import hashlib
import math

import msgspec
import numpy as np

from milliner_models.arrays import Array, encode_array
from milliner_models.description import decode_versioned
from milliner_models.model import load_description
from milliner_models.store import Manifest, Store
from milliner_training.learning import Examples
from milliner_training.scoring import mean_with_interval, row_losses, scores_of

ROWS_FILE = "rows.json"
FORMAT = 1

_FEWEST_ROWS = 10
# A rise in cost smaller than this share is not worth holding a model for.
_SMALLEST_RISE = 0.02
# The most that learning from a quarter more rows is taken to have lowered live's cost.
_LARGEST_HEAD_START = 1.25
_VALUES_AT_ONCE = 1 << 20


class SeenRows(msgspec.Struct, frozen=True, kw_only=True):
    """Sorted fingerprints of a version's rows, and each tested one's mean held-out loss."""

    format: int = FORMAT
    seen: Array
    tested: Array
    losses: Array


def record_rows(X: Array, test_rows: Array, test_losses: Array) -> bytes:
    prints = fingerprints(X)
    tested, places = np.unique(prints[test_rows], return_inverse=True)
    losses = np.bincount(places, test_losses) / np.bincount(places)
    record = SeenRows(seen=np.unique(prints), tested=tested, losses=losses)
    return msgspec.json.encode(record, enc_hook=encode_array)


def fingerprints(X: Array) -> Array:
    """An int64 for each example, from its features alone, since labels get corrected."""
    width = math.prod(X.shape[1:])
    factors = np.frombuffer(hashlib.shake_128(b"milliner").digest(8 * width), "<i8") | 1
    piece = max(1, _VALUES_AT_ONCE // width)
    pieces = (X[start : start + piece].reshape(-1, width) for start in range(0, len(X), piece))
    return np.concatenate([_as_integers(rows) @ factors for rows in pieces])


def _as_integers(rows: Array) -> Array:
    if rows.dtype == np.float32:
        # NaN and zero each have several bit patterns.
        rows = np.where(np.isnan(rows), np.float32(np.inf), rows + np.float32(0)).view(np.int32)
    return rows.astype(np.int64)


def objections_to(
    new_losses: Array, test: Examples, live: Manifest, store: Store, threads: int
) -> list[str]:
    """`test` is the new model's test set, read by live's schema, and `new_losses` its losses."""
    old_losses = _fair_losses(test, live, store, threads)
    judged = ~np.isnan(old_losses)
    if judged.sum() < _FEWEST_ROWS:
        return []
    old, new = old_losses[judged], new_losses[judged]
    rise = mean_with_interval(new - old, None if test.groups is None else test.groups[judged])
    if rise.low <= 0 or rise.value <= _SMALLEST_RISE * old.mean():
        return []
    return [
        f"it is measurably worse than live version {live.version}, with a cost of {new.mean():.4g} "
        f"against {old.mean():.4g} on {len(old):,} rows that neither had learned from"
    ]


def _fair_losses(test: Examples, live: Manifest, store: Store, threads: int) -> Array:
    """Live's loss on each row, or NaN where it has none that was measured unseen."""
    losses = np.full(len(test), np.nan)
    if ROWS_FILE not in live.files:
        return losses
    record = decode_versioned(store.read(live, ROWS_FILE), SeenRows, FORMAT, ROWS_FILE)
    prints = fingerprints(test.X)
    tested = np.isin(prints, record.tested)
    losses[tested] = record.losses[np.searchsorted(record.tested, prints[tested])]

    fresh = ~np.isin(prints, record.seen)
    if fresh.any():
        unseen = test.take(fresh)
        predictor = load_description(store, live).predictor
        measured = row_losses(scores_of(predictor, unseen.X, threads), unseen)
        # Live went on to learn from its test rows and the new model has not yet: allow for that.
        head_start = record.losses.mean() / max(measured.mean(), 1e-300)
        losses[fresh] = measured * np.clip(head_start, 1, _LARGEST_HEAD_START)
    return losses
