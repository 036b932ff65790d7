"""Text for the terminal."""

import contextlib
import re
import sys

# Control characters but tab and newline, overrides of the direction of text, and undecodable bytes.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def say(message: str) -> None:
    """Progress and remarks go to standard error, which leaves standard output for the result."""
    # It may be closed or broken, which must not stop the work.
    if sys.stderr is not None:
        with contextlib.suppress(OSError, ValueError):
            print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Escapes control characters, with which a user's data could command the terminal."""
    return _UNSAFE.sub(lambda found: repr(found[0])[1:-1], text)
