"""The few operations that the store needs of the place that holds its files."""

from importlib.util import find_spec
from typing import Protocol

from milliner_models.errors import InvalidInput, StoreUnavailable
from milliner_models.store.folder import Folder


class Backend(Protocol):
    """Keys are paths with `/`. A reader sees a whole file or none. Faults are StoreUnavailable."""

    def get(self, key: str) -> bytes | None: ...

    def folders(self, prefix: str) -> list[str]:
        """The names of the folders directly under `prefix`."""

    def replace(self, key: str, content: bytes, expected: bytes | None) -> bool:
        """Write only if the file now holds `expected` (None: is absent); say whether it did."""

    def delete_folder(self, prefix: str) -> None: ...


def open_backend(location: str) -> Backend:
    if location.startswith("s3://"):
        if find_spec("obstore") is None:
            raise StoreUnavailable("A store on S3 needs the s3 extra: pip install '.[s3]'.")
        from milliner_models.store.bucket import Bucket

        return Bucket(location)
    if "://" in location:
        raise InvalidInput(f"A store is a folder or s3://bucket/prefix, not {location}.")
    return Folder(location)
