"""A server's view of its store, kept in a local folder that all its workers share.

Whichever worker finds the snapshot due reads the store for all of them. A new worker starts from
the folder, so it serves what the others do, whatever has become of the store.
"""

import contextlib
import fcntl
import hashlib
import os
import time
from collections.abc import Iterator, Set
from pathlib import Path

import msgspec
from msgspec.structs import replace

from milliner_models.errors import MillinerError, StoreUnavailable, explained
from milliner_models.store import Manifest, Store
from milliner_models.store.backend import Remote
from milliner_models.system.atomic_write import atomic_write
from milliner_service.core.snapshot import STORE, Snapshot, read_snapshot, with_outage
from milliner_service.telemetry.logs import log

# How often a worker calls `refresh`, which is how often a folder is read.
POLL_SECONDS = 0.5
# S3 charges for each request, and 12.5 times as much for a listing. So a bucket's root file is
# watched, and it is listed when that changes. Other writers leave the root file alone, so it is
# also listed now and then: this long apart for each request that a listing takes.
ROOT_SECONDS, LISTING_SECONDS = 1.5, 20
_RETRY_SECONDS = 5


class Mirror(Store):
    """Its versions' files are read from the local copy first, and are checked as ever."""

    def __init__(self, location: str | None, folder: Path, since: float) -> None:
        """A snapshot from before `since`, the server's start, is used only if the store fails."""
        super().__init__(location)
        self._source = Store(location)
        self._folder = folder / hashlib.sha256(self.location.encode()).hexdigest()[:16]
        self._copy, self._file = Store(self._folder), self._folder / "_snapshot"
        self._since, self._is_first, self._has_announced = since, True, False
        self.snapshot = Snapshot()
        # The file's content as this worker last saw it, and when the store was last asked.
        self._saved, self._asked_at = b"", 0.0
        self._copy_has_failed = False
        with self._copying():
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            # systemd, which clears old files out of /tmp, spares a locked folder.
            fcntl.flock(os.open(self._folder, os.O_RDONLY), fcntl.LOCK_SH)
        self._adopt()

    def refresh(self) -> Snapshot:
        """Whatever goes wrong, it raises nothing, and logs each fault once."""
        is_first, self._is_first = self._is_first, False
        logged = {} if is_first else self.snapshot.faults
        is_stale = not self._since <= self._asked_at <= time.time()
        # A store that is down may hang, which a new worker must not wait for.
        if is_stale or not is_first:
            with self._turn(wait=is_first) as is_ours:
                self._adopt()
                if is_ours and self._is_due():
                    self._asked_at, self.snapshot = time.time(), self._read()
                    self._save()
        faults = self.snapshot.faults
        for subject, fault in faults.items() - logged.items():
            if subject not in logged or logged[subject].code != fault.code:
                fields = {"subject": subject, "code": fault.code, "error": fault.message}
                log.error("store_unreadable", extra={"fields": fields})
        for subject in logged.keys() - faults.keys():
            log.info("store_readable", extra={"fields": {"subject": subject}})
        return self.snapshot

    def has_version(self, name: str, version: int) -> bool:
        if self._labelled_manifest(name, version):
            return True
        if self._is_out(name):
            return bool(self.manifest_text(name, version))
        return version in self.version_folders(name)

    def manifest_text(self, name: str, version: int) -> bytes | None:
        if text := self._labelled_manifest(name, version):
            return text
        kept = self._copy.manifest_text(name, version)
        if self._is_out(name):
            if kept is None:
                raise self._outage()
            return kept
        if (text := super().manifest_text(name, version)) not in (None, kept):
            with self._copying():
                self._copy.backend.replace(f"{name}/{version}/manifest.json", text or b"", kept)
        return text

    def read(self, manifest: Manifest, file: str) -> bytes:
        with contextlib.suppress(MillinerError):
            return self._copy.read(manifest, file)
        if file in manifest.files and self._is_out(manifest.name):
            raise self._outage()
        content = super().read(manifest, file)
        path = self._folder / manifest.name / str(manifest.version) / file
        with self._copying():
            path.parent.mkdir(parents=True, exist_ok=True)
            # The checksum finds out a part of a file, so nothing need wait for the disk.
            try:
                path.write_bytes(content)
            except OSError:
                path.unlink(missing_ok=True)
                raise
        return content

    def keep_only(self, name: str, versions: Set[int]) -> None:
        """Drop the model's other versions from the copy."""
        if not self._is_out(name):
            with self._copying():
                for version in set(self._copy.version_folders(name)) - versions:
                    self._copy.backend.delete_folder(f"{name}/{version}")

    def _labelled_manifest(self, name: str, version: int) -> bytes | None:
        model = self.snapshot.models.get(name)
        return model.manifests.get(version) if model else None

    def _is_out(self, name: str) -> bool:
        faults = self.snapshot.faults
        return STORE in faults or (name in faults and faults[name].code == "model_gone")

    def _outage(self) -> StoreUnavailable:
        return StoreUnavailable(f"The store at {self.location} cannot be read.")

    def _is_due(self) -> bool:
        pause = ROOT_SECONDS if isinstance(self.backend, Remote) else 0
        return self._asked_at < self._since or not 0 <= time.time() - self._asked_at < pause

    def _read(self) -> Snapshot:
        try:
            if isinstance(self.backend, Remote):
                found = self._read_if_changed(self.backend)
            else:
                found = read_snapshot(self._source, self.snapshot, None)
        except Exception as error:
            failure = explained(error)
            return replace(with_outage(self.snapshot, failure.code, str(failure)), list_at=0)
        if found.keys is not None and found.root and not found.root.has_had_keys:
            # Release 0.2.0 made these keys. A server that may write records that they exist.
            if not self._has_announced:
                self.announce()
            self._has_announced = True
        return found

    def _read_if_changed(self, remote: Remote) -> Snapshot:
        known, now = self.snapshot, time.time()
        root = self.root()
        is_recent = self._since <= self._asked_at <= now < known.list_at
        if root == known.root_at_listing and is_recent:
            return known
        revisions, requests = remote.revisions()
        found = read_snapshot(self._source, known, revisions)
        failed = any(fault.code == StoreUnavailable.code for fault in found.faults.values())
        pause = requests * (_RETRY_SECONDS if failed else LISTING_SECONDS)
        return replace(found, root_at_listing=root, list_at=now + pause)

    def _adopt(self) -> None:
        """Take up what another worker has read. The file's time says when it asked."""
        with contextlib.suppress(OSError, msgspec.DecodeError), self._file.open("rb") as file:
            if (saved := file.read()) != self._saved:
                self.snapshot, self._saved = msgspec.msgpack.decode(saved, type=Snapshot), saved
            self._asked_at = max(self._asked_at, os.fstat(file.fileno()).st_mtime)

    def _save(self) -> None:
        """If this fails, the file grows old, and so each worker reads the store for itself."""
        with self._copying():
            content = msgspec.msgpack.encode(self.snapshot)
            if content != self._saved or not self._file.exists():
                with atomic_write(self._file) as draft:
                    draft.write_bytes(content)
                self._saved = content
            os.utime(self._file, (self._asked_at, self._asked_at))

    @contextlib.contextmanager
    def _turn(self, wait: bool) -> Iterator[bool]:
        """False while another worker is reading the store."""
        with contextlib.ExitStack() as held:
            is_ours = True
            with self._copying():
                lock = held.enter_context((self._folder / "_lock").open("ab"))
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                except BlockingIOError:
                    is_ours = False
            yield is_ours

    @contextlib.contextmanager
    def _copying(self) -> Iterator[None]:
        """A full disk costs the copy, not the read."""
        try:
            yield
        except (OSError, StoreUnavailable) as error:
            if not self._copy_has_failed:
                log.warning("copy_unwritable", extra={"fields": {"error": str(explained(error))}})
            self._copy_has_failed = True
