"""The one way to compile a kernel, and to run kernels on several threads."""

import functools
import inspect
import logging
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar, cast

import numba
from numba import types

from milliner_models.jit import cache, clock
from milliner_models.jit.building import Caching, Signature, build, has_code
from milliner_models.jit.fingerprint import fingerprint
from milliner_models.jit.parallel import CompileJob, compile_elsewhere, side_by_side

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# The first thread that has to compile takes this, and keeps it.
_announcement = threading.Lock()


class Compiled:
    """A function that is loaded from the cache, or else compiled, when it first meets new types.

    numba is never left to do either by itself, so that both happen only in `_load`.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function, self._options = function, {"error_model": "numpy"} | options
        self._code: dict[Signature, Any] = {}
        self._loading = threading.Lock()

    @functools.cached_property
    def entry(self) -> str:
        """Its name in the cache."""
        return f"{self._function.__name__}-{fingerprint(self._function, self._options)}"

    def compile(self, signature: Signature) -> Any:
        """The code for these types. Calling a kernel's skips the look at the arguments' types."""
        if signature not in self._code:
            with self._loading:
                if signature not in self._code:
                    self._load([*self._code, signature])
        return self._code[signature]

    def is_loaded(self, signature: Signature) -> bool:
        return signature in self._code

    def compile_for(self, signatures: Sequence[Signature], caching: Caching) -> None:
        """Fills `_code`, as a `building.Compiler`."""
        raise NotImplementedError

    def _load(self, signatures: list[Signature]) -> None:
        if has_code(files := cache.read(self.entry), signatures):
            self._build(signatures, files, stored=files)
            return
        _announce()
        with clock.paused(), cache.locked(self.entry):
            # Another process may have compiled it meanwhile.
            files = stored = cache.read(self.entry)
            if not has_code(stored, signatures):
                name = f"{self._function.__module__}:{self._function.__qualname__}"
                files = compile_elsewhere(CompileJob(name, self.entry, signatures, stored))
            self._build(signatures, files, stored)

    def _build(self, signatures: list[Signature], files: cache.Files, stored: cache.Files) -> None:
        if (built := build(self.compile_for, signatures, files)) != stored:
            cache.write(self.entry, built)


def compile_together(*wanted: tuple[Any, Signature]) -> list[Any]:
    """The code of each kernel or hook for its signature. What is not cached compiles at once."""
    if new := [(each, signature) for each, signature in wanted if not each.is_loaded(signature)]:
        side_by_side(*(functools.partial(each.compile, signature) for each, signature in new))
    return [each.compile(signature) for each, signature in wanted]


def _announce() -> None:
    """Explains the pause, once."""
    if _announcement.acquire(blocking=False):
        logging.getLogger("milliner").warning(
            "Compiling kernels for this machine. They are cached, so later runs skip this."
        )


class Kernel(Compiled):
    """Python calls it. An argument annotated `int`, `float` or `bool` is given that type."""

    _dispatcher: Any = None

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._dispatcher(*arguments)
        except TypeError:  # There is no dispatcher yet, or it has no code for these types.
            pass
        parameters = inspect.signature(self._function, eval_str=True).parameters.values()
        signature = tuple(
            _SCALARS.get(parameter.annotation) or numba.typeof(argument)
            for parameter, argument in zip(parameters, arguments, strict=True)
        )
        return self.compile(signature)(*arguments)

    def compile_for(self, signatures: Sequence[Signature], caching: Caching) -> None:
        with caching() as cached:
            dispatcher = numba.njit(cache=cached, **self._options)(self._function)
        code = {signature: dispatcher.compile(signature) for signature in signatures}
        dispatcher.disable_compile()
        self._dispatcher, self._code = dispatcher, code


class Hook(Compiled):
    """A C function that kernels call by its address, so it is compiled once and not into each.

    It returns nothing. The code that `compile` gives has its `address`.
    """

    def compile_for(self, signatures: Sequence[Signature], caching: Caching) -> None:
        for signature in signatures:
            with caching() as cached:
                decorate = numba.cfunc(types.void(*signature), cache=cached, **self._options)
                # Earlier code stays, since its address may be in use.
                self._code.setdefault(signature, decorate(self._function))


def kernel(**options: Any) -> Callable[[F], F]:
    """Compile a function with numba: cached on disk, without the GIL and without bounds checks."""
    options = {"nogil": True, "no_cfunc_wrapper": True} | options

    def decorate(function: F) -> F:
        return cast(F, Kernel(function, options))

    return decorate


def lean_kernel(function: F) -> F:
    """A kernel that allocates no array, and so counts no references."""
    return kernel(_nrt=False)(function)


def hook(function: Callable[..., None]) -> Hook:
    return Hook(function, {"_nrt": False})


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
