"""A module for each command, with `add_arguments(parser)` and `run(arguments) -> Result`.

`run` imports what it needs itself, so that `--help` stays quick.
"""

import re
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from typing import NamedTuple

# Control characters but tab and newline, overrides of the direction of text, and undecodable bytes.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Result(NamedTuple):
    """`data` is printed for `--json` and `text` otherwise; None prints nothing."""

    data: object = None
    text: str | None = None
    exit_code: int = 0


def say(message: str) -> None:
    """Progress and remarks go to standard error, which leaves standard output for the result."""
    print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Escapes control characters, with which a user's data could command the terminal."""
    return _UNSAFE.sub(lambda found: repr(found[0])[1:-1], text)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def add_model_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the model")
    parser.add_argument("--version", help="a version's number or label (default: live)")
