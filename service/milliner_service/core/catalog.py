"""The versions that a worker serves, kept in step with the store."""

import hashlib
import random
import threading
import time
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from msgspec import Struct

from milliner_models.errors import MillinerError, NotFound, StoreUnavailable, suggestion
from milliner_models.store import LIVE, Labels, Manifest, Store
from milliner_models.store.records import Canary
from milliner_service.core.model_version import LoadOptions, ModelVersion
from milliner_service.core.version_policy import plan
from milliner_service.errors import Unavailable
from milliner_service.telemetry.logs import log, log_fault

POLL_SECONDS = 0.5
# Versions with no label are loaded when asked for. A model keeps this many, for this long.
_MOST_ON_DEMAND, _ON_DEMAND_SECONDS = 2, 300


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


class Catalog:
    def __init__(self, store: Store, options: LoadOptions) -> None:
        self.store, self._options = store, options
        self.models: dict[str, Routing] = {}
        self._on_demand: dict[str, dict[int, ModelVersion]] = {}
        self._changing = threading.Lock()
        # A model that takes long to load holds up no other's promotion.
        self._sync_threads = ThreadPoolExecutor(4, thread_name_prefix="catalog")
        self._syncing: dict[str, Future[None]] = {}
        self._errors: dict[str, str] = {}
        self._listed = False

    @property
    def ready(self) -> bool:
        """The store has been read, and if it wants anything served, something is."""
        models = self.models.values()
        return self._listed and (any(m.labels for m in models) or not any(m.wanted for m in models))

    def loaded(
        self, name: str, version: int | str | None, device: bytes | None
    ) -> ModelVersion | None:
        """The version for a number, a label or None, if that is known without reading the store."""
        if (routing := self.models.get(name)) is None:
            return None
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
        if (routing := self.models.get(name)) is None:
            if not self._listed or name in self._syncing:
                raise Unavailable(f"{name[:100]!r} has not been loaded.", code="model_unavailable")
            message = f"There is no model called {name[:100]!r}.{suggestion(name, self.models)}"
            raise NotFound(message, code="model_not_found")
        if isinstance(version, int):
            return self._find_on_demand(name, version)
        if (number := routing.wanted.get(label := version or LIVE)) is None:
            message = f"{name} has no version labelled {label[:100]!r}."
            raise NotFound(message, code="label_not_found")
        failure = routing.failures.get(number)
        state = f"cannot be loaded. {failure.reason}" if failure else "is being loaded."
        raise Unavailable(f"{name} version {number} {state}", code="model_unavailable")

    def refresh(self, wait: bool = False) -> None:
        """Start to bring each model up to date with the store; with `wait`, return once all are."""
        self.guarded("store", self._sync_all)
        if wait:
            futures.wait(self._syncing.values())

    def guarded(self, subject: str, read: Callable[[], None]) -> None:
        """Whatever goes wrong with the store, what is served stays. Each error is logged once."""
        try:
            # A folder that is not mounted looks just like a store with nothing in it.
            folder = "://" not in self.store.location and Path(self.store.location).expanduser()
            if self.models and folder and not folder.is_dir():
                raise StoreUnavailable(f"The store at {folder} is gone.")
            read()
        except Exception as error:
            if self._errors.get(subject) != str(error):
                fields = {"subject": subject, "error": str(error)}
                log.error("store_unreadable", extra={"fields": fields})
            self._errors[subject] = str(error)
        else:
            if self._errors.pop(subject, None):
                log.info("store_readable", extra={"fields": {"subject": subject}})

    def _sync_all(self) -> None:
        names = set(self.store.names())
        for name in names | self._syncing.keys():
            if name in self._syncing and not self._syncing[name].done():
                continue
            if name in names:
                self._syncing[name] = self._sync_threads.submit(self._sync_guarded, name)
            else:
                del self._syncing[name]
                self._publish(name, None)
        self._listed = True

    def _sync_guarded(self, name: str) -> None:
        self.guarded(f"model {name}", lambda: self._sync(name))

    def _sync(self, name: str) -> None:
        wanted, routing = self.store.labels(name), self.models.get(name, Routing())
        loaded, now = dict(routing.versions), time.monotonic()
        concerned = wanted.in_use | set(wanted.history if routing.failures else ())
        failures = {v: failure for v, failure in routing.failures.items() if v in concerned}
        broken = {version for version, failure in failures.items() if failure.retry_at > now}
        self._evict_on_demand(name, wanted)
        # A store that was deleted and filled again reuses numbers.
        for version in wanted.in_use & loaded.keys() - broken:
            if self._manifest(name, version) not in (None, loaded[version].manifest):
                self._load(name, version, loaded, failures)
        while True:
            step = plan(wanted, routing.labels, loaded.keys(), broken)
            used = {*step.labels.values(), *(canary.version for canary in step.canaries.values())}
            kept = {v: model for v, model in loaded.items() if v in used | wanted.in_use}
            routing = Routing(wanted.labels, step.labels, step.canaries, kept, dict(failures))
            self._publish(name, routing)
            if step.load is None:
                return
            if not self._load(name, step.load, loaded, failures):
                broken.add(step.load)

    def _load(
        self, name: str, version: int, loaded: dict[int, ModelVersion], failures: dict[int, Failure]
    ) -> bool:
        start, fields = time.monotonic(), {"model": name, "version": version}
        try:
            manifest = self.store.manifest(name, version)
            loaded[version] = ModelVersion(self.store, manifest, self._options).load()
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
            failures[version] = Failure(reason, now + min(60, 4 * (now - start)))
            return False
        failures.pop(version, None)
        return True

    def _publish(self, name: str, routing: Routing | None) -> None:
        with self._changing:
            before, after = self.models.get(name, Routing()), routing or Routing()
            others = {other: kept for other, kept in self.models.items() if other != name}
            self.models = others | {name: routing} if routing else others
            if routing is None:
                self._on_demand.pop(name, None)
        if (before.labels, before.canaries) != (after.labels, after.canaries):
            canaries = {label: [c.version, c.percent] for label, c in after.canaries.items()}
            fields = {"model": name, "labels": after.labels, "canaries": canaries}
            log.info("serving", extra={"fields": fields})

    def _find_on_demand(self, name: str, version: int) -> ModelVersion:
        listed = version in self.store.version_folders(name)
        manifest = self._manifest(name, version) if listed else None
        if manifest is None:
            raise NotFound(f"{name} has no version {version}.", code="version_not_found")
        with self._changing:
            kept = self._on_demand.get(name, {})
            model = kept.get(version) or ModelVersion(self.store, manifest, self._options)
            latest = sorted({model, *kept.values()}, key=lambda m: m.last_used)[-_MOST_ON_DEMAND:]
            self._on_demand[name] = {other.version: other for other in latest}
        return model

    def _evict_on_demand(self, name: str, wanted: Labels) -> None:
        for version, model in self._on_demand.get(name, {}).items():
            idle = time.monotonic() - model.last_used > _ON_DEMAND_SECONDS
            if idle or version in wanted.in_use or self._manifest(name, version) != model.manifest:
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
