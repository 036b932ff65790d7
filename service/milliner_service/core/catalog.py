"""The versions that a worker serves, kept in step with the store."""

import contextlib
import hashlib
import random
import threading
import time
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from operator import attrgetter

from msgspec import Struct

from milliner_models.errors import (
    DamagedModel,
    MillinerError,
    NotFound,
    StoreUnavailable,
    suggestion,
)
from milliner_models.store import LIVE, Labels, Manifest
from milliner_models.store.records import Canary
from milliner_models.store.store import lost_labels
from milliner_service.core.mirror import Mirror
from milliner_service.core.model_version import LoadOptions, ModelVersion
from milliner_service.core.snapshot import KEYS, STORE, Snapshot, StoredModel
from milliner_service.core.version_policy import plan
from milliner_service.errors import Unavailable
from milliner_service.telemetry.logs import log, log_fault

# Versions with no label are loaded when asked for. A model keeps this many, for this long.
_MOST_ON_DEMAND, _ON_DEMAND_SECONDS = 2, 300
# Each read of a bucket costs. Unless its listing changes, a version that failed waits this long.
_DAMAGED_SECONDS, _UNREAD_SECONDS = 600, 3


class Failure(Struct, frozen=True):
    reason: str
    retry_at: float


class Routing(Struct, frozen=True):
    """All that is served under one name. It is replaced whole, so readers need no lock."""

    wanted: dict[str, int] = {}
    labels: dict[str, int] = {}
    canaries: dict[str, Canary] = {}
    versions: dict[int, ModelVersion] = {}
    failures: dict[int, Failure] = {}
    shadow: int | None = None

    @property
    def is_provisional(self) -> bool:
        return any(model.is_provisional for model in self.versions.values())

    @property
    def representative(self) -> ModelVersion:
        """The live version, or else the latest that has a label. There must be one."""
        return self.versions[self.labels.get(LIVE) or max(self.labels.values())]


