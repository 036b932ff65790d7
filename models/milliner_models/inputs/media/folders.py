"""Finding the pictures or recordings in a folder, which may have a sub-folder for each class."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from milliner_models.errors import InvalidInput, NotFound, TooLarge

MAX_FILES = 2_000_000
MAX_CLASSES = 10_000

# What operating systems, archivers and photo libraries leave beside people's files.
_CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini", "icon\r"}
_DOCUMENTS = (".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".xmp", ".aae")
_DOCUMENT_NAMES = ("readme", "license", "licence")


def media_files(folder: Path) -> list[Path]:
    """Every file at any depth that may be a picture or a recording, in order."""
    return [Path(file) for file in _files(folder) if not is_document(file)]


def is_document(file: str) -> bool:
    name = file.rpartition(os.sep)[2].lower()
    return name.endswith(_DOCUMENTS) or name in _DOCUMENT_NAMES


def files_by_class(folder: Path) -> tuple[dict[str, list[str]], list[str]]:
    """The files under each sub-folder, by its name, and those that are in no sub-folder."""
    if not folder.is_dir():
        raise NotFound(f"There is no folder {folder}.")
    entries = _entries(os.fspath(folder))
    classes: dict[str, list[str]] = {}
    count = 0
    for entry in (entry for entry in entries if entry.is_dir()):
        files = list(_files(Path(entry.path)))
        classes.setdefault(_class_name(entry.name), []).extend(files)
        count += len(files)
        if count > MAX_FILES or len(classes) > MAX_CLASSES:
            raise TooLarge(
                f"{folder} holds too much; the limits are {MAX_FILES:,} files and "
                f"{MAX_CLASSES:,} classes."
            )
    return classes, [entry.path for entry in entries if not entry.is_dir()]


def _class_name(name: str) -> str:
    # macOS spells é as two characters, which an app's "é" would not equal.
    composed = unicodedata.normalize("NFC", name)
    try:
        composed.encode()
    except UnicodeEncodeError:
        raise InvalidInput(f"The folder name {name!a} is not UTF-8 text; rename it.") from None
    return composed


def _files(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    real = folder.resolve()
    if real in above:  # a link to a folder that holds it
        return
    for entry in _entries(os.fspath(folder)):
        if entry.is_dir():
            yield from _files(Path(entry.path), above | {real})
        else:
            yield entry.path


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            shown = [e for e in entries if e.name[0] != "." and e.name.lower() not in _CLUTTER]
    except OSError as error:
        raise InvalidInput(f"Cannot read the folder {folder}: {error.strerror}.") from error
    return sorted(shown, key=lambda entry: entry.name)
