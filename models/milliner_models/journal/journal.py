"""Where a journal is, and its files of JSON lines. Each file has one writer, and is put whole."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from milliner_models.errors import DamagedModel, NotFound, StoreUnavailable
from milliner_models.spec.names import NAME
from milliner_models.spec.versioned import decode_versioned
from milliner_models.store import Manifest, Store
from milliner_models.store.backend import open_backend
from milliner_models.system.cores import map_in_threads

T = TypeVar("T")
R = TypeVar("R")

FORMAT = 1
LINES = ".jsonl"
# Not a valid model name, so no model can take its place.
_IN_THE_STORE = "_journal"
_REQUESTS_AT_ONCE = 32


class Record(msgspec.Struct, kw_only=True):
    """A line of a file, about the version that answered."""

    format: int = FORMAT
    version: int
    # The manifest's, since a store that is made anew uses its numbers again.
    created: str

    def is_of(self, manifest: Manifest) -> bool:
        return (self.version, self.created) == (manifest.version, manifest.created)


L = TypeVar("L", bound=Record)


class Journal:
    def __init__(self, store: Store, location: str | os.PathLike[str] | None = None) -> None:
        given = os.fspath(location or os.environ.get("MILLINER_JOURNAL") or "")
        self._is_given = bool(given)
        given = given or f"{store.location.rstrip('/')}/{_IN_THE_STORE}"
        self.is_remote = "://" in given
        self.location = given if self.is_remote else str(Path(given).expanduser().absolute())
        self.backend = open_backend(self.location, "journal")
        # What could not be read, for the user.
        self.notes: list[str] = []

    def check_exists(self) -> None:
        """A mistyped place would otherwise look like a quiet one for ever."""
        if self._is_given and not self.is_remote and not Path(self.location).is_dir():
            raise NotFound(f"There is no journal at {self.location}.", code="journal_not_found")

    def names(self) -> list[str]:
        return sorted(filter(NAME.fullmatch, self.backend.folders("")))

    def put(self, key: str, content: bytes, *, durable: bool = False) -> None:
        # Making the folder of a store that is unmounted or being moved would stand in its way.
        if not (self._is_given or self.is_remote or Path(self.location).parent.is_dir()):
            raise StoreUnavailable(f"Cannot write to {self.location}: its store is gone.")
        self.backend.put(key, content, durable)

    def write(self, key: str, records: Iterable[Record], *, durable: bool = False) -> None:
        self.put(key, _ENCODER.encode_lines(records), durable=durable)

    def read(self, key: str, kind: type[L]) -> list[L]:
        """Nothing if the file is gone, or damaged. One from a newer release is an error."""
        content = self.backend.get(key) or b""
        try:
            records: list[L] = _decoder(kind).decode_lines(content)
            if all(record.format <= FORMAT for record in records):
                return records
        except msgspec.DecodeError:
            pass
        try:
            what = f"{key} in the journal"
            return [decode_versioned(line, kind, FORMAT, what) for line in content.splitlines()]
        except DamagedModel as error:
            if error.code == "newer_format":
                raise
            self.notes.append(f"Left out a file: {error}")
            return []

    def keys(self, prefix: str, written_since: float = 0) -> list[str]:
        """Of the files of lines, at any depth."""
        found = self.backend.walk(prefix).items()
        return sorted(key for key, time in found if key.endswith(LINES) and time >= written_since)

    def map(self, work: Callable[[T], R], parts: Sequence[T]) -> list[R]:
        """Side by side, where each part waits for a network."""
        return map_in_threads(work, parts, _REQUESTS_AT_ONCE if self.is_remote else 1)


def digest(*parts: bytes) -> str:
    """A name for a file or a device, in which no caller's text is a path or can be read."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(b"%d:" % len(part))
        hashed.update(part)
    return hashed.hexdigest()[:32]


def canonical(value: Any) -> bytes:
    """For comparing values, which may be arrays or NaN until they have been through a file."""
    return msgspec.json.encode(value, enc_hook=_ENCODER.enc_hook, order="sorted")


_ENCODER = msgspec.json.Encoder(enc_hook=lambda array: array.tolist())


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)