class Catalog:
    def __init__(self, store: Mirror, options: LoadOptions) -> None:
        self.store, self.options = store, options
        self.models: dict[str, Routing] = {}
        # While this holds, versions load without kernels. The next `follow` replaces those.
        self.is_hurried = False
        # For each live version that has one, its shadow.
        self.shadows: dict[ModelVersion, ModelVersion] = {}
        self._on_demand: dict[str, dict[int, ModelVersion]] = {}
        self._changing = threading.Lock()
        # A model that takes long to load holds up no other's promotion.
        self._sync_threads = ThreadPoolExecutor(4, thread_name_prefix="catalog")
        self._syncing: dict[str, Future[None]] = {}
        self._snapshot = Snapshot()
        # What each model's last sync began from, and the faults of ours that have been logged.
        self._synced: dict[str, tuple[StoredModel, str | None]] = {}
        self._logged: set[tuple[str, type]] = set()

    @property
    def ready(self) -> bool:
        """The store has been read, and if it wants anything served, something is."""
        snapshot = self._snapshot
        if any(routing.labels for routing in self.models.values()):
            return True
        is_wanted = any(model.labels.labels for model in snapshot.models.values())
        return not (snapshot.root is None or is_wanted or snapshot.faults.keys() - {KEYS, STORE})

    @property
    def is_provisional(self) -> bool:
        return any(routing.is_provisional for routing in self.models.values())

    def loaded(
        self, name: str, version: int | str | None, device: bytes | None
    ) -> ModelVersion | None:
        """The version for a number, a label or None, if that is known without reading the store."""
        if (routing := self.models.get(name)) is None:
            return None
        if version is None and not routing.canaries:
            return routing.versions.get(routing.labels.get(LIVE, 0))
        if isinstance(version, int):
            if model := self._on_demand.get(name, {}).get(version):
                model.last_used = time.monotonic()
            return routing.versions.get(version, model)
        canary = routing.canaries.get(label := version or LIVE)
        if canary and _percentile(name, canary.version, device) < canary.percent:
            return routing.versions[canary.version]
        return routing.versions.get(routing.labels.get(label, 0))

    def find(self, name: str, version: int | str | None, device: bytes | None) -> ModelVersion:
        """As `loaded`, but reads the store if it must, and may give a version yet to be loaded."""
        if model := self.loaded(name, version, device):
            return model
        snapshot = self._snapshot
        if (routing := self.models.get(name)) is None:
            if snapshot.root is None or name in snapshot.models or name in snapshot.faults:
                raise Unavailable(f"{name[:100]!r} has not been loaded.", code="model_unavailable")
            message = f"There is no model called {name[:100]!r}.{suggestion(name, self.models)}"
            raise NotFound(message, code="model_not_found")
        if isinstance(version, int):
            return self._find_on_demand(name, version)
        if (number := routing.wanted.get(label := version or LIVE)) is None:
            if name in snapshot.models and snapshot.models[name].labels.lost:
                raise Unavailable(lost_labels(name), code="model_unavailable")
            message = f"{name} has no version labelled {label[:100]!r}."
            raise NotFound(message, code="label_not_found")
        failure = routing.failures.get(number)
        state = f"cannot be loaded. {failure.reason}" if failure else "is being loaded."
        raise Unavailable(f"{name} version {number} {state}", code="model_unavailable")

    def follow(self, snapshot: Snapshot, wait: bool = False) -> None:
        """Start to bring each model up to date with the store; with `wait`, return once all are."""
        self._snapshot = snapshot
        for name in snapshot.models.keys() | self._syncing.keys():
            if name in self._syncing and not self._syncing[name].done():
                continue
            if name not in snapshot.models:
                del self._syncing[name]
                self._publish(name, None)
                self.store.keep_only(name, set())
                continue
            stored = snapshot.models[name], snapshot.revisions.get(name)
            changed, self._synced[name] = stored != self._synced.get(name), stored
            routing = self.models.get(name, Routing())
            if changed or routing.failures or routing.is_provisional or self._on_demand.get(name):
                sync = self._sync_threads.submit(self._sync_guarded, name, *stored, changed)
                self._syncing[name] = sync
        if wait:
            futures.wait(self._syncing.values())

    def _sync_guarded(
        self, name: str, stored: StoredModel, revision: str | None, changed: bool
    ) -> None:
        """Whatever goes wrong, what is served stays, and the next poll tries again."""
        try:
            # A folder has no revisions, and costs nothing to look at.
            self._evict_on_demand(name, stored.labels, changed or revision is None)
            self._sync(name, stored, changed)
        except Exception as error:
            self._synced.pop(name, None)
            if (name, type(error)) not in self._logged:
                self._logged.add((name, type(error)))
                log_fault(error, "internal_error", model=name)

    def _sync(self, name: str, stored: StoredModel, changed: bool) -> None:
        wanted, routing = stored.labels, self.models.get(name, Routing())
        loaded, now = dict(routing.versions), time.monotonic()
        concerned = {*wanted.in_use, *loaded, *(wanted.history if routing.failures else ())}
        failures = {v: failure for v, failure in routing.failures.items() if v in concerned}
        broken = {v for v, failure in failures.items() if failure.retry_at > now and not changed}
        for version in loaded.keys() - broken:
            # A store that was deleted and filled again reuses numbers.
            is_listed = version in wanted.in_use and version in stored.manifests
            manifest = self._manifest(name, version) if is_listed else None
            if loaded[version].is_provisional or manifest not in (None, loaded[version].manifest):
                self._load(name, version, loaded, failures)
        while True:
            step = plan(wanted, routing.labels, loaded.keys(), broken)
            used = {*step.labels.values(), *(canary.version for canary in step.canaries.values())}
            kept = {v: model for v, model in loaded.items() if v in used | wanted.in_use}
            served = step.labels, step.canaries, kept
            routing = Routing(wanted.labels, *served, dict(failures), step.shadow)
            self._publish(name, routing)
            if step.load is None:
                self.store.keep_only(name, {*kept, *wanted.in_use, *self._on_demand.get(name, ())})
                return
            if not self._load(name, step.load, loaded, failures):
                broken.add(step.load)

    def _load(
        self, name: str, version: int, loaded: dict[int, ModelVersion], failures: dict[int, Failure]
    ) -> bool:
        start, fields = time.monotonic(), {"model": name, "version": version}
        try:
            loaded[version] = self._loaded(self.store.manifest(name, version))
        except Exception as error:
            # Callers see the reason, so it says nothing of where the store is.
            reason = f"Loading it raised {type(error).__name__}."
            if isinstance(error, MillinerError) and not isinstance(
                error, NotFound | StoreUnavailable
            ):
                reason = str(error)
            if version not in failures or failures[version].reason != reason:
                log.error("version_broken", extra={"fields": {**fields, "error": str(error)}})
                if not isinstance(error, MillinerError):
                    log_fault(error, "internal_error", **fields)
            # Its files may still be arriving, so it is retried, for at most a fifth of the time.
            now = time.monotonic()
            pause = min(60, 4 * (now - start))
            if name in self._snapshot.revisions:
                is_damaged = isinstance(error, DamagedModel | NotFound)
                pause = max(pause, _DAMAGED_SECONDS if is_damaged else _UNREAD_SECONDS)
            failures[version] = Failure(reason, now + pause)
            # Workers that start later will refuse it, and all must serve the same version.
            is_provisional = version in loaded and loaded[version].is_provisional
            if is_provisional and isinstance(error, DamagedModel):
                del loaded[version]
            return False
        failures.pop(version, None)
        return True

    def _loaded(self, manifest: Manifest) -> ModelVersion:
        if self.is_hurried and manifest.starts_on_onnx:
            # A server does not otherwise need model.onnx, so no fault in it breaks the version.
            with contextlib.suppress(Exception):
                return ModelVersion(self.store, manifest, self.options, is_provisional=True).load()
        return ModelVersion(self.store, manifest, self.options).load()

    def _publish(self, name: str, routing: Routing | None) -> None:
        with self._changing:
            before, after = self.models.get(name, Routing()), routing or Routing()
            others = {other: kept for other, kept in self.models.items() if other != name}
            self.models = others | {name: routing} if routing else others
            self.shadows = {
                each.versions[each.labels[LIVE]]: each.versions[each.shadow]
                for each in self.models.values()
                if each.shadow
            }
            if routing is None:
                self._on_demand.pop(name, None)
                self._synced.pop(name, None)
        served = attrgetter("labels", "canaries", "shadow")
        if served(before) != served(after):
            canaries = {label: [c.version, c.percent] for label, c in after.canaries.items()}
            fields = {"model": name, "labels": after.labels, "canaries": canaries}
            shadow = {"shadow": after.shadow} if after.shadow else {}
            log.info("serving", extra={"fields": fields | shadow})

    def _find_on_demand(self, name: str, version: int) -> ModelVersion:
        manifest = self._manifest(name, version) if self.store.has_version(name, version) else None
        if manifest is None:
            raise NotFound(f"{name} has no version {version}.", code="version_not_found")
        with self._changing:
            kept = self._on_demand.get(name, {})
            model = kept.get(version) or ModelVersion(self.store, manifest, self.options)
            latest = sorted({model, *kept.values()}, key=lambda m: m.last_used)[-_MOST_ON_DEMAND:]
            self._on_demand[name] = {other.version: other for other in latest}
        return model

    def _evict_on_demand(self, name: str, wanted: Labels, may_differ: bool) -> None:
        for version, model in self._on_demand.get(name, {}).items():
            idle, differs = time.monotonic() - model.last_used > _ON_DEMAND_SECONDS, False
            with contextlib.suppress(StoreUnavailable):
                differs = may_differ and self._manifest(name, version) != model.manifest
            if idle or differs or version in wanted.in_use:
                with self._changing:
                    others = self._on_demand[name].items()
                    self._on_demand[name] = {v: other for v, other in others if v != version}

    def _manifest(self, name: str, version: int) -> Manifest | None:
        try:
            return self.store.manifest(name, version)
        except StoreUnavailable:
            raise
        except MillinerError:
            return None


def _percentile(name: str, version: int, device: bytes | None) -> float:
    """Where a caller falls, from 0 to 100. A device's place is fixed for each canary version."""
    if not device:
        return 100 * random.random()
    place = hashlib.blake2b(f"{name}/{version}/".encode() + device, digest_size=4).digest()
    return 100 * int.from_bytes(place) / 2**32
