"""Whether a retrained model is measurably worse than the live one.

A live model has learned from most of the rows that a retrain brings, and would be flattered by
them. So each version stores `rows.json`, with which only these test rows are judged: those that
live never saw, and those that its own test set held, with the loss that was measured then.
"""

from dataclasses import replace

import msgspec
import numpy as np

from milliner_models.columns.matching import Vocabulary
from milliner_models.runtimes.described import load_description
from milliner_models.spec.arrays import Array, encode_array
from milliner_models.spec.schema import TableInput
from milliner_models.spec.versioned import decode_versioned
from milliner_models.store import Manifest, Store
from milliner_training.core.examples import Examples
from milliner_training.core.fingerprints import fingerprints
from milliner_training.core.metrics import Scores, mean_with_interval, predict_scores, row_losses
from milliner_training.pipeline.trained import Trained

ROWS_FILE = "rows.json"
FORMAT = 1

_FEWEST_ROWS = 10
# A rise in cost smaller than this fraction is not worth holding a model for.
_SMALLEST_RISE = 0.02


class SeenRows(msgspec.Struct, frozen=True, kw_only=True):
    """Sorted fingerprints of a version's rows, and each tested one's mean held-out loss."""

    format: int = FORMAT
    seen: Array
    tested: Array
    losses: Array


def record_rows(X: Array, test_rows: Array, test_losses: Array) -> bytes:
    hashes = fingerprints(X)
    tested, places = np.unique(hashes[test_rows], return_inverse=True)
    losses = np.bincount(places, test_losses) / np.bincount(places)
    # np.unique hashes before it sorts, which takes ten times as long.
    hashes.sort()
    seen = hashes[np.append(True, hashes[1:] != hashes[:-1])]
    record = SeenRows(seen=seen, tested=tested, losses=losses)
    return msgspec.json.encode(record, enc_hook=encode_array)


def was_trained_on(store: Store, manifest: Manifest, X: Array) -> Array:
    """For each example, whether this version is known to have learned from it."""
    if ROWS_FILE not in manifest.files:
        return np.zeros(len(X), bool)
    return np.isin(fingerprints(X), _read_record(store, manifest).seen)


def _read_record(store: Store, manifest: Manifest) -> SeenRows:
    return decode_versioned(store.read(manifest, ROWS_FILE), SeenRows, FORMAT, ROWS_FILE)


def objections_to(trained: Trained, store: Store, threads: int, live: Manifest) -> list[str]:
    new_losses, test, source = trained.test_losses, trained.test, trained.dataset.input
    if ROWS_FILE not in live.files:
        return []
    if isinstance(source, TableInput) and isinstance(live.input, TableInput):
        test = replace(test, X=_recoded(test.X, source, live.input))
    elif source != live.input:
        return []
    old_losses = _held_out_losses(test, trained.learned_fraction, live, store, threads)
    judged = ~np.isnan(old_losses)
    if judged.sum() < _FEWEST_ROWS:
        return _objections_by_own_tests(new_losses, test, live)
    old, new = old_losses[judged], new_losses[judged]
    rise = mean_with_interval(new - old, None if test.groups is None else test.groups[judged])
    if rise.low <= 0 or rise.value <= _SMALLEST_RISE * old.mean():
        return []
    return [
        f"it is measurably worse than live version {live.version}, with a cost of {new.mean():.4g} "
        f"against {old.mean():.4g} on {len(old):,} rows that neither had learned from"
    ]


def _objections_by_own_tests(new_losses: Array, test: Examples, live: Manifest) -> list[str]:
    """Two test sets from one small table share few rows, so each model is judged on its own."""
    old = msgspec.convert(live.origin["test"], Scores)
    new = mean_with_interval(new_losses, test.groups)
    too_few = min(len(test), old.rows) < _FEWEST_ROWS
    if too_few or new.low <= old.cost.high or new.value <= (1 + _SMALLEST_RISE) * old.cost.value:
        return []
    return [
        f"it is measurably worse than live version {live.version}, with a cost of {new.value:.4g} "
        f"against {old.cost.value:.4g}, each on its own test rows"
    ]


def _recoded(X: Array, new: TableInput, old: TableInput) -> Array:
    """The same rows as the old version reads them, with its category codes and offsets."""
    X = X.copy()
    for values, now, before in zip(X.T, new.columns, old.columns, strict=True):
        if now.categories != before.categories:
            places = map(Vocabulary(before.categories).find, now.categories)
            codes = np.array([*places, None], np.float32)
            values[:] = codes[np.fmax(values, -1).astype(np.int64)]
        elif now.offset != before.offset:
            values[:] = values.astype(np.float64) + (now.offset - before.offset)
    return X


def _held_out_losses(
    test: Examples, learned_fraction: float, live: Manifest, store: Store, threads: int
) -> Array:
    """Live's loss on each row, or NaN where it has none that was measured unseen."""
    losses = np.full(len(test), np.nan)
    record = _read_record(store, live)
    hashes = fingerprints(test.X)
    tested = np.isin(hashes, record.tested)
    losses[tested] = record.losses[np.searchsorted(record.tested, hashes[tested])]

    fresh = ~np.isin(hashes, record.seen)
    if fresh.any():
        unseen = test.take(fresh)
        predictor = load_description(store, live).predictor
        measured = row_losses(predict_scores(predictor, unseen.X, threads), unseen)
        # Live was refitted on all its rows, and the new model has not been yet. So live's losses
        # are scaled up to its own held-out ones, by no more than that ratio of rows.
        head_start = record.losses.mean() / max(measured.mean(), 1e-300)
        losses[fresh] = measured * np.clip(head_start, 1, 1 / learned_fraction)
    return losses
