"""The forms in which Python callers give examples, told apart without importing their libraries."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from milliner_models.errors import InvalidInput


def is_frame(rows: object) -> bool:
    return hasattr(rows, "columns")


def is_array(rows: object) -> bool:
    return hasattr(rows, "dtype") and hasattr(rows, "ndim")


def is_file(example: object) -> bool:
    return isinstance(example, bytes | str | os.PathLike) or hasattr(example, "read")


def as_examples(rows: Any) -> Any:
    """A frame, an array or a list, with an entry for each example. A lone one is put in a list."""
    if is_frame(rows) or is_array(rows):
        return rows
    if isinstance(rows, Mapping) or is_file(rows):
        return [rows]
    try:
        return list(rows)
    except TypeError:
        raise InvalidInput(
            f"Give rows as dicts, lists, an array or a data frame, or give files; not {rows!r}."
        ) from None


def file_content(file: Any) -> bytes:
    """The bytes of a path or of an open file. Bytes are returned as they are."""
    if isinstance(file, bytes):
        return file
    return bytes(file.read()) if hasattr(file, "read") else Path(file).read_bytes()
