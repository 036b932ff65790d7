"""A folder's files -> examples, with a note for every file that is not among them."""

import contextlib
import io
import logging
import math
import os
import stat
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from milliner_models.columns.matching import Vocabulary, as_category
from milliner_models.errors import InvalidInput, TooLarge, listed
from milliner_models.inputs.media import audio
from milliner_models.inputs.media.batches import Media, empty_examples, prepare, worth_threads
from milliner_models.inputs.media.folders import files_by_class, is_document
from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification, ImageInput, Input, Label, Target
from milliner_models.system.cores import map_in_threads, usable_cores
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.fingerprints import fingerprints

MAX_EXAMPLE_BYTES = 8 << 30

_SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}
_MOST_LISTED = 500
_NO_TIME = "There was no time."
# So many of each class are read, however late it is.
_FEWEST_A_CLASS = 10


class LabelledFiles:
    """The files of a folder that has a sub-folder for each class."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.skipped = folder, 0
        found, loose = files_by_class(folder)
        self.by_class: dict[str, list[str]] = {name: [] for name in found}
        self._unread: dict[str, list[str]] = defaultdict(list)
        self._unread["It is in no class's sub-folder."] = loose
        documents = self._unread["It is a document."]
        for name, files in found.items():
            for file in files:
                (documents if is_document(file) else self.by_class[name]).append(file)
        if not any(self.by_class.values()):
            raise InvalidInput(
                f"{folder} has no sub-folders of pictures or recordings. Make one for each class, "
                "named after it, such as cats/ and dogs/."
            )
        splits = [name for name in found if name.lower() in _SPLIT_NAMES]
        if any(files_by_class(folder / name)[0] for name in splits) and len(splits) > 1:
            raise InvalidInput(
                f"The sub-folders {', '.join(splits)} of {folder} are splits, not classes. "
                "Give the one that holds a sub-folder for each class."
            )

    def sample(self, count: int) -> list[bytes]:
        """The contents of about this many files, spread over the classes."""
        classes = [files for files in self.by_class.values() if files]
        each = math.ceil(count / len(classes))
        contents = []
        for files in classes[:: math.ceil(len(classes) / count)]:
            for file in files[:: math.ceil(len(files) / each)]:
                with contextlib.suppress(InvalidInput):
                    contents.append(_content(file))
        return contents

    def __len__(self) -> int:
        return sum(map(len, self.by_class.values()))

    def read(self, input: Media, deadline: float | None = None) -> tuple[Array, list[str]]:
        """The examples, and the name of each one's sub-folder. By the deadline it has read a random
        sample of each class, and counted the rest as `skipped`.
        """
        files = [(file, name) for name, files in self.by_class.items() for file in files]
        needed = len(files) * empty_examples(1, input).nbytes
        if needed > MAX_EXAMPLE_BYTES:
            smaller = "size=PIXELS" if isinstance(input, ImageInput) else "seconds=SECONDS"
            raise TooLarge(
                f"{len(files):,} examples of shape {input.shape} take {needed / 2**30:.0f} GiB; "
                f"the limit is {MAX_EXAMPLE_BYTES >> 30}. Use fewer, or train with --set {smaller}."
            )
        X = empty_examples(len(files), input)

        turns = np.concatenate([_turns(len(files)) for files in self.by_class.values()])

        def read_row(row: int) -> str | None:
            if deadline and turns[row] and clock.now() > deadline:
                return _NO_TIME
            try:
                X[row] = prepare(_content(files[row][0]), input)
            except InvalidInput as error:
                return str(error)
            return None

        sizes = [_size(file) for file, _ in files[:: len(files) // 32 + 1]]
        threads = usable_cores() if worth_threads(sizes, input) else 1
        order = np.argsort(turns).tolist() if deadline else range(len(files))
        found = dict(zip(order, map_in_threads(read_row, order, threads), strict=True))
        problems = [found[row] for row in range(len(files))]
        names: list[str] = []
        for row, ((file, name), problem) in enumerate(zip(files, problems, strict=True)):
            if problem:
                self._unread[problem].append(file)
                continue
            if row > len(names):
                X[len(names)] = X[row]
            names.append(name)
        self.skipped = len(self._unread.pop(_NO_TIME, ()))
        if not names:
            raise InvalidInput(
                f"No file in {self.folder} can be read. {files[0][0]}: {problems[0]}"
            )
        return X[: len(names)], names

    def notes(self) -> list[str]:
        return [
            f"Not read: {self._listed(files)}. {problem}"
            for problem, files in self._unread.items()
            if files
        ]

    def _listed(self, files: Sequence[str]) -> str:
        names = [os.path.relpath(file, self.folder) for file in files]
        return listed([name if name.isprintable() else ascii(name) for name in names], _MOST_LISTED)


def read_dataset(
    files: LabelledFiles, input: Media, inherited: Target | None, deadline: float | None = None
) -> Dataset:
    """Inherited classes keep their places, and new ones follow them."""
    X, names = files.read(input, deadline)
    notes, present = files.notes(), dict.fromkeys(names)
    if len(present) < 2:
        raise InvalidInput(
            f"A classifier needs at least two classes, and only {names[0]!r} in {files.folder} has "
            f"files that can be read. {' '.join(notes)}".strip()
        )
    known = inherited.classes if isinstance(inherited, Classification) else ()
    numbers = _class_numbers(known, list(present))
    classes = [*map(as_category, known), *(name for name in present if name not in numbers)]
    numbers = {name: place for place, name in enumerate(classes)} | numbers
    y = np.array([numbers[name] for name in names], np.int32)

    if empty := [repr(name) for name in files.by_class if name not in present]:
        notes.append(f"Sub-folders with nothing to learn from: {', '.join(empty)}.")
    if absent := [repr(classes[place]) for place in np.setdiff1d(np.arange(len(classes)), y)]:
        notes.append(
            f"The live version's classes {', '.join(absent)} have no examples here and will "
            "never be predicted; --new-schema drops them."
        )
    groups = _duplicate_groups(X, y, notes)
    examples = Examples(X, y, "classification", len(classes), groups=groups)
    return Dataset(
        input, Classification("class", tuple(classes)), examples, notes, unread=files.skipped
    )


def load_labelled_folder(folder: Path, input: Input, output: Target) -> Examples:
    """A folder's examples as a stored model takes them. Files not read are logged."""
    if not isinstance(input, Media) or not isinstance(output, Classification):
        raise InvalidInput("A folder scores only a classifier of pictures or recordings.")
    files = LabelledFiles(folder)
    present = [name for name, paths in files.by_class.items() if paths]
    numbers = _class_numbers(output.classes, present)
    if unknown := [repr(name) for name in present if name not in numbers]:
        raise InvalidInput(
            f"The sub-folders {', '.join(unknown[:12])} of {folder} are not among the model's "
            f"classes: {', '.join(map(repr, output.classes[:12]))}."
        )
    X, names = files.read(input)
    for note in files.notes():
        logging.getLogger("milliner").warning(note)
    y = np.array([numbers[name] for name in names], np.int32)
    return Examples(X, y, "classification", output.width)


