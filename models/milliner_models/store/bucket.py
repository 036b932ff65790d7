"""A store's files under an S3 prefix. Credentials and endpoint come from the AWS_* variables."""

import contextlib
import functools
import os
from collections.abc import Iterator
from datetime import timedelta

from obstore import exceptions
from obstore.store import S3Store

from milliner_models.errors import StoreUnavailable


class Bucket:
    def __init__(self, location: str) -> None:
        self._location = location

    def get(self, key: str) -> bytes | None:
        return self._tagged(key)[0]

    def folders(self, prefix: str) -> list[str]:
        with self._client("read") as client:
            listing = client.list_with_delimiter(prefix or None)
        return [folder.rpartition("/")[2] for folder in listing["common_prefixes"]]

    def replace(self, key: str, content: bytes, expected: bytes | None) -> bool:
        current, tag = (None, None) if expected is None else self._tagged(key)
        if current != expected:
            return False
        with self._client("write to") as client:
            try:
                client.put(key, content, mode="create" if tag is None else {"e_tag": tag})
            except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
                return False
        return True

    def delete_folder(self, prefix: str) -> None:
        with self._client("write to") as client:
            client.delete([entry["path"] for entry in client.list(prefix).collect()])

    def _tagged(self, key: str) -> tuple[bytes | None, str | None]:
        with self._client("read") as client, contextlib.suppress(FileNotFoundError):
            found = client.get(key)
            tag = found.meta["e_tag"]
            return bytes(found.bytes()), tag
        return None, None

    @contextlib.contextmanager
    def _client(self, action: str) -> Iterator[S3Store]:
        try:
            yield _connect(self._location, os.getpid())
        except (exceptions.BaseError, OSError, ValueError) as error:
            cause = str(error).partition("\n\nDebug source")[0]
            message = f"Cannot {action} the store at {self._location}: {cause}"
            raise StoreUnavailable(message) from error


@functools.cache
def _connect(location: str, process: int) -> S3Store:
    """One client for each process, since connections do not survive a fork."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL", "")
    return S3Store.from_url(
        location,
        client_options={
            "allow_http": endpoint.startswith("http://"),
            "connect_timeout": timedelta(seconds=5),
            "read_timeout": timedelta(seconds=30),
            "timeout": timedelta(minutes=30),
        },
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
    )
