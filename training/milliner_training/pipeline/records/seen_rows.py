"""Which examples a version learned from, and its loss on those that it was tested on."""

import msgspec
import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.store import Manifest, Store
from milliner_training.core.fingerprints import fingerprints
from milliner_training.pipeline.records.files import FORMAT, read_record
from milliner_training.pipeline.trained import Trained

ROWS_FILE = "rows.json"


class SeenRows(msgspec.Struct, frozen=True, kw_only=True):
    """Sorted fingerprints of a version's rows, and each tested one's mean held-out loss."""

    format: int = FORMAT
    seen: Array
    tested: Array
    losses: Array


def record_rows(trained: Trained, hashes: Array) -> SeenRows:
    """`hashes` are the fingerprints of the dataset's examples."""
    own_test = trained.dataset.test
    held = hashes[trained.test_rows] if own_test is None else fingerprints(own_test.X)
    tested, places = np.unique(held, return_inverse=True)
    losses = np.bincount(places, trained.test_losses) / np.bincount(places)
    # np.unique hashes before it sorts, which takes ten times as long.
    ordered = np.sort(hashes)
    seen = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    return SeenRows(seen=seen, tested=tested, losses=losses)


def was_trained_on(store: Store, manifest: Manifest, X: Array) -> Array:
    """For each example, whether this version is known to have learned from it."""
    record = read_record(store, manifest, ROWS_FILE, SeenRows)
    return (
        np.zeros(len(X), bool) if record is None else places_in(record.seen, fingerprints(X)) >= 0
    )


def places_in(ordered: Array, hashes: Array) -> Array:
    """Each fingerprint's place among the sorted ones, or -1."""
    if not len(ordered):
        return np.full(len(hashes), -1)
    places = np.minimum(np.searchsorted(ordered, hashes), len(ordered) - 1)
    return np.where(ordered[places] == hashes, places, -1)
