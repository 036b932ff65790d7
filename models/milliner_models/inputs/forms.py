"""The forms in which Python callers give examples, told apart without importing their libraries."""

import io
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from milliner_models.columns.cells import has_masked_cells, is_array
from milliner_models.errors import InvalidInput
from milliner_models.spec.schema import TableInput

_FILE_NAME = re.compile(r"(?i)\S{1,400}\.(csv|tsv|gz|parquet|jsonl?|xlsx?|wav|m4a|mp3|ogg|flac)")


def is_frame(rows: object) -> bool:
    return hasattr(rows, "columns")


def is_file(example: object) -> bool:
    return isinstance(example, bytes | str | os.PathLike) or hasattr(example, "read")


def is_table_file(example: object, table: TableInput) -> bool:
    """A model of one text never opens a `str`, which may be anything that a user has typed."""
    return is_file(example) and not (isinstance(example, str) and table.is_one_text)


def warn_of_file_name(examples: list[Any]) -> None:
    """For strings that are taken as texts. Its wording is fixed, so that it is shown only once."""
    if len(examples) == 1 and isinstance(examples[0], str) and _FILE_NAME.fullmatch(examples[0]):
        advice = "A str that looks like a file's name was taken as a text. Give a file as a Path."
        warnings.warn(advice, stacklevel=2)


def is_columns(data: object) -> bool:
    """Whether this is a dict of columns, as against one row."""
    if not isinstance(data, Mapping) or not data:
        return False
    return all(
        isinstance(values, list | tuple | range)
        or (hasattr(values, "dtype") and getattr(values, "ndim", 1))
        for values in data.values()
    )


def as_examples(rows: Any) -> Any:
    """A pandas or Polars frame, an array or a list, with an entry for each example.

    A lone example is put in a list.
    """
    if type(rows) is list:
        return rows
    if isinstance(rows, bytearray | memoryview):
        return [bytes(rows)]
    # The class is asked, since a pandas frame has an attribute for each of its columns.
    kind = type(rows)
    if isinstance(rows, Mapping) or (is_file(rows) and not hasattr(kind, "columns")):
        return [rows]
    if hasattr(kind, "to_pylist"):  # Arrow
        return rows.to_pylist()
    if hasattr(kind, "columns"):
        if hasattr(kind, "to_numpy"):
            return rows
        if hasattr(kind, "sink_csv"):  # a Polars LazyFrame
            return _collected(rows)
    elif is_array(rows):
        if rows.ndim and hasattr(kind, "tolist"):
            return rows.tolist() if rows.ndim == 2 and has_masked_cells(rows) else rows
    elif isinstance(rows, Iterable):
        return list(rows)
    library = kind.__module__.partition(".")[0]
    owner = "" if library == "builtins" else f"{library}'s "
    raise InvalidInput(
        "Give rows as dicts, lists, a NumPy array or a pandas or Polars frame, or give files; "
        f"not {owner}{kind.__name__}."
    )


def _collected(query: Any) -> Any:
    from polars.exceptions import PolarsError

    try:
        return query.collect()
    except (PolarsError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInput(f"The LazyFrame cannot be collected: {cause}.") from error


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
