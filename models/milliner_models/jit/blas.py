"""Keeps numba from importing SciPy's BLAS as it starts, which would add a tenth of a second.

numba only wants to know whether there is one. Told that there is none, it computes `np.convolve`
and `np.correlate` with its own loops. `np.dot` and `np.linalg` ask again, and find it.
"""

import contextlib
import sys
import threading
from collections.abc import Iterator
from importlib.abc import MetaPathFinder


class _Hider(MetaPathFinder):
    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "scipy.linalg" and threading.current_thread() is self._thread:
            raise ModuleNotFoundError(name)


@contextlib.contextmanager
def blas_hidden() -> Iterator[None]:
    """From this thread alone, and only if nothing has imported it yet."""
    hider = _Hider()
    # The list is replaced and not changed, since other threads may be going through it.
    sys.meta_path = [hider, *sys.meta_path]
    try:
        yield
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not hider]
