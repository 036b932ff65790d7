"""The standard streams, which a scheduler may have closed and whose readers may stall or leave."""

import io
import os
import select
import sys
from typing import Any, TextIO

_STDIN, _STDOUT, _STDERR = range(3)
_MOST_HELD_BYTES = 1 << 20
_LAST_WAIT_SECONDS = 2


class _Results(io.FileIO):
    """Waits for its reader, even if the pipe was made non-blocking."""

    def write(self, data: Any) -> int:
        while (written := super().write(data)) is None:
            select.select([], [self], [])
        return written


class _Remarks(io.FileIO):
    """Never fails or waits, since no remark is worth the work that it is about."""

    _held = b""

    def write(self, data: Any) -> int:
        self._held = (self._held + bytes(data))[-_MOST_HELD_BYTES:]
        self.send(0)
        return len(data)

    def send(self, patience: float | None) -> None:
        try:
            # A pipe that is ready takes this much without blocking.
            while self._held and select.select([], [self], [], patience)[1]:
                self._held = self._held[super().write(self._held[: select.PIPE_BUF]) or 0 :]
        except OSError:
            self._held = b""


def reserve_descriptors() -> None:
    """Else the next file to be opened takes a closed stream's number, and libraries print to it."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= _STDERR:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def take_over() -> None:
    """For a command's own process. A closed stream then acts as /dev/null."""
    reserve_descriptors()
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BufferedReader(io.FileIO(_STDIN, closefd=False)))
    sys.stdout = _as_text(_Results(_STDOUT, "w", closefd=False), sys.stdout)
    sys.stderr = _as_text(_Remarks(_STDERR, "w", closefd=False), sys.stderr)


def send_last_remarks() -> None:
    """A reader that takes the results too, such as a pager, gets as long as it wants."""
    sys.stderr.flush()
    if isinstance(remarks := getattr(sys.stderr.buffer, "raw", None), _Remarks):
        remarks.send(None if os.path.sameopenfile(_STDOUT, _STDERR) else _LAST_WAIT_SECONDS)


def show(text: str, end: str = "\n") -> OSError | None:
    """Print to standard output, and give the reason if that fails."""
    try:
        print(text, end=end, flush=True)
    except OSError as error:
        # Python's last flush would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT)
        return error
    return None


def is_output_closed() -> bool:
    return sys.__stdout__ is None


def _as_text(raw: io.FileIO, old: TextIO | None) -> TextIO:
    encoding, errors = (old.encoding, old.errors) if old else ("utf-8", "replace")
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, errors, line_buffering=True)
