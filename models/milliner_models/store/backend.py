"""The few operations that the store needs of the place that holds its files."""

from typing import Protocol


class Backend(Protocol):
    """Keys are paths with `/`. A reader sees a whole file or none. Faults are StoreUnavailable."""

    def get(self, key: str) -> bytes | None: ...

    def folders(self, prefix: str) -> list[str]:
        """The names of the folders directly under `prefix`."""

    def replace(self, key: str, content: bytes, expected: bytes | None) -> bool:
        """Write only if the file now holds `expected` (None: is absent); say whether it did."""

    def delete_folder(self, prefix: str) -> None: ...


def open_backend(location: str) -> Backend:
    from milliner_models.store.folder import Folder

    return Folder(location)
