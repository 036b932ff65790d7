"""The one way to compile a kernel, and to run kernels on several threads."""

import functools
import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")


class _CompilingNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once. A kernel that comes from the cache raises no such event."""

    said = False

    def on_start(self, _: object) -> None:
        if not self.said:
            self.said = True
            logging.getLogger("milliner").warning(
                "Compiling kernels for this machine. They are cached, so later runs skip this."
            )

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _CompilingNotice())


def kernel(**options: Any) -> Callable[[F], F]:
    """Compile a function with numba: cached on disk, without the GIL and without bounds checks."""
    compile_ = numba.njit(cache=True, nogil=True, error_model="numpy", **options)

    def decorate(function: F) -> F:
        # numba would keep a cached kernel after an upgrade had changed only the neighbours that it
        # calls. The cache's files are named after the function, so their state goes in its name.
        function.__qualname__ += f"_{_state_of(Path(function.__code__.co_filename).parent)}"
        return cast(F, compile_(function))

    return decorate


@functools.cache
def _state_of(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


def in_threads(work: Callable[[T], R], parts: Sequence[T]) -> list[R]:
    """Run `work` on each part at once, the first on this thread. `work` must not call this again.

    numba's own `parallel=True` pools are not safe across a fork.
    """
    others = [_pool(os.getpid()).submit(work, part) for part in parts[1:]]
    try:
        first = [work(part) for part in parts[:1]]
    finally:
        wait(others)
    return first + [future.result() for future in others]


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=f"kernels-{process}")
