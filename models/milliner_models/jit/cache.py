"""numba's disk cache, with a folder for each state of a kernel's sources and a lock on it."""

import contextlib
import fcntl
import logging
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from milliner_models.jit.fingerprint import fingerprint
from milliner_models.system.garbage_collection import collector_paused

_ONE_THREAD = threading.RLock()


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once. A kernel that comes from the cache raises no such event."""

    _explained = False

    def on_start(self, _: object) -> None:
        if not self._explained:
            self._explained = True
            logging.getLogger("milliner").warning(
                "Compiling kernels for this machine. They are cached, so later runs skip this."
            )

    def on_end(self, _: object) -> None:
        pass


_NOTICE = _Notice()


def load(function: Callable[..., Any], build: Callable[[bool], None]) -> None:
    """Has `build(True)` compile `function` with numba's cache on."""
    root = numba.config.CACHE_DIR or Path(function.__code__.co_filename).with_name("__pycache__")
    folder = Path(root, f"{function.__name__}-{fingerprint(function)}")
    folder.mkdir(parents=True, exist_ok=True)
    with _ONE_THREAD, (folder / "lock").open("a") as lock, _caching_in(folder):
        fcntl.flock(lock, fcntl.LOCK_EX)
        with collector_paused(), event.install_listener("numba:compile", _NOTICE):
            build(True)


@contextlib.contextmanager
def _caching_in(folder: Path) -> Iterator[None]:
    users_own, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        yield
    finally:
        numba.config.CACHE_DIR = users_own
