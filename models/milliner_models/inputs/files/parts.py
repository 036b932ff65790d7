"""Finding the files of a table that is saved in parts: a folder, or a pattern such as `*.csv`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from milliner_models.errors import InvalidInput, NotFound
from milliner_models.inputs.media.folders import is_document

# With some formats that are not read, so that they are refused by name and not passed over.
_TABLE_NAME = re.compile(
    r"(.+\.(csv|tsv|parquet|parq|pq|json|jsonl|ndjson|xlsx?|orc|avro|feather|arrow)"
    r"|part-[\w-]+(\.txt)?)(\.(gz|gzip|bz2|xz|zst|snappy|zip))?",
    re.IGNORECASE,
)
# Such tables keep the files of deleted and replaced rows, and only their log tells which.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# No model learns from fewer pictures or recordings.
_FEWEST_MEDIA_FILES = 4


def table_parts(data: object) -> dict[str, Path]:
    """The files of a folder or a pattern in natural order, by their paths within it.

    Anything else has none. A path that exists is no pattern, whatever its name holds.
    """
    if not isinstance(data, str | os.PathLike):
        return {}
    path = Path(data)
    if os.path.isdir(path):  # noqa: PTH112 (Path raises for a long name)
        base, matches = path, [path]
    elif os.path.exists(path) or not re.search(r"[*?[]", str(path)):  # noqa: PTH110
        return {}
    else:
        # A shell leaves `~` alone within the quotation marks that a pattern needs.
        path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path raises for an unknown user)
        base = next(parent for parent in path.parents if os.path.isdir(parent))  # noqa: PTH112
        # `Path.glob` takes `**` only as a whole step.
        pattern = re.sub(r"(?<=[^/*])\*\*+|\*\*+(?=[^/*])", "*", path.relative_to(base).as_posix())
        found = base.glob(pattern)
        matches = [m for m in found if not any(map(_is_hidden, m.relative_to(base).parts))]
    # A pattern that is more than a star says for itself which files are tables.
    files = {m for m in matches if m.is_file() and (path.name.strip(".*") or _is_part(m))}
    for folder in {base, *filter(Path.is_dir, matches)}:
        _check_no_log(folder)
    files.update(f for m in matches if m.is_dir() for f in _files(m) if _is_part(f))
    if not files:
        problem = "holds no CSV, Parquet, JSON or Excel file" if base == path else "matches no file"
        raise NotFound(f"{os.fspath(data)} {problem}.", code="file_not_found")
    named = {file.relative_to(base).as_posix(): file for file in files}
    return {name: named[name] for name in sorted(named, key=_natural_order)}


def is_media_folder(data: object) -> bool:
    """Whether this is a folder to search for pictures or recordings, and not a table's parts."""
    if not (isinstance(data, str | os.PathLike) and Path(data).is_dir()):
        return False
    parts = others = 0
    for file in _files(Path(data)):
        parts += (is_part := _is_part(file))
        others += not (is_part or is_document(file.name))
        if others == _FEWEST_MEDIA_FILES:
            return True
    return not parts


def is_table_path(data: object) -> bool:
    """By its name, for a model of files: a table, or a pattern or a folder of its parts."""
    if not isinstance(data, str | os.PathLike):
        return False
    if not os.path.isdir(data):  # noqa: PTH112 (Path raises for a long name)
        return bool(_TABLE_NAME.fullmatch(Path(data).name))
    has_parts = False
    for file in _files(Path(data)):
        if not (is_part := _is_part(file)) and not is_document(file.name):
            return False
        has_parts |= is_part
    return has_parts


def partition_values(part: Path) -> dict[str, str | None]:
    """The columns that Hive's folders give: `year=2024/part-0.parquet`."""
    pairs = (unsplit.partition("=") for unsplit in part.parent.parts)
    return {
        unquote(key): None if value == _HIVE_NULL else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def _files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link to a folder that holds it
        return
    for entry in folder.iterdir():
        if not _is_hidden(entry.name):
            yield from _files(entry, above | {real}) if entry.is_dir() else [entry]


def _is_hidden(name: str) -> bool:
    """As Spark's `_SUCCESS`, `_temporary` and checksums are, and the lock of an open workbook."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _is_part(file: Path) -> bool:
    if file.suffix or not file.is_file() or _TABLE_NAME.fullmatch(file.name):
        return bool(_TABLE_NAME.fullmatch(file.name))
    # Hive and Athena give their files no extension.
    with file.open("rb") as stream:
        return stream.read(4) == b"PAR1"


def _check_no_log(folder: Path) -> None:
    for log, kind in _LOGS.items():
        if any(folder.glob(log)):
            raise InvalidInput(
                f"{folder} is a table of {kind}, whose files also hold rows that were deleted. "
                "Export it as Parquet or CSV.",
                code="unreadable_table",
            )


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """`part-2` comes before `part-10`."""
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name
