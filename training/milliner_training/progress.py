"""Telling the user how training is going."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeAlias

from tqdm import tqdm

Say: TypeAlias = Callable[[str], None]

_SECONDS_BETWEEN_LINES = 10


@contextlib.contextmanager
def stage(title: str, say: Say | None) -> Iterator[Callable[[int, int], None]]:
    """Yields a `Context.progress`: a bar on a terminal, else a line now and then."""
    started = spoken = time.monotonic()
    shown = say is not None and sys.stderr.isatty()

    def report(done: int, total: int) -> None:
        nonlocal spoken
        if shown:
            bar.total = total
            bar.update(done - bar.n)
        elif say and time.monotonic() - spoken > _SECONDS_BETWEEN_LINES:
            spoken = time.monotonic()
            say(f"{title}: {done / max(total, 1):.0%}")

    style = "{desc}: {percentage:3.0f}% {bar} {elapsed}"
    with tqdm(desc=title, total=1, disable=not shown, leave=False, bar_format=style) as bar:
        yield report
    if say:
        say(f"{title}: done in {time.monotonic() - started:.1f} s")
