"""A clock for budgets and for estimates of speed, which stands still while kernels compile."""

import contextlib
import threading
import time
from collections.abc import Iterator

_changing = threading.Lock()
_pauses = 0
_paused_at = _seconds_paused = 0.0


def now() -> float:
    """As `time.monotonic()`, less the time that this process has waited for the compiler."""
    with _changing:
        return (_paused_at if _pauses else time.monotonic()) - _seconds_paused


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Pauses may overlap, on any threads."""
    global _pauses, _paused_at, _seconds_paused
    with _changing:
        if not _pauses:
            _paused_at = time.monotonic()
        _pauses += 1
    try:
        yield
    finally:
        with _changing:
            _pauses -= 1
            if not _pauses:
                _seconds_paused += time.monotonic() - _paused_at
