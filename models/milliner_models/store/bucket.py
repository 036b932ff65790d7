"""A store's files under an S3 prefix. Credentials and endpoint come from the AWS_* variables."""

import contextlib
import functools
import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta

from obstore import exceptions
from obstore.store import S3Store

from milliner_models.errors import StoreUnavailable, UncertainWrite
from milliner_models.store.records import LABELS_FILE

_RETRIES = 3
# The most files that S3 lists for one request.
_PAGE = 1000


class Bucket:
    def __init__(self, location: str, what: str = "store") -> None:
        self._location, self._what = location, what

    def get(self, key: str) -> bytes | None:
        return self._tagged(key)[0]

    def folders(self, prefix: str) -> list[str]:
        with self._client("read") as client:
            listing = client.list_with_delimiter(prefix or None)
        return [folder.rpartition("/")[2] for folder in listing["common_prefixes"]]

    def files(self, prefix: str) -> dict[str, float]:
        with self._client("read") as client:
            entries = client.list_with_delimiter(prefix)["objects"]
        return {e["path"].rpartition("/")[2]: e["last_modified"].timestamp() for e in entries}

    def replace(self, key: str, content: bytes, expected: bytes | None) -> bool:
        """Retries by itself, since the library would take its own first write for a rival's."""
        current, tag = (None, None) if expected is None else self._tagged(key)
        unanswered = None
        for attempt in range(_RETRIES + 1):
            if current != expected:
                break
            time.sleep(0.1 * attempt**2)
            with self._client("write to", retries=0) as client:
                try:
                    client.put(key, content, mode="create" if tag is None else {"e_tag": tag})
                    return True
                except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
                    pass
                except exceptions.GenericError as error:
                    unanswered = error
            try:
                current, tag = self._tagged(key)
            except StoreUnavailable:
                if unanswered is None:
                    raise
                break
            if current == content:
                return True
        else:
            if unanswered:
                raise StoreUnavailable(self._failure("write to", unanswered))
        if unanswered:
            raise UncertainWrite(
                f"The store at {self._location} did not confirm a write to {key}, which may or may "
                "not have been made. Look with `milliner models` or `milliner keys list` before "
                f"you try again. {_cause(unanswered)}"
            )
        return False

    def walk(self, prefix: str) -> dict[str, float]:
        with self._client("read") as client:
            entries = client.list(prefix).collect()
        return {entry["path"]: entry["last_modified"].timestamp() for entry in entries}

    def put(self, key: str, content: bytes, durable: bool) -> None:
        with self._client("write to") as client:
            client.put(key, content)

    def delete(self, keys: Sequence[str]) -> None:
        with self._client("write to") as client:
            client.delete(list(keys))

    def delete_folder(self, prefix: str) -> None:
        self.delete(list(self.walk(prefix)))

    def writing(self, prefix: str) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def idle_seconds(self, prefix: str) -> float:
        return time.time() - max(self.files(prefix).values(), default=time.time())

    def delete_drafts(self, prefix: str) -> None:
        """An upload that is cut short leaves nothing behind."""

    def revisions(self) -> tuple[dict[str, str], int]:
        """Where a page ends inside a folder, all the rest of it but its labels is skipped.

        So many versions, or a neighbour's files, make the listing little longer.
        """
        listed: dict[str, list[object]] = defaultdict(list)
        offset, requests = None, 0
        while True:
            with self._client("read") as client:
                page = next(iter(client.list(offset=offset, chunk_size=_PAGE)), ())
            requests += 1
            for entry in page:
                top, _, rest = entry["path"].partition("/")
                if rest:
                    listed[top].append((rest, entry["e_tag"], entry["last_modified"]))
            if len(page) < _PAGE:
                return {top: _digest(files) for top, files in listed.items()}, requests
            offset = _skip(page[-1]["path"])

    def _tagged(self, key: str) -> tuple[bytes | None, str | None]:
        with self._client("read") as client:
            try:
                found = client.get(key)
            except FileNotFoundError as error:
                if _lacks_bucket(error):
                    raise
                return None, None
            tag = found.meta["e_tag"]
            return bytes(found.bytes()), tag

    @contextlib.contextmanager
    def _client(self, action: str, retries: int = _RETRIES) -> Iterator[S3Store]:
        try:
            yield _connect(self._location, retries, os.getpid())
        except (exceptions.BaseError, OSError, ValueError) as error:
            raise StoreUnavailable(self._failure(action, error)) from error

    def _failure(self, action: str, error: Exception) -> str:
        return f"Cannot {action} the {self._what} at {self._location}: {_cause(error)}"


def _lacks_bucket(error: Exception) -> bool:
    """S3 answers 404 for a missing bucket as for a missing file, and only its code differs."""
    return "<Code>NoSuchBucket</Code>" in str(error)


def _cause(error: Exception) -> str:
    if _lacks_bucket(error):
        return "the bucket does not exist."
    return str(error).partition("\n\nDebug source")[0]


def _skip(path: str) -> str:
    """Where to go on listing after this file: at its folder's labels, or else past the folder."""
    top, slash, rest = path.partition("/")
    just_before_labels = LABELS_FILE[:-1]
    if not slash:
        return path
    return f"{top}/{just_before_labels if rest < just_before_labels else max(rest, '~')}"


def _digest(files: list[object]) -> str:
    return hashlib.sha256(repr(files).encode()).hexdigest()[:16]


@functools.cache
def _connect(location: str, retries: int, process: int) -> S3Store:
    """Clients are made for each process, since connections do not survive a fork."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL", "")
    return S3Store.from_url(
        location,
        client_options={
            "allow_http": endpoint.startswith("http://"),
            "connect_timeout": timedelta(seconds=5),
            "read_timeout": timedelta(seconds=30),
            "timeout": timedelta(minutes=30),
        },
        retry_config={"max_retries": retries, "retry_timeout": timedelta(seconds=10)},
    )
