"""A store's files in a local folder."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from milliner_models.errors import StoreUnavailable
from milliner_models.system.atomic_write import atomic_write


class Folder:
    def __init__(self, location: str) -> None:
        self._root = Path(location)

    def get(self, key: str) -> bytes | None:
        with self._faults("read"), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return (self._root / key).read_bytes()
        return None

    def folders(self, prefix: str) -> list[str]:
        with self._faults("read"), contextlib.suppress(FileNotFoundError):
            return [entry.name for entry in (self._root / prefix).iterdir() if entry.is_dir()]
        return []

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

    def delete_folder(self, prefix: str) -> None:
        with self._faults("write to"), contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._root / prefix)

    @contextlib.contextmanager
    def _faults(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"Cannot {action} the store at {self._root}: {error.strerror}."
            raise StoreUnavailable(message) from error


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The kernel drops this lock with the process, so a killed writer blocks nobody."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
