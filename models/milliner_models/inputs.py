"""The forms in which Python callers give examples, told apart without importing their libraries."""

import io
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
    if is_frame(rows) or (is_array(rows) and rows.ndim):
        return rows
    if isinstance(rows, bytearray | memoryview):
        return [bytes(rows)]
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
    if isinstance(file, io.TextIOBase) or not is_file(file):
        raise InvalidInput(
            f"Give a path, bytes or a file opened with 'rb', not a {type(file).__name__}."
        )
    try:
        return bytes(file.read()) if hasattr(file, "read") else Path(file).read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InvalidInput(f"Cannot read the file {str(file)[:200]!r}: {cause}.") from error
