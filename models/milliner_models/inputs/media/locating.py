"""The names in a table's column -> the files that they mean.

One folder is chosen for the whole column. Looking for each name by itself would take a test
picture for a missing training picture of the same name.
"""

# pathlib would take longer than decoding a small picture.
# ruff: noqa: PTH111, PTH112, PTH113, PTH117, PTH118, PTH119

import contextlib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

from milliner_models.columns.matching import name_words
from milliner_models.errors import InvalidInput
from milliner_models.inputs.media.folders import visible_entries
from milliner_models.inputs.media.split_names import split_of

_EXTENSION = re.compile(
    "jp(e?g|e)|jfif|png|webp|hei[cf]|avif|gif|bmp|tiff?"
    "|wave?|flac|mp[34]|m4a|aac|caf|3gp|amr|og[ga]|opus|webm|aif[fc]?|wma"
)
_MEDIA_WORD = re.compile(
    "(audio|clip|file|image|img|photo|picture|recording|sound|wav)s?"
    "|filename|filepath|fname|path|jpe?g|png"
)

_SAMPLE = 64
_MOST_FOLDERS, _DEEPEST = 1200, 3
# A folder that has fewer of the files than this may be one of several over which they are spread.
_NEARLY_ALL = 0.9

# A path's folders and its last name. An absolute one starts with "/" or a drive.
_Steps: TypeAlias = tuple[str, ...]


class Located(NamedTuple):
    # For each name, the files that it may mean: none, one, or such as 1.jpg and 1.png for `1`.
    files: list[list[str]]
    # Where they were found, or else looked for.
    folder: str
    # Other folders that have files of the same names, if nothing tells which is meant.
    rivals: Sequence[str] = ()


class _Place(NamedTuple):
    folder: str
    # How many of each path's first steps it stands for.
    dropped: int = 0


def has_media_extension(name: str) -> bool:
    _, dot, extension = name.strip(" '\"").rpartition(".")
    return bool(dot and _EXTENSION.fullmatch(extension.lower()))


def speaks_of_media(name: str) -> bool:
    """Of a folder's or a column's name, such as `train_images` or `audio_id`."""
    return any(map(_MEDIA_WORD.fullmatch, name_words(name).split()))


