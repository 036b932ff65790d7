"""Long work, done in slices between which a server may put shorter work first, or stop it.

A slice is about as much as a short request asks for: one picture, or one sentence of speech.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_scheduler: ContextVar[Callable[[int], None] | None] = ContextVar("scheduler", default=None)


def checkpoint(slices: int = 1) -> None:
    """The work may be paused here, or stopped by an error. It has at least this many slices in all.

    Call it with no lock held. Without a scheduler it does nothing.
    """
    if scheduler := _scheduler.get():
        scheduler(slices)


@contextlib.contextmanager
def scheduled_by(scheduler: Callable[[int], None]) -> Iterator[None]:
    """`scheduler` is called at each checkpoint, from this thread or those of `map_in_threads`."""
    token = _scheduler.set(scheduler)
    try:
        yield
    finally:
        _scheduler.reset(token)
