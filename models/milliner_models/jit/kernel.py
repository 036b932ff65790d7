"""The one way to compile a kernel, and to run kernels on several threads."""

import functools
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from milliner_models.jit.cache import KernelCache
from milliner_models.jit.compiling import Lean
from milliner_models.system.garbage_collection import collector_paused

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _WhileCompiling(event.Listener):  # type: ignore[misc]
    """Explains the pause, once, and holds off the collector, which would lengthen it by a tenth.

    A kernel that comes from the cache raises no such event.
    """

    def __init__(self) -> None:
        self._explained = False
        self._pauses: list[ExitStack] = []  # a kernel's callees are compiled inside it

    def on_start(self, _: object) -> None:
        if not self._explained:
            self._explained = True
            logging.getLogger("milliner").warning(
                "Compiling kernels for this machine. They are cached, so later runs skip this."
            )
        self._pauses.append(ExitStack())
        self._pauses[-1].enter_context(collector_paused())

    def on_end(self, _: object) -> None:
        self._pauses.pop().close()


event.register("numba:compile", _WhileCompiling())


def kernel(**options: Any) -> Callable[[F], F]:
    """Compile a function with numba: cached on disk, without the GIL and without bounds checks."""
    compile_ = numba.njit(**_OPTIONS | options)

    def decorate(function: F) -> F:
        dispatcher = compile_(function)
        dispatcher._cache = KernelCache(function)
        return cast(F, dispatcher)

    return decorate


def lean_kernel(function: F) -> F:
    """A kernel that allocates no array and calls only routines, compiled in a third of the time."""
    return kernel(pipeline_class=Lean, _nrt=False)(function)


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


def row_shares(rows: int, threads: int, least: int, multiple: int = 1) -> list[slice]:
    """For up to `threads` threads, each of which is worth waking for `least` rows."""
    size = -(-rows // (min(threads, rows // least) * multiple)) * multiple
    return [slice(first, first + size) for first in range(0, rows, size)]


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=f"kernels-{process}")
