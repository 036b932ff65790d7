"""The one way to compile a kernel, and to run kernels on several threads."""

import functools
import inspect
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar, cast

import numba
from numba import types

from milliner_models.jit import cache

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

# The numba type of each argument.
Signature = tuple[Any, ...]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def _signature(function: Callable[..., Any], arguments: Sequence[Any]) -> Signature:
    """An argument annotated `int`, `float` or `bool` has that type, whatever the caller gives."""
    parameters = inspect.signature(function).parameters.values()
    return tuple(
        _SCALARS.get(parameter.annotation) or numba.typeof(argument)
        for parameter, argument in zip(parameters, arguments, strict=True)
    )


class Kernel:
    """A function that is compiled, or loaded from the cache, when it first meets new types.

    numba is never left to do that by itself, so all use of the cache passes through `cache.load`.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, options
        self._entry_points: dict[Signature, Callable[..., Any]] = {}
        self._dispatcher: Callable[..., Any] = _refuse

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._dispatcher(*arguments)
        except TypeError:  # It has no code for these types.
            pass
        return self.compile(_signature(self._function, arguments))(*arguments)

    def compile(self, signature: Signature) -> Callable[..., Any]:
        """The code for these types. Calling it skips the look at the arguments' types."""
        if signature not in self._entry_points:
            cache.load(self._function, functools.partial(self._add, signature))
        return self._entry_points[signature]

    def _add(self, signature: Signature, cached: bool) -> None:
        dispatcher = numba.njit(cache=cached, **self._options)(self._function)
        entry_points = {each: dispatcher.compile(each) for each in [*self._entry_points, signature]}
        dispatcher.disable_compile()
        self._dispatcher, self._entry_points = dispatcher, entry_points


def _refuse(*arguments: Any) -> Any:
    raise TypeError


def kernel(**options: Any) -> Callable[[F], F]:
    """Compile a function with numba: cached on disk, without the GIL and without bounds checks."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True} | options

    def decorate(function: F) -> F:
        return cast(F, Kernel(function, options))

    return decorate


def lean_kernel(function: F) -> F:
    """A kernel that allocates no array, and so counts no references."""
    return kernel(_nrt=False)(function)


class Hook:
    """A C function that kernels call by its address, so it is compiled once and not into each.

    It takes one argument of any type, then whole numbers, and returns nothing.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function, self._numbers = function, function.__code__.co_argcount - 1
        self._compiled: dict[Signature, Any] = {}

    def address(self, first: Any) -> int:
        """Of the code for a first argument like this one."""
        signature = (numba.typeof(first), *[types.int64] * self._numbers)
        if signature not in self._compiled:
            cache.load(self._function, functools.partial(self._add, signature))
        return int(self._compiled[signature].address)

    def _add(self, signature: Signature, cached: bool) -> None:
        options = {"cache": cached, "error_model": "numpy", "_nrt": False}
        compiled = numba.cfunc(types.void(*signature), **options)(self._function)
        self._compiled.setdefault(signature, compiled)


def hook(function: Callable[..., None]) -> Hook:
    return Hook(function)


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