class Locator:
    """Looks in and near a table's folder. Letter case, the kind of slash, the extension and a
    number's leading zeros need not be written as the file has them.
    """

    def __init__(self, table: Path | None) -> None:
        """A frame or a pipe has no path, and its names start from the working directory."""
        self._home = os.fspath(table.parent) if table else os.curdir
        self._title = table.name.partition(".")[0] if table else ""
        self._listings: dict[str, _Listing] = {}

    def locate(self, names: Sequence[str]) -> Located:
        paths = list(map(_steps_of, names))
        written = [path for path in paths if path]
        sample, best = written[:: len(written) // _SAMPLE + 1], _Place(self._home)
        if 2 * len(self._hits(best, sample)) > len(sample) or not sample:
            return Located([self._find(best, path) for path in paths], self._home)

        places = (_Place(f, n) for n in range(_droppable(written) + 1) for f in self._folders)
        hits = {place: found for place in places if (found := self._hits(place, sample))}
        most = max(map(len, hits.values()), default=0)
        likely = {place: self._rank(place) for place in hits if 2 * len(hits[place]) >= most}
        best = max(likely, key=lambda place: (likely[place], len(hits[place])), default=best)
        rivals = [
            place.folder
            for place, rank in likely.items()
            if rank == likely[best] and _disagree(hits[place], hits[best])
        ]
        if not rivals and 0 < len(hits.get(best, ())) < _NEARLY_ALL * len(sample):
            twins = {place.folder for place in hits if hits[place].keys() & hits[best].keys()}
            others = [folder for folder in self._folders if folder not in twins]
            return self._spread([path[best.dropped :] for path in paths], [best.folder, *others])
        return Located([self._find(best, path) for path in paths], best.folder, rivals)

    def _spread(self, paths: list[_Steps], folders: list[str]) -> Located:
        """Over several folders, such as audio/fold1 to audio/fold10."""
        holders: dict[str, list[str]] = defaultdict(list)
        for folder in folders:
            for key in self._listing(folder).by_key:
                holders[key].append(folder)
        files, used = [], set()
        for path in paths:
            some = {each for key in _keys(path[0]) for each in holders[key]} if path else set()
            found = {each: self._find(_Place(each), path) for each in sorted(some)}
            files.append([file for each in found.values() for file in each])
            used |= {each for each in found if found[each]}
        shared = os.path.commonpath(map(os.path.abspath, used or folders[:1]))
        return Located(files, shared if os.path.isabs(self._home) else os.path.relpath(shared))

    def _hits(self, place: _Place, sample: list[_Steps]) -> dict[int, str]:
        found = (self._find(place, path) for path in sample)
        return {row: files[0] for row, files in enumerate(found) if files}

    def _rank(self, place: _Place) -> tuple[bool, bool, bool, int, bool]:
        """train.csv is about train/ and not test/, and images/ comes before masks/."""
        steps = Path(os.path.relpath(place.folder, self._home)).parts
        own, splits = split_of(self._title), set(map(split_of, steps)) - {None}
        is_namesake = own in splits or _folded(self._title) in map(_folded, steps)
        is_usual = speaks_of_media(os.path.basename(place.folder))
        is_within = os.pardir not in steps
        return not (own and splits - {own}), is_within, is_namesake, -place.dropped, is_usual

    @cached_property
    def _folders(self) -> list[str]:
        """The table's, those under it, such as audio/ beside its own meta/, and the one above."""
        above = os.path.normpath(os.path.join(self._home, os.pardir))
        beside = (
            f for f in self._listing(above).folders if _MEDIA_WORD.fullmatch(Path(f).name.lower())
        )
        near = [*islice(self._levels([self._home, *beside]), _MOST_FOLDERS), above, os.curdir]
        first_names = {os.path.realpath(folder): folder for folder in reversed(near)}
        return sorted(first_names.values(), key=near.index)

    def _levels(self, folders: list[str]) -> Iterator[str]:
        yield from folders
        for _ in range(_DEEPEST):
            folders = [inner for folder in folders for inner in self._listing(folder).folders]
            yield from folders

    def _find(self, place: _Place, path: _Steps) -> list[str]:
        path, found = path[place.dropped :], [place.folder]
        # A folder on the way may be hidden, or one that cannot be listed.
        if len(path) > 1 and os.path.isfile(file := os.path.join(place.folder, *path)):
            return [file]
        for step in path[:-1]:
            exact = [os.path.join(folder, step) for folder in found]
            found = [*filter(os.path.isdir, exact)] or [
                inner for each in found for inner in self._listing(each).named(step, is_folder=True)
            ]
        return [f for each in found for f in self._listing(each).named(path[-1])] if path else []

    def _listing(self, folder: str) -> "_Listing":
        if folder not in self._listings:
            self._listings[folder] = _Listing(folder)
        return self._listings[folder]


class _Listing:
    def __init__(self, folder: str) -> None:
        self._entries: list[os.DirEntry[str]] = []
        with contextlib.suppress(InvalidInput):
            self._entries = visible_entries(folder)
        self.folders = [entry.path for entry in self._entries if entry.is_dir()]

    @cached_property
    def by_key(self) -> dict[str, list[str]]:
        """The entries, under each form in which a table may write their names."""
        paths: dict[str, list[str]] = {}
        for entry in self._entries:
            keys = _keys(entry.name)
            if has_media_extension(entry.name):
                keys += _keys(entry.name.rpartition(".")[0])
            for key in keys:
                paths.setdefault(key, []).append(entry.path)
        return paths

    def named(self, name: str, is_folder: bool = False) -> list[str]:
        for key in _keys(name):
            if found := [p for p in self.by_key.get(key, ()) if os.path.isdir(p) == is_folder]:
                return found
        return []


def _keys(name: str) -> list[str]:
    """From the strictest to the loosest. No name has a slash, so these cannot be confused."""
    return [name, f"/{_folded(name)}", *([f"//{name.lstrip('0')}"] if name.isdecimal() else [])]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _steps_of(name: str) -> _Steps:
    name = name.strip().replace("\\", "/")
    if name.startswith('"') and name.endswith('"'):  # as Windows' "Copy as path" gives it
        name = name[1:-1]
    if name.startswith("file://"):
        name = unquote(name.removeprefix("file://"))
    if "\0" in name or "://" in name:
        return ()
    name = os.path.expanduser(name)
    steps = tuple(step for step in name.split("/") if step not in ("", os.curdir))
    return ("/", *steps) if steps and name.startswith("/") else steps


def _droppable(paths: list[_Steps]) -> int:
    """How many first steps may be those of another machine or another working directory.

    The last that all paths share must still match, since test/1.jpg is not train/1.jpg.
    """
    first, last = min(paths)[:-1], max(paths)[:-1]
    shared = next((n for n, step in enumerate(first) if last[n : n + 1] != (step,)), len(first))
    is_absolute = shared and (first[0] == "/" or first[0].endswith(":"))
    return shared if is_absolute and not split_of(first[shared - 1]) else max(shared - 1, 0)


def _disagree(one: dict[int, str], other: dict[int, str]) -> bool:
    both = one.keys() & other.keys()
    return any(os.path.realpath(one[row]) != os.path.realpath(other[row]) for row in both)
