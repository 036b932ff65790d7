"""Holding off the garbage collector while a great many lists or dicts are made."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """It would search them for cycles again and again, which takes longer than making them."""
    if was_on := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextlib.contextmanager
def lasting_imports() -> Iterator[None]:
    """For a command's own process: what libraries make as they are imported is never garbage."""
    with collector_paused():
        yield
        gc.freeze()
