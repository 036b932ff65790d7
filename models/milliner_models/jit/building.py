"""Has numba load or compile a function, with a private copy of its entry for a cache."""

import contextlib
import functools
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numba

from milliner_models.jit.blas import blas_hidden
from milliner_models.jit.cache import Files, files_in, put_files
from milliner_models.system.garbage_collection import collector_paused

# The numba type of each argument.
Signature: TypeAlias = tuple[Any, ...]
# Within this, one of numba's decorators is applied. It yields the value for the option `cache`.
Caching: TypeAlias = Callable[[], contextlib.AbstractContextManager[bool]]
# Gives a function its code for these signatures.
Compiler: TypeAlias = Callable[[Sequence[Signature], Caching], None]

_SIGNATURES = "signatures"
# The usual temporary folder, or else memory, which a full or read-only disk leaves usable.
_SCRATCH_PARENTS = None, "/dev/shm"
_MOST_CODE_BYTES = 1 << 20
# numba's settings belong to the whole process, and it compiles on one thread at a time anyway.
_one_thread = threading.Lock()


def has_code(files: Files, signatures: Sequence[Signature]) -> bool:
    return _lines(signatures) <= set(files.get(_SIGNATURES, b"").splitlines())


def build(compiler: Compiler, signatures: Sequence[Signature], files: Files) -> Files:
    """Returns `files` with whatever had to be compiled, if there was anywhere to write that."""
    only_loads = has_code(files, signatures)
    with _one_thread, collector_paused(), blas_hidden() if only_loads else contextlib.nullcontext():
        for parent in _SCRATCH_PARENTS:
            # numba raises RuntimeError for a folder that it cannot write to.
            with contextlib.suppress(OSError, RuntimeError), _scratch(parent) as folder:
                if not only_loads:
                    _require_room(folder)
                put_files(folder, files)
                compiler(signatures, functools.partial(_caching_in, folder))
                lines = _lines(signatures).union(files.get(_SIGNATURES, b"").splitlines())
                return files_in(folder) | {_SIGNATURES: b"\n".join(sorted(lines))}
        compiler(signatures, lambda: contextlib.nullcontext(False))
    return files


def remove_scratch(process: int) -> None:
    """What a process that was killed has left behind."""
    for parent in _SCRATCH_PARENTS:
        with contextlib.suppress(OSError):
            for folder in Path(parent or tempfile.gettempdir()).glob(f"{_prefix(process)}*"):
                shutil.rmtree(folder)


def _prefix(process: int) -> str:
    return f"milliner-kernel-{process}-"


def _lines(signatures: Sequence[Signature]) -> set[bytes]:
    return {str([str(kind) for kind in signature]).encode() for signature in signatures}


@contextlib.contextmanager
def _scratch(parent: str | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(
        prefix=_prefix(os.getpid()), dir=parent, ignore_cleanup_errors=True
    ) as folder:
        yield Path(folder)


def _require_room(folder: Path) -> None:
    """A full disk is better found before compiling than after."""
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(_MOST_CODE_BYTES))


@contextlib.contextmanager
def _caching_in(folder: Path) -> Iterator[bool]:
    """With any other locator, numba could fall back on a folder that holds stale code."""
    config = numba.config
    users_own = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(folder), "UserProvidedCacheLocator"
    try:
        yield True
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = users_own
