"""The few operations that a store or a journal needs of the place that holds its files."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from importlib.util import find_spec
from typing import Protocol, runtime_checkable

from milliner_models.errors import InvalidInput, StoreUnavailable
from milliner_models.store.folder import Folder


class Backend(Protocol):
    """Keys are paths with `/`. A reader sees a whole file or none. Faults are StoreUnavailable."""

    def get(self, key: str) -> bytes | None: ...

    def folders(self, prefix: str) -> list[str]:
        """The names of the folders directly under `prefix`."""

    def files(self, prefix: str) -> dict[str, float]:
        """The names of the files directly under `prefix`, and when each was written."""

    def replace(self, key: str, content: bytes, expected: bytes | None) -> bool:
        """Write only if the file now holds `expected` (None: is absent); say whether it did.

        Raises UncertainWrite if that cannot be told.
        """

    def walk(self, prefix: str) -> dict[str, float]:
        """The keys of the files at any depth under `prefix`, and when each was written."""

    def put(self, key: str, content: bytes, durable: bool) -> None:
        """For a file with one writer. Unless `durable`, a power cut may lose it."""

    def delete(self, keys: Sequence[str]) -> None: ...

    def delete_folder(self, prefix: str) -> None: ...

    def writing(self, prefix: str) -> AbstractContextManager[None]:
        """Marks a folder as being written, where the place can tell whether its writer lives."""

    def idle_seconds(self, prefix: str) -> float:
        """Since the folder was last written: 0 if its writer lives, and infinite if it died."""

    def delete_drafts(self, prefix: str) -> None:
        """Delete the temporary files that dead writers left directly under `prefix`."""


@runtime_checkable
class Remote(Protocol):
    """A backend that charges for each request, and can show in a few of them what has changed."""

    def revisions(self) -> tuple[dict[str, str], int]:
        """A digest of each folder at the top, and the number of requests that they took."""


def open_backend(location: str, what: str = "store") -> Backend:
    """`what` it holds is for messages."""
    if location.startswith("s3://"):
        if find_spec("obstore") is None:
            raise StoreUnavailable(f"A {what} on S3 needs the s3 extra: pip install '.[s3]'.")
        from milliner_models.store.bucket import Bucket

        return Bucket(location, what)
    if "://" in location:
        raise InvalidInput(f"A {what} is a folder or s3://bucket/prefix, not {location}.")
    return Folder(location, what)
