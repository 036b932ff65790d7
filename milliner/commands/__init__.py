"""A module for each command, with `add_arguments(parser)` and `run(arguments) -> Result`.

`run` imports what it needs itself, so that `--help` stays quick.
"""

from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from typing import NamedTuple

JOURNAL_HELP = "a folder or s3://bucket/prefix (MILLINER_JOURNAL, else _journal in the store)"


class Result(NamedTuple):
    """`data` is printed for `--json` and `text` otherwise; None prints nothing."""

    data: object = None
    text: str | None = None
    exit_code: int = 0
    # Takes back work that is of no use unless its result is printed.
    if_unseen: Callable[[], None] | None = None


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def add_model_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", help="the model")
    parser.add_argument("--version", help="a version's number or label (default: live)")
