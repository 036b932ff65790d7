"""Finding the pictures or recordings in a folder, at any depth."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from milliner_models.errors import InvalidInput, NotFound, TooLarge

MAX_FILES = 2_000_000

# A folder's entries by name, in order: a sub-folder's own, or a file's path.
Tree: TypeAlias = dict[str, "Tree | str"]

# What operating systems, archivers and photo libraries leave beside people's files.
_CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini", "icon\r"}
_DOCUMENTS = (".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".xml", ".xmp", ".aae")
_DOCUMENT_NAMES = ("readme", "license", "licence")


def media_files(folder: Path) -> list[Path]:
    """Every file at any depth that may be a picture or a recording, in order."""
    return [Path(file) for file in files_in(folder_tree(folder)) if not is_document(file)]


def is_document(file: str) -> bool:
    name = file.rpartition(os.sep)[2].lower()
    return name.endswith(_DOCUMENTS) or name in _DOCUMENT_NAMES


def folder_tree(folder: Path) -> Tree:
    if not folder.is_dir():
        raise NotFound(f"There is no folder {folder}.")
    count = 0

    def walk(inner: Path, above: frozenset[Path]) -> Tree:
        nonlocal count
        if (real := inner.resolve()) in above:  # a link to a folder that holds it
            return {}
        entries = visible_entries(os.fspath(inner))
        if (count := count + len(entries)) > MAX_FILES:
            raise TooLarge(f"{folder} holds too much; the limit is {MAX_FILES:,} files.")
        return {
            entry.name: walk(Path(entry.path), above | {real}) if entry.is_dir() else entry.path
            for entry in entries
        }

    return walk(folder, frozenset())


def files_in(tree: Tree) -> Iterator[str]:
    for entry in tree.values():
        yield from [entry] if isinstance(entry, str) else files_in(entry)


def visible_entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            shown = [e for e in entries if e.name[0] != "." and e.name.lower() not in _CLUTTER]
    except OSError as error:
        raise InvalidInput(f"Cannot read the folder {folder}: {error.strerror}.") from error
    return sorted(shown, key=lambda entry: entry.name)
