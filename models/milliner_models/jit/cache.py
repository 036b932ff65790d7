"""Keeps each kernel's machine code on disk. No fault of the disk's is an error here.

    ROOT/NAME-FINGERPRINT/     an entry: one kernel, in one state of its sources
        signatures             those that it has code for
        */*.nbi, */*.nbc       numba's index, and its code for each signature
        checksum               of the files above
        lock                   held by whoever is compiling

numba would run damaged code, and two processes could mix up its index. So it never sees these
files, only a private copy of an entry whose checksum is right.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numba

# The contents of an entry's files, by their paths within it.
Files: TypeAlias = dict[str, bytes]

# NUMBA_CACHE_DIR. It is read once, because `building` changes numba's setting for moments.
CHOSEN_FOLDER: str = numba.config.CACHE_DIR
# Room for every kernel several times over. The entries that were used least recently go.
MOST_ENTRIES = 300
_CHECKSUM, _LOCK = "checksum", "lock"
# No kernel takes this long to compile, so whoever still holds its lock has been suspended.
_LONGEST_WAIT_SECONDS = 60
_POLL_SECONDS = 0.02


def read(name: str) -> Files:
    """Nothing, if the entry is absent or damaged."""
    for root in reversed(_roots()):
        with contextlib.suppress(OSError):
            files = files_in(root / name)
            files.pop(_LOCK, None)
            if files.pop(_CHECKSUM, None) == _checksum(name, files):
                with contextlib.suppress(OSError):  # A read-only entry is as good as any.
                    os.utime(root / name)
                return files
    return {}


def write(name: str, files: Files) -> None:
    """A reader that meets a half-written entry finds it damaged, and waits for the lock."""
    root = _roots()[-1]
    with contextlib.suppress(OSError):
        for path in _made(root / name).iterdir():
            if path.name != _LOCK:
                _remove(path)
        put_files(root / name, files | {_CHECKSUM: _checksum(name, files)})
        newest_first = sorted(root.iterdir(), key=lambda path: -path.lstat().st_mtime)
        for path in newest_first[MOST_ENTRIES:]:
            _remove(path)


@contextlib.contextmanager
def locked(name: str) -> Iterator[None]:
    """Spares two processes the same work. Nothing worse happens if the lock cannot be had."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            lock = held.enter_context((_made(_roots()[-1] / name) / _LOCK).open("a"))
            give_up_at = time.monotonic() + _LONGEST_WAIT_SECONDS
            while not _take(lock.fileno()) and time.monotonic() < give_up_at:
                time.sleep(_POLL_SECONDS)
            # Closing would not release it if this process has forked meanwhile.
            held.callback(fcntl.flock, lock, fcntl.LOCK_UN)
        yield


def files_in(folder: Path) -> Files:
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def put_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def _roots() -> list[Path]:
    """The folders that may hold entries, up to the first that can be written to."""
    roots = [Path(CHOSEN_FOLDER)] if CHOSEN_FOLDER else []
    roots.append(Path(__file__).with_name("__pycache__"))
    with contextlib.suppress(RuntimeError):  # The user may have no home.
        roots.append(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"))
    roots = [root / "milliner-kernels" for root in roots]
    for count, root in enumerate(roots, 1):
        with contextlib.suppress(OSError):
            root.mkdir(parents=True, exist_ok=True)
            if os.access(root, os.W_OK | os.X_OK):
                return roots[:count]
    return roots


def _made(entry: Path) -> Path:
    if not entry.is_dir():
        entry.unlink(missing_ok=True)
    entry.mkdir(exist_ok=True)
    return entry


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _checksum(name: str, files: Files) -> bytes:
    digests = sorted((path, hashlib.sha256(content).digest()) for path, content in files.items())
    return hashlib.sha256(repr((name, digests)).encode()).hexdigest().encode()
