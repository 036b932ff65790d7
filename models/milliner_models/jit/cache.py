"""numba's disk cache, made quick to read and safe to share between processes."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

from numba.core import caching, runtime


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba alone would keep a kernel after a change to only the neighbours that it calls.
        sources = _state_of(Path(function.__code__.co_filename).parent)
        self._cache_file = _FilePerSignature(self.cache_path, self._impl.filename_base, sources)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, and SciPy. Machine code needs neither.
        runtime.rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs the cache, not the run
            super().save_overload(signature, compiled)


class _FilePerSignature:
    """In numba's shared index, two processes can give one file to two signatures' code."""

    def __init__(self, folder: str, name: str, sources: str) -> None:
        self._folder, self._name, self._sources = folder, name, sources

    def load(self, key: object) -> object:
        return self._file(key).load(key)

    def save(self, key: object, code: object) -> None:
        self._file(key).save(key, code)

    def _file(self, key: object) -> Any:
        name = f"{self._name}-{_digest(repr((key, self._sources)).encode())}"
        return caching.IndexDataCacheFile(self._folder, name, self._sources)


@functools.cache
def _state_of(folder: Path) -> str:
    paths = (sorted(each.glob("*.py")) for each in (Path(__file__).parent, folder))
    return _digest(b"".join(path.read_bytes() for path in chain.from_iterable(paths)))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
