"""The versions that a worker serves, kept in step with the store."""

import hashlib
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from msgspec import Struct

from milliner_models.errors import MillinerError, NotFound, StoreUnavailable, suggestion
from milliner_models.store import LIVE, Labels, Manifest, Store
from milliner_models.store.records import Canary
from milliner_service.core.served import Served
from milliner_service.core.version_policy import plan
from milliner_service.errors import Unavailable
from milliner_service.telemetry.logs import log, log_fault

POLL_SECONDS = 0.5
# Versions with no label are loaded when asked for. A model keeps this many, for this long.
_VISITORS, _VISIT_SECONDS = 2, 300


class Failure(Struct, frozen=True):
    reason: str
    retry_at: float


class Routing(Struct, frozen=True):
    """All that is served under one name. It is replaced whole, so readers need no lock."""

    wanted: dict[str, int] = {}
    labels: dict[str, int] = {}
    canaries: dict[str, Canary] = {}
    versions: dict[int, Served] = {}
    failures: dict[int, Failure] = {}


class Catalog:
    def __init__(self, store: Store, threads: int, max_rows: int) -> None:
        self.store, self._threads, self._max_rows = store, threads, max_rows
        self.models: dict[str, Routing] = {}
        self._visitors: dict[str, dict[int, Served]] = {}
        self._changing = threading.Lock()
        # A model that takes long to load holds up no other's promotion.
        self._followers = ThreadPoolExecutor(4, thread_name_prefix="catalog")
        self._following: dict[str, Future[None]] = {}
        self._troubles: dict[str, str] = {}
        self._listed = False

    @property
    def ready(self) -> bool:
        """The store has been read, and if it wants anything served, something is."""
        models = self.models.values()
        return self._listed and (any(m.labels for m in models) or not any(m.wanted for m in models))

    def loaded(self, name: str, version: int | str | None, device: bytes | None) -> Served | None:
        """The version that answers for a number, a label or None, if no store is needed to say."""
        if (routing := self.models.get(name)) is None:
            return None
        if isinstance(version, int):
            if visitor := self._visitors.get(name, {}).get(version):
                visitor.last_asked = time.monotonic()
            return routing.versions.get(version, visitor)
        canary = routing.canaries.get(label := version or LIVE)
        if canary and _percentile(name, canary.version, device) < canary.percent:
            return routing.versions[canary.version]
        return routing.versions.get(routing.labels.get(label, 0))

    def find(self, name: str, version: int | str | None, device: bytes | None) -> Served:
        """As `loaded`, but reads the store if it must, and may give a version yet to be loaded."""
        if served := self.loaded(name, version, device):
            return served
        if (routing := self.models.get(name)) is None:
            if not self._listed or name in self._following:
                raise Unavailable(f"{name[:100]!r} has not been loaded.", code="model_unavailable")
            message = f"There is no model called {name[:100]!r}.{suggestion(name, self.models)}"
            raise NotFound(message, code="model_not_found")
        if isinstance(version, int):
            return self._visit(name, version)
        if (number := routing.wanted.get(label := version or LIVE)) is None:
            message = f"{name} has no version labelled {label[:100]!r}."
            raise NotFound(message, code="label_not_found")
        failure = routing.failures.get(number)
        state = f"cannot be loaded. {failure.reason}" if failure else "is being loaded."
        raise Unavailable(f"{name} version {number} {state}", code="model_unavailable")

    def refresh(self, patient: bool = False) -> None:
        """Start to follow each model that is not being followed; if `patient`, wait for all."""
        self.guarded("store", self._follow_all)
        if patient:
            wait(self._following.values())

    def guarded(self, subject: str, read: Callable[[], None]) -> None:
        """Whatever goes wrong with the store, what is served stays. Each trouble logs once."""
        try:
            # A folder that is not mounted looks just like a store with nothing in it.
            folder = "://" not in self.store.location and Path(self.store.location).expanduser()
            if self.models and folder and not folder.is_dir():
                raise StoreUnavailable(f"The store at {folder} is gone.")
            read()
        except Exception as error:
            if self._troubles.get(subject) != str(error):
                fields = {"subject": subject, "error": str(error)}
                log.error("store_unreadable", extra={"fields": fields})
            self._troubles[subject] = str(error)
        else:
            if self._troubles.pop(subject, None):
                log.info("store_readable", extra={"fields": {"subject": subject}})

    def _follow_all(self) -> None:
        names = set(self.store.names())
        for name in names | self._following.keys():
            if name in self._following and not self._following[name].done():
                continue
            if name in names:
                self._following[name] = self._followers.submit(self._follow_guarded, name)
            else:
                del self._following[name]
                self._publish(name, None)
        self._listed = True

    def _follow_guarded(self, name: str) -> None:
        self.guarded(f"model {name}", lambda: self._follow(name))

    def _follow(self, name: str) -> None:
        wanted, routing = self.store.labels(name), self.models.get(name, Routing())
        loaded, now = dict(routing.versions), time.monotonic()
        concerned = wanted.in_use | set(wanted.history if routing.failures else ())
        failures = {v: failure for v, failure in routing.failures.items() if v in concerned}
        broken = {version for version, failure in failures.items() if failure.retry_at > now}
        self._dismiss_visitors(name, wanted)
        # A store that was deleted and filled again reuses numbers.
        for version in wanted.in_use & loaded.keys() - broken:
            if self._manifest(name, version) not in (None, loaded[version].manifest):
                self._load(name, version, loaded, failures)
        while True:
            step = plan(wanted, routing.labels, loaded.keys(), broken)
            used = {*step.labels.values(), *(canary.version for canary in step.canaries.values())}
            kept = {v: served for v, served in loaded.items() if v in used | wanted.in_use}
            routing = Routing(wanted.labels, step.labels, step.canaries, kept, dict(failures))
            self._publish(name, routing)
            if step.load is None:
                return
            if not self._load(name, step.load, loaded, failures):
                broken.add(step.load)

    def _load(
        self, name: str, version: int, loaded: dict[int, Served], failures: dict[int, Failure]
    ) -> bool:
        start, fields = time.monotonic(), {"model": name, "version": version}
        try:
            loaded[version] = self._served(self.store.manifest(name, version)).load()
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
            # Its files may still be arriving, so it is tried again, with a fifth of our time.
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
                self._visitors.pop(name, None)
        if (before.labels, before.canaries) != (after.labels, after.canaries):
            canaries = {label: [c.version, c.percent] for label, c in after.canaries.items()}
            fields = {"model": name, "labels": after.labels, "canaries": canaries}
            log.info("serving", extra={"fields": fields})

    def _visit(self, name: str, version: int) -> Served:
        listed = version in self.store.version_folders(name)
        manifest = self._manifest(name, version) if listed else None
        if manifest is None:
            raise NotFound(f"{name} has no version {version}.", code="version_not_found")
        with self._changing:
            visitors = self._visitors.get(name, {})
            served = visitors.get(version) or self._served(manifest)
            latest = sorted({served, *visitors.values()}, key=lambda s: s.last_asked)[-_VISITORS:]
            self._visitors[name] = {visitor.version: visitor for visitor in latest}
        return served

    def _dismiss_visitors(self, name: str, wanted: Labels) -> None:
        for version, visitor in self._visitors.get(name, {}).items():
            idle = time.monotonic() - visitor.last_asked > _VISIT_SECONDS
            if (
                idle
                or version in wanted.in_use
                or self._manifest(name, version) != visitor.manifest
            ):
                with self._changing:
                    others = self._visitors[name].items()
                    self._visitors[name] = {v: served for v, served in others if v != version}

    def _manifest(self, name: str, version: int) -> Manifest | None:
        try:
            return self.store.manifest(name, version)
        except StoreUnavailable:
            raise
        except MillinerError:
            return None

    def _served(self, manifest: Manifest) -> Served:
        return Served(self.store, manifest, self._threads, self._max_rows)


def _percentile(name: str, version: int, device: bytes | None) -> float:
    """A device keeps its place while a canary's share grows, and gets another for the next one."""
    if not device:
        return 100 * random.random()
    place = hashlib.blake2b(f"{name}/{version}/".encode() + device, digest_size=4).digest()
    return 100 * int.from_bytes(place) / 2**32
