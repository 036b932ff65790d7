"""Writing a file so that a crash leaves the old one or the new one, never a part."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

# Matches the name of any draft.
DRAFTS = f".{'[0-9a-f]' * 32}.draft"


@contextlib.contextmanager
def atomic_write(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yields a draft to write, which takes the place of `path` if the block ends well.

    Unless it is `durable`, nothing waits for the disk, and a power cut may leave a part.
    """
    if path.exists() and not path.is_file():  # a pipe or /dev/stdout cannot be replaced
        yield path
        return
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        try:
            draft.touch()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        if path.exists():
            shutil.copymode(path, draft)
        yield draft
        if durable:
            sync(draft)
        draft.replace(path)
        if durable:
            sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
