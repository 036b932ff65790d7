"""Pictures or recordings with their answers, before any is read."""

import contextlib
import io
import math
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from milliner_models.errors import InvalidInput, TooLarge, listed
from milliner_models.inputs.media import audio
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Target
from milliner_training.core.examples import EventTime, Examples

_MOST_LISTED = 500


class Files(NamedTuple):
    """The examples' `X` holds paths. `names` say where the user would look for each."""

    examples: Examples
    names: Array

    @property
    def paths(self) -> Array:
        return self.examples.X

    def take(self, rows: Array) -> "Files":
        return Files(self.examples.take(rows), self.names[rows])

    def strata(self) -> list[Array]:
        """The rows of each class, or else all the rows."""
        y = self.examples.y
        if self.examples.task != "classification":
            return [np.arange(len(y))]
        order = np.argsort(y, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(y[order])) + 1)


@dataclass(frozen=True)
class LabelledFiles:
    """What a folder of classes, or a table of files, gives to learn from."""

    # The folder or the table, for messages.
    source: str
    output: Target
    learned: Files
    test: Files | None = None
    notes: list[str] = field(default_factory=list)
    time: EventTime | None = None
    finds_copies: bool = True

    def __len__(self) -> int:
        return len(self.learned.names) + (len(self.test.names) if self.test else 0)

    def sample(self, count: int) -> list[bytes]:
        """The contents of about this many files, spread over the classes."""
        strata, contents = self.learned.strata(), []
        each = math.ceil(count / len(strata))
        for rows in strata[:: math.ceil(len(strata) / count)]:
            for path in self.learned.paths[rows[:: math.ceil(len(rows) / each)]]:
                with contextlib.suppress(InvalidInput):
                    contents.append(content_of(path))
        return contents


def not_read(names: Sequence[str], problem: str) -> list[str]:
    """A note, if there are any."""
    return [f"Not read: {listed(names, _MOST_LISTED)}. {problem}"] if len(names) else []


def printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def content_of(file: str) -> bytes:
    """Without pathlib, which would take longer than decoding a small picture."""
    try:
        status = os.stat(file)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):
            raise InvalidInput("It is no ordinary file.")
        if status.st_size > audio.MAX_BYTES:
            raise TooLarge(f"It is larger than the limit of {audio.MAX_BYTES:,} bytes.")
        with io.FileIO(file) as opened:
            return opened.readall()
    except FileNotFoundError as error:
        raise InvalidInput("It is a broken link.") from error
    except OSError as error:
        raise InvalidInput(f"{error.strerror}.") from error