def _class_numbers(classes: Sequence[Label], names: Sequence[str]) -> dict[str, int]:
    vocabulary = Vocabulary(map(as_category, classes))
    return {name: number for name in names if (number := vocabulary.find(name)) is not None}


def _duplicate_groups(X: Array, y: Array, notes: list[str]) -> Array | None:
    """A group for each set of identical examples, so that none is both learned and tested."""
    _, first, groups = np.unique(fingerprints(X), return_index=True, return_inverse=True)
    if len(first) == len(y):
        return None
    notes.append(f"{len(y) - len(first):,} files repeat another file's example exactly.")
    distinct = np.bincount(y[first], minlength=y.max() + 1)[np.unique(y)]
    if distinct.min() < 5:
        notes.append("Too few differ to keep copies apart, so the test score is flattered.")
        return None
    return np.asarray(groups)


def _turns(count: int) -> Array:
    """When each of a class's files is read, from 0 to 1."""
    places = np.random.default_rng(0).permutation(count)
    return np.where(places < _FEWEST_A_CLASS, 0, places / max(count, 1))


def _size(file: str) -> int:
    with contextlib.suppress(OSError):
        return Path(file).stat().st_size
    return 0


def _content(file: str) -> bytes:
    """Without pathlib, which would take longer than decoding a small picture."""
    try:
        status = os.stat(file)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):
            raise InvalidInput("It is no ordinary file.")
        if status.st_size > audio.MAX_BYTES:
            raise TooLarge(f"It is larger than the limit of {audio.MAX_BYTES:,} bytes.")
        with io.FileIO(file) as opened:
            return opened.readall()
    except FileNotFoundError as error:
        raise InvalidInput("It is a broken link.") from error
    except OSError as error:
        raise InvalidInput(f"{error.strerror}.") from error
