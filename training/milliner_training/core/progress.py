"""Telling the user how training is going."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeAlias

Say: TypeAlias = Callable[[str], None]
# As `Context.progress`.
Progress: TypeAlias = Callable[[int, int], None]

_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def stage(title: str, say: Say | None) -> Iterator[Progress]:
    """Shows a bar on a terminal, or else says a line now and then."""
    if say is None:
        yield lambda done, total: None
        return
    started = time.monotonic()
    with _bar(title) if _has_terminal() else _lines(title, say) as progress:
        yield progress
    say(f"{title}: done in {time.monotonic() - started:.1f} s")


def _has_terminal() -> bool:
    return sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty()


@contextlib.contextmanager
def _bar(title: str) -> Iterator[Progress]:
    from tqdm import tqdm

    def show(done: int, total: int) -> None:
        bar.total = total
        bar.update(done - bar.n)

    style = "{desc}: {percentage:3.0f}% {bar} {elapsed}"
    with tqdm(desc=title, total=1, leave=False, bar_format=style) as bar:
        yield show


@contextlib.contextmanager
def _lines(title: str, say: Say) -> Iterator[Progress]:
    last_said = time.monotonic()

    def show(done: int, total: int) -> None:
        nonlocal last_said
        if time.monotonic() - last_said > _SECONDS_BETWEEN_LINES:
            last_said = time.monotonic()
            say(f"{title}: {done / max(total, 1):.0%}")

    yield show
