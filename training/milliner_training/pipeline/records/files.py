"""Writing and reading a record. docs/store.md specifies each one."""

from typing import TypeVar

import msgspec

from milliner_models.spec.arrays import encode_array
from milliner_models.spec.versioned import decode_versioned
from milliner_models.store import Manifest, Store

T = TypeVar("T")

FORMAT = 1


def encode_record(record: msgspec.Struct) -> bytes:
    return msgspec.json.encode(record, enc_hook=encode_array)


def read_record(store: Store, manifest: Manifest, file: str, kind: type[T]) -> T | None:
    """None for a version that was imported, or stored by a release without this record."""
    if file not in manifest.files:
        return None
    return decode_versioned(store.read(manifest, file), kind, FORMAT, file)
