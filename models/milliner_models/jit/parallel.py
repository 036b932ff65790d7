"""Compiling on every core. numba uses one, so each further core needs a process of its own.

A kernel's signature is known only when it is called. So tasks that call kernels run side by side
in threads, and each thread hands what it lacks to a compiler process and waits for the code.
"""

import contextlib
import multiprocessing
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from milliner_models.jit.building import Signature, remove_scratch
from milliner_models.jit.cache import Files
from milliner_models.system.cores import usable_cores

R = TypeVar("R")

_LOOK_SECONDS = 0.2


class CompileJob(NamedTuple):
    # The kernel, as `module:name`.
    kernel: str
    # Its name in the cache, by which the compiler knows that it has imported the same code.
    entry: str
    signatures: Sequence[Signature]
    files: Files


def side_by_side(*tasks: Callable[[], R]) -> list[R]:
    """The tasks' results. No process is started unless a kernel has to be compiled."""
    cores = usable_cores()
    if cores == 1:
        return [task() for task in tasks]
    with contextlib.ExitStack() as stack:
        threads = ThreadPoolExecutor(max(len(tasks), 1), thread_name_prefix="compiling")
        stack.enter_context(threads)
        # Closed before the threads are waited for, so that an interrupt ends their waiting.
        pool = _current_pool.get() or stack.enter_context(contextlib.closing(_Pool(cores)))

        def run(task: Callable[[], R]) -> R:
            _current_pool.set(pool)
            return task()

        return [_result(future) for future in [threads.submit(run, task) for task in tasks]]


def _result(future: Future[R]) -> R:
    # Polars sets a handler for Ctrl-C under which a wait with no timeout is not interrupted.
    while not future.done():
        wait([future], _LOOK_SECONDS)
    return future.result()


def compile_elsewhere(job: CompileJob) -> Files:
    """The job's files with its code added. Outside `side_by_side`, or on failure, without."""
    pool = _current_pool.get()
    return pool.compile(job) if pool else job.files


class _Compiler:
    """A fresh interpreter. multiprocessing's would run the user's script again, or be a fork."""

    def __init__(self) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.compiler", str(theirs.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                # A job that fails is done again by its caller, which then meets the error itself.
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                # Ctrl-C must not reach it first, or its caller would take over the job.
                process_group=0,
            )

    def stop(self) -> None:
        # An exception from a gentler signal can be swallowed by one of LLVM's callbacks.
        self._process.kill()
        self._process.wait()
        remove_scratch(self._process.pid)


class _Pool:
    """Up to `size` compilers, each started when there is a job and no idle one."""

    def __init__(self, size: int) -> None:
        self._started: list[_Compiler] = []
        self._starting, self._closed = threading.Lock(), False
        # None stands for a compiler that is yet to be started.
        self._idle: queue.LifoQueue[_Compiler | None] = queue.LifoQueue()
        for _ in range(size):
            self._idle.put(None)

    def compile(self, job: CompileJob) -> Files:
        compiler = self._idle.get()
        try:
            compiler = compiler or self._start()
            compiler.connection.send(job)
            files: Files = compiler.connection.recv()
        except (OSError, EOFError):
            compiler, files = None, job.files
        finally:
            self._idle.put(compiler)
        if self._closed:
            raise CancelledError
        return files

    def close(self) -> None:
        with self._starting:
            self._closed = True
        for compiler in self._started:
            compiler.stop()

    def _start(self) -> _Compiler:
        with self._starting:
            if self._closed:
                raise CancelledError
            self._started.append(_Compiler())
            return self._started[-1]


_current_pool: ContextVar[_Pool | None] = ContextVar("compilers", default=None)
