"""A store's files in a local folder."""

import contextlib
import fcntl
import math
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from milliner_models.errors import StoreUnavailable
from milliner_models.system.atomic_write import DRAFTS, atomic_write, sync

# A writer locks this file in a version's folder, and then puts a byte in it.
_LEASE = ".writing"
_IF_FREE = fcntl.LOCK_SH | fcntl.LOCK_NB


class Folder:
    def __init__(self, location: str, what: str = "store") -> None:
        self._root, self._what = Path(location), what

    def get(self, key: str) -> bytes | None:
        with self._faults("read"), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return (self._root / key).read_bytes()
        return None

    def folders(self, prefix: str) -> list[str]:
        with self._faults("read"), contextlib.suppress(FileNotFoundError):
            return [entry.name for entry in os.scandir(self._root / prefix) if entry.is_dir()]
        return []

    def files(self, prefix: str) -> dict[str, float]:
        found = {}
        with self._faults("read"), contextlib.suppress(FileNotFoundError):
            for entry in os.scandir(self._root / prefix):
                with contextlib.suppress(FileNotFoundError):
                    if entry.is_file():
                        found[entry.name] = entry.stat().st_mtime
        return found

    def replace(self, key: str, content: bytes, expected: bytes | None) -> bool:
        path = self._root / key
        with self._faults("write to"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with _locked(path.parent):
                if self.get(key) != expected:
                    return False
                with atomic_write(path) as draft:
                    draft.write_bytes(content)
        return True

    def walk(self, prefix: str) -> dict[str, float]:
        found = {f"{prefix}/{name}": written for name, written in self.files(prefix).items()}
        for folder in self.folders(prefix):
            found |= self.walk(f"{prefix}/{folder}")
        return found

    def put(self, key: str, content: bytes, durable: bool) -> None:
        path = self._root / key
        with self._faults("write to"):
            made = list(takewhile(lambda folder: not folder.is_dir(), path.parents))
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path, durable) as draft:
                draft.write_bytes(content)
            for folder in made if durable else ():
                sync(folder.parent)

    def delete(self, keys: Sequence[str]) -> None:
        with self._faults("write to"):
            for key in keys:
                (self._root / key).unlink(missing_ok=True)

    def delete_folder(self, prefix: str) -> None:
        with self._faults("write to"), contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._root / prefix)

    @contextlib.contextmanager
    def writing(self, prefix: str) -> Iterator[None]:
        path = self._root / prefix / _LEASE
        with self._faults("write to"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb", buffering=0) as lease:
                fcntl.flock(lease, fcntl.LOCK_EX)
                lease.write(b"\n")
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)

    def idle_seconds(self, prefix: str) -> float:
        folder = self._root / prefix
        with self._faults("read"), contextlib.suppress(BlockingIOError, FileNotFoundError):
            with contextlib.suppress(FileNotFoundError), _locked(folder / _LEASE, _IF_FREE):
                if (folder / _LEASE).stat().st_size:
                    return math.inf
            # Another program or release takes no lease.
            with _locked(folder, _IF_FREE):
                return time.time() - max([folder.stat().st_mtime, *self.files(prefix).values()])
        return 0

    def delete_drafts(self, prefix: str) -> None:
        folder, busy_or_gone = self._root / prefix, (BlockingIOError, FileNotFoundError)
        with self._faults("write to"), contextlib.suppress(*busy_or_gone):
            # A draft is only ever written under its folder's lock.
            with _locked(folder, _IF_FREE):
                for draft in folder.glob(DRAFTS):
                    draft.unlink()
            if self.idle_seconds(prefix) == math.inf:
                (folder / _LEASE).unlink()

    @contextlib.contextmanager
    def _faults(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"Cannot {action} the {self._what} at {self._root}: {error.strerror}."
            raise StoreUnavailable(message) from error


@contextlib.contextmanager
def _locked(path: Path, how: int = fcntl.LOCK_EX) -> Iterator[None]:
    """The kernel drops this lock with the process, so a killed writer blocks nobody."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
