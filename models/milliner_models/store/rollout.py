"""Moving labels: what becomes live, what is held, and what may be deleted."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from milliner_models.errors import InvalidInput, MillinerError, NotFound, Refused
from milliner_models.spec.names import check_name
from milliner_models.store.compatibility import breaking_changes
from milliner_models.store.records import LIVE, Canary, Labels, Manifest
from milliner_models.store.store import Store, lost_labels

# How many times in a row `rollback` can step back. `prune` spares these versions.
ROLLBACK_DEPTH = 3
# Where it cannot be told whether a writer lives, it is taken for dead after this long.
ABANDONED_SECONDS = 3600

Objections = Callable[[Manifest], Sequence[str]]


class Published(Struct, frozen=True):
    """A stored version, and why it was held if it did not become live."""

    name: str
    version: int
    promoted: bool
    reasons: list[str]

    def __str__(self) -> str:
        if self.promoted:
            return f"{self.name} version {self.version} is live."
        return (
            f"{self.name} version {self.version} is stored but held: {'; '.join(self.reasons)}.\n"
            f"To make it live: milliner promote {self.name} {self.version}"
        )


def release(
    store: Store,
    new: Manifest,
    *,
    promote: bool = True,
    faults: Sequence[str] = (),
    objections: Objections | None = None,
) -> Published:
    """Make a new version live unless it must be held.

    `faults` hold it even if none is live. `objections` sees the live manifest.
    """

    def change(labels: Labels) -> list[str]:
        reasons = [] if promote else ["--no-promote was given"]
        reasons += faults
        if new.version in labels.pruned:
            reasons.append("it was pruned in the meantime")
        if labels.lost:
            reasons.append("labels.json was lost, so there is no live version to check it against")
        elif labels.rolled_back:
            reasons.append("live was set by a rollback, and nothing has been promoted since")
        if canary := labels.canaries.get(LIVE):
            reasons.append(f"version {canary.version} is being tried as a canary")
        if LIVE in labels.labels:
            reasons += _worse_than_live(store, new, labels.labels[LIVE], objections)
        if not reasons:
            _point(labels, LIVE, new.version)
        return reasons

    reasons = store.change_labels(new.name, change)
    return Published(new.name, new.version, not reasons, reasons)


def _worse_than_live(
    store: Store, new: Manifest, version: int, objections: Objections | None
) -> list[str]:
    if version > new.version:
        return [f"the later version {version} became live in the meantime"]
    try:
        live = store.manifest(new.name, version)
        if changes := breaking_changes(live, new):
            return [f"it would break callers ({'; '.join(changes)}), so promoting needs --force"]
        if live.rows and new.rows and new.rows < live.rows / 2:
            return [f"it learned from {new.rows:,} rows, under half of live's {live.rows:,}"]
        return list(objections(live)) if objections else []
    except MillinerError as error:
        return [f"it cannot be compared with live ({error})"]


def promote(
    store: Store,
    name: str,
    version: int,
    *,
    label: str = LIVE,
    canary: float | None = None,
    force: bool = False,
) -> Labels:
    """Point a label at a version or, with `canary`, send it that percentage of the calls."""
    if check_name(label, "label").isdigit():
        raise InvalidInput(f"The label {label!r} would be taken for a version number.")
    if canary is not None and not 0 <= canary <= 100:
        raise InvalidInput(f"A canary's share is a percentage from 0 to 100, not {canary:g}.")
    manifest = _verified(store, name, version)

    def change(labels: Labels) -> Labels:
        _refuse_if_pruned(name, version, labels)
        current = labels.labels.get(label)
        if canary == 0 and current is not None:
            labels.canaries.pop(label, None)
            return labels
        if current is not None and not force:
            _refuse_if_breaking(store.manifest(name, current), manifest, label)
        if canary is None or canary == 100:
            _point(labels, label, version)
        elif current is None or current == version:
            raise Refused(f"A canary shares calls with another version, and {label!r} has none.")
        else:
            labels.canaries[label] = Canary(version, canary)
        return labels

    return store.change_labels(name, change)


def set_shadow(store: Store, name: str, version: int, *, force: bool = False) -> Labels:
    """Have servers run a version on live's requests, in place of any other shadow."""
    manifest = _verified(store, name, version)

    def change(labels: Labels) -> Labels:
        _refuse_if_pruned(name, version, labels)
        if (live := labels.labels.get(LIVE)) in (None, version):
            raise Refused(f"A shadow follows another version that is live, and {name} has none.")
        if not force:
            _refuse_if_breaking(store.manifest(name, live), manifest, LIVE)
        labels.shadow = version
        return labels

    return store.change_labels(name, change)


