"""Keeps the master to one thread. A fork beside another can deadlock, and on macOS it aborts."""

import importlib
import multiprocessing
import os
from collections.abc import Callable
from typing import Any, TypeVar

from milliner_models.errors import MillinerError

T = TypeVar("T")

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


def import_numpy_without_threads() -> None:
    """Its BLAS starts them as it is loaded. Call this before anything else imports NumPy."""
    chosen = os.environ.get(_BLAS_THREADS)
    os.environ[_BLAS_THREADS] = "1"
    importlib.import_module("numpy")
    if chosen is None:
        del os.environ[_BLAS_THREADS]
    else:
        os.environ[_BLAS_THREADS] = chosen


def start_blas_threads() -> None:
    """Gives a worker those that the master went without."""
    from threadpoolctl import threadpool_limits

    if (chosen := os.environ.get(_BLAS_THREADS, "")).isdecimal():
        threadpool_limits(int(chosen), "blas")


def in_child(work: Callable[..., T], *arguments: Any) -> T:
    """The result, or the failure, of work that may start threads, as reading a bucket does."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)

    def report() -> None:
        try:
            theirs.send((work(*arguments), None))
        except KeyboardInterrupt:  # The parent has it too.
            pass
        except Exception as error:
            theirs.send((None, error))

    child = context.Process(target=report, daemon=True)
    with ours:
        with theirs:
            child.start()
        try:
            outcome: tuple[T, Exception | None] = ours.recv()
        except EOFError:
            raise MillinerError("A process that the server started was killed.") from None
    child.join()
    result, failure = outcome
    if failure:
        raise failure
    return result
