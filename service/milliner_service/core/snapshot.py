"""What a server knows of its store, and how each reading of the store changes that.

What cannot be read, or has gone in a way that nobody is likely to have meant, stays as it was and
is reported as a fault.
"""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from milliner_models.errors import MillinerError, StoreUnavailable
from milliner_models.spec.names import NAME
from milliner_models.store import Labels, Store
from milliner_models.store.records import KEYS_FILE, Root
from milliner_models.store.store import lost_labels
from milliner_service.core.keys import Key, read_keys

# What a fault concerns, if not a model. Neither is a valid model name.
STORE, KEYS = "(store)", "(keys)"


class Fault(Struct, frozen=True):
    # Anybody may see the code. The message may say where the store is, so it is for the log.
    code: str
    message: str


KEYS_LOST = Fault(
    "keys_lost",
    f"The store has had API keys, and its {KEYS_FILE} is gone. Restore the file, make a key with "
    "`milliner keys create`, or pass --no-auth to let anybody in.",
)
_REPLACED = "Restart the server if that is meant, and delete its --local-copy if it has one."


class StoredModel(Struct, frozen=True):
    labels: Labels
    # The text of the manifest of each version that is labelled, or that live may fall back on.
    manifests: dict[int, bytes]


class Snapshot(Struct, frozen=True, kw_only=True):
    # None until the store has been read.
    root: Root | None = None
    models: dict[str, StoredModel] = {}
    # None if no file of keys has been read.
    keys: list[Key] | None = None
    faults: dict[str, Fault] = {}
    # For a bucket: the root file before the last listing, the digest of each folder in that, and
    # when the next is due.
    root_at_listing: Root | None = None
    revisions: dict[str, str] = {}
    list_at: float = 0


class _Reading(NamedTuple):
    model: StoredModel | None
    fault: Fault | None = None


def with_outage(known: Snapshot, code: str, message: str) -> Snapshot:
    return replace(known, faults=known.faults | {STORE: Fault(code, message)})


def read_snapshot(store: Store, known: Snapshot, revisions: Mapping[str, str] | None) -> Snapshot:
    """Reads the models whose `revisions` have changed; with None, all of them."""
    readings = _read_models(store, known, revisions)
    models = {name: found.model for name, found in readings.items() if found.model}
    faults = {name: found.fault for name, found in readings.items() if found.fault}
    # Read last, so that a store that comes or goes meanwhile shows no model without its keys.
    try:
        keys = read_keys(store)
    except MillinerError as error:
        keys, faults[KEYS] = known.keys, Fault(error.code, str(error))
    root = store.root()

    is_same = known.root is not None and known.root.id == root.id
    if keys is None and KEYS not in faults:
        # An unmounted folder is empty, until a scheduled training makes a new store in it.
        is_empty = not (models or faults or root.id)
        if (is_empty and known.models) or (known.keys is not None and (is_empty or not is_same)):
            message = f"The store at {store.location} is empty, or another is in its place."
            return with_outage(known, "store_gone", f"{message} {_REPLACED}")
        if known.keys is not None or root.has_had_keys:
            keys, faults[KEYS] = known.keys, KEYS_LOST

    is_same = is_same or any(_shares_a_version(m, known.models.get(n)) for n, m in models.items())
    for name in known.models.keys() - models.keys():
        gone = Fault("model_gone", f"Another store, without {name}, is in place. {_REPLACED}")
        if not is_same or known.faults.get(name) == gone:
            models[name], faults[name] = known.models[name], gone
    unread = {name for name, fault in faults.items() if fault.code == StoreUnavailable.code}
    read = {name: digest for name, digest in (revisions or {}).items() if name not in unread}
    return Snapshot(root=root, models=models, keys=keys, faults=faults, revisions=read)


def _read_models(
    store: Store, known: Snapshot, revisions: Mapping[str, str] | None
) -> dict[str, _Reading]:
    def read(name: str) -> _Reading:
        if revisions and revisions[name] == known.revisions.get(name):
            return _Reading(known.models.get(name), known.faults.get(name))
        try:
            return _read_model(store, name, known.models.get(name))
        except MillinerError as error:
            return _Reading(known.models.get(name), Fault(error.code, str(error)))

    if revisions is None:
        return {name: read(name) for name in store.names()}
    names = list(filter(NAME.fullmatch, revisions))
    with ThreadPoolExecutor(8, thread_name_prefix="store") as pool:
        return dict(zip(names, pool.map(read, names), strict=True))


def _read_model(store: Store, name: str, known: StoredModel | None) -> _Reading:
    labels, fault = store.labels(name), None
    if labels == Labels():
        return _Reading(None)
    if labels.lost:
        if known:
            labels = replace(known.labels, labels=known.labels.labels | labels.labels, lost=True)
        last_seen = ", ".join(f"{label} = {version}" for label, version in labels.labels.items())
        fault = Fault("labels_lost", f"{lost_labels(name)} Still served: {last_seen or 'none'}.")
    manifests = {}
    for version in labels.in_use | set(labels.history):
        if text := store.manifest_text(name, version) or (known and known.manifests.get(version)):
            manifests[version] = text
    return _Reading(StoredModel(labels, manifests), fault)


def _shares_a_version(model: StoredModel, other: StoredModel | None) -> bool:
    return other is not None and not model.manifests.items().isdisjoint(other.manifests.items())