def end_shadow(store: Store, name: str, version: int) -> Labels:
    store.check_exists(name)

    def change(labels: Labels) -> Labels:
        if labels.shadow not in (None, version):
            raise Refused(f"The shadow of {name} is version {labels.shadow}, not {version}.")
        labels.shadow = None
        return labels

    return store.change_labels(name, change)


def rollback(store: Store, name: str) -> Labels:
    """End live's canary if there is one, else make the version before it live again."""
    store.check_exists(name)

    def change(labels: Labels) -> Labels:
        _refuse_if_lost(name, labels)
        if labels.canaries.pop(LIVE, None) is None:
            if not labels.history:
                raise Refused(f"{name} has no earlier live version to go back to.")
            labels.labels[LIVE] = _verified(store, name, labels.history.pop()).version
            labels.shadow = None if labels.shadow == labels.labels[LIVE] else labels.shadow
        labels.rolled_back = True
        return labels

    return store.change_labels(name, change)


def prune(store: Store, name: str, keep: int) -> list[int]:
    """Delete all but the newest `keep` versions, sparing labelled ones and rollback targets.

    What dead writers left goes too: half-written versions and temporary files.
    """
    if keep < 1:
        raise InvalidInput(f"--keep must be at least 1, not {keep}.")
    folders, versions = store.version_folders(name), store.versions(name)
    if not folders:
        store.check_exists(name)
    abandoned = [
        version
        for version in sorted({*folders} - {*versions})
        if store.backend.idle_seconds(f"{name}/{version}") > ABANDONED_SECONDS
        and not store.manifest_text(name, version)
    ]
    unwanted = {*versions[:-keep], *abandoned}

    # Marked first, so that no version can be promoted while its files are being deleted.
    def mark(labels: Labels) -> list[int]:
        _refuse_if_lost(name, labels)
        doomed = unwanted - labels.in_use - set(labels.history)
        labels.pruned = sorted({*labels.pruned, *doomed} & set(store.version_folders(name)))
        labels.last_version = max([labels.last_version, *folders])
        return labels.pruned

    pruned = store.change_labels(name, mark, repeatable=True)
    for version in pruned:
        store.backend.delete_folder(f"{name}/{version}")
    for folder in ("", name, *(f"{name}/{version}" for version in versions)):
        store.backend.delete_drafts(folder)
    if pruned:
        store.announce()
    return [version for version in pruned if version in unwanted]


def _point(labels: Labels, label: str, version: int) -> None:
    previous = labels.labels.get(label)
    labels.labels[label] = version
    labels.canaries.pop(label, None)
    if label == LIVE:
        labels.rolled_back = labels.lost = False
        labels.shadow = None if labels.shadow == version else labels.shadow
        if previous is not None and previous != version:
            labels.history = [*labels.history, previous][-ROLLBACK_DEPTH:]


def _refuse_if_pruned(name: str, version: int, labels: Labels) -> None:
    if version in labels.pruned:
        raise NotFound(f"{name} version {version} was pruned.", code="version_not_found")


def _refuse_if_lost(name: str, labels: Labels) -> None:
    if labels.lost:
        raise Refused(lost_labels(name), code="labels_lost")


def _refuse_if_breaking(current: Manifest, new: Manifest, label: str) -> None:
    if changes := breaking_changes(current, new):
        raise Refused(
            f"Version {new.version} would break callers of {label!r}: {'; '.join(changes)}. "
            "Give it a label of its own with --label, or pass --force.",
            code="breaking_change",
        )


def _verified(store: Store, name: str, version: int) -> Manifest:
    manifest = store.manifest(name, version)
    for file in manifest.files:
        store.read(manifest, file)
    return manifest
