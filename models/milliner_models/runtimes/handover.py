"""Spares a small job the start of numba, which takes longer than all its predictions."""

import contextlib
from collections.abc import Callable

from milliner_models.engines.engine import Engine
from milliner_models.errors import MillinerError
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs

# More calls than this suggest a process that will live long.
_MOST_CALLS = 20
# Rows times the file's bytes. onnxruntime takes about as long over these as numba does to start.
_MOST_WORK, _LEAST_BYTES = 2e10, 200_000


class Handover:
    """An engine that runs `first` until the work is worth what `load_faster` costs."""

    def __init__(self, first: Engine, file_bytes: int, load_faster: Callable[[], Engine]) -> None:
        self._first, self._load_faster = first, load_faster
        self._calls_left, self._rows_left = _MOST_CALLS, _MOST_WORK / max(file_bytes, _LEAST_BYTES)
        self._lasting: Engine | None = None

    def __call__(self, values: Array) -> Outputs:
        return (self._lasting or self._engine_for(len(values)))(values)

    def _engine_for(self, rows: int) -> Engine:
        self._calls_left, self._rows_left = self._calls_left - 1, self._rows_left - rows
        if min(self._calls_left, self._rows_left) < 0:
            # A version that has left the store meanwhile is still answered.
            with contextlib.suppress(MillinerError):
                self._first = self._load_faster()
            self._lasting = self._first
        return self._first
