"""Labelled files -> examples, with a note for every file that is not among them."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from milliner_models.columns.table import counted, shown
from milliner_models.errors import InvalidInput, TooLarge, listed
from milliner_models.inputs.media.batches import Media, empty_examples, prepare, worth_threads
from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification, ImageInput, Input, Label, Target
from milliner_models.system.cores import map_in_threads, usable_cores
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.fingerprints import fingerprints
from milliner_training.data.media.blanks import blank_notes
from milliner_training.data.media.class_folders import folder_to_score
from milliner_training.data.media.copies.grouping import with_copies_apart
from milliner_training.data.media.files import Files, LabelledFiles, content_of, not_read

MAX_EXAMPLE_BYTES = 8 << 30

_NO_TIME = "There was no time."
# So many of each class are read, however late it is.
_FEWEST_A_CLASS = 10


def read_dataset(
    files: LabelledFiles, input: Media, inherited: Target | None, deadline: float | None = None
) -> Dataset:
    """By the deadline it has read a random sample of each class."""
    notes = list(files.notes)
    parts = [files.learned, *([files.test] if files.test else [])]
    X, problems = _read(parts, input, deadline)
    learned, *tested = (_readable(p, each, notes) for p, each in zip(parts, problems, strict=True))
    if not len(learned.names):
        first = files.learned.paths[0]
        raise InvalidInput(f"No file in {files.source} can be read. {first}: {problems[0][0]}")
    if late := problems[-1].count(_NO_TIME) * len(tested):
        notes.append(f"The budget left no time to read {counted(late, 'test file')}.")
    hashes, count = fingerprints(X), len(learned.names)
    notes += blank_notes(learned, X[:count], hashes[:count], input)

    examples = replace(learned.examples, X=X[:count])
    dataset = Dataset(input, files.output, examples, notes, names=learned.names)
    if tested and len(tested[0].names):
        test = replace(tested[0].examples, X=X[count:])
        dataset = replace(dataset, test=test, test_names=tested[0].names)
    elif tested:
        raise InvalidInput(" ".join(["No file of the test set can be read.", *notes]))
    dataset = with_copies_apart(dataset, X, hashes, files.finds_copies)
    if isinstance(files.output, Classification):
        kept = inherited.classes if isinstance(inherited, Classification) else ()
        dataset = _with_learned_classes(dataset, files.output, kept, files.source)
    # The very same array, since training moves the examples about in place.
    times = dataset.examples.times
    time = files.time._replace(values=times) if files.time and times is not None else None
    return replace(dataset, time=time, unread=problems[0].count(_NO_TIME))


def read_examples(files: Files, input: Media, notes: list[str]) -> Examples:
    """As a stored model takes them."""
    X, (problems,) = _read([files], input, None)
    if not len(X):
        raise InvalidInput(f"None of the files can be read. {files.paths[0]}: {problems[0]}")
    return replace(_readable(files, problems, notes).examples, X=X)


def load_labelled_folder(folder: Path, input: Input, output: Target) -> Examples:
    """A folder's examples as a stored model takes them. Files not read are logged."""
    assert isinstance(input, Media)
    notes: list[str] = []
    examples = read_examples(folder_to_score(folder, output, notes), input, notes)
    for note in notes:
        logging.getLogger("milliner").warning(note)
    return examples


def _read(
    parts: Sequence[Files], input: Media, deadline: float | None
) -> tuple[Array, list[list[str | None]]]:
    """The examples that could be made, end to end, and for each part what is wrong with each file."""
    paths = [path for part in parts for path in part.paths]
    needed = len(paths) * empty_examples(1, input).nbytes
    if needed > MAX_EXAMPLE_BYTES:
        smaller = "size=PIXELS" if isinstance(input, ImageInput) else "seconds=SECONDS"
        raise TooLarge(
            f"{len(paths):,} examples of shape {input.shape} take {needed / 2**30:.0f} GiB; "
            f"the limit is {MAX_EXAMPLE_BYTES >> 30}. Use fewer, or train with --set {smaller}."
        )
    X, turns = empty_examples(len(paths), input), np.concatenate(list(map(_turns, parts)))

    def read_row(row: int) -> str | None:
        if deadline and turns[row] and clock.now() > deadline:
            return _NO_TIME
        try:
            X[row] = prepare(content_of(paths[row]), input)
        except InvalidInput as error:
            return str(error)
        return None

    sizes = list(map(_size, paths[:: len(paths) // 32 + 1]))
    threads = usable_cores() if worth_threads(sizes, input) else 1
    order = np.argsort(turns).tolist() if deadline else range(len(paths))
    found = dict(zip(order, map_in_threads(read_row, order, threads), strict=True))
    good = [row for row in range(len(paths)) if not found[row]]
    for place, row in enumerate(good):
        if row > place:
            X[place] = X[row]
    problems = (found[row] for row in range(len(paths)))
    return X[: len(good)], [[next(problems) for _ in part.paths] for part in parts]


def _readable(files: Files, problems: list[str | None], notes: list[str]) -> Files:
    unread = defaultdict(list)
    for name, problem in zip(files.names, problems, strict=True):
        unread[problem].append(name)
    for problem, names in unread.items():
        notes += not_read(names, problem) if problem and problem != _NO_TIME else []
    return files.take(np.flatnonzero([problem is None for problem in problems]))


def _with_learned_classes(
    dataset: Dataset, output: Classification, inherited: Sequence[Label], source: str
) -> Dataset:
    """Without the classes of which no file could be read, unless live's callers know them."""
    notes, classes = dataset.notes, output.classes
    is_present = np.bincount(dataset.examples.y, minlength=output.width) > 0
    if is_present.sum() < 2:
        raise InvalidInput(
            f"A classifier needs at least two classes, and only {classes[is_present.argmax()]!r} "
            f"in {source} has files that can be read. {' '.join(notes)}".strip()
        )
    is_kept = is_present | (np.arange(output.width) < len(inherited))
    if absent := [repr(classes[place]) for place in np.flatnonzero(is_kept & ~is_present)]:
        notes.append(
            f"The live version's classes {', '.join(absent)} have no examples here and will "
            "never be predicted; --new-schema drops them."
        )
    if is_kept.all():
        return dataset
    lost = [shown(classes[place]) for place in np.flatnonzero(~is_kept)]
    notes.append(f"Left out the classes {listed(lost, 60)}: they have nothing to learn from.")
    numbers = (np.cumsum(is_kept) - 1).astype(np.int32)

    def renumbered(examples: Examples) -> Examples:
        return replace(examples, y=numbers[examples.y], outputs=int(is_kept.sum()))

    if dataset.test:
        dataset = dataset.tested_on(np.flatnonzero(is_kept[dataset.test.y]))
    return replace(
        dataset,
        output=structs.replace(output, classes=tuple(classes[n] for n in np.flatnonzero(is_kept))),
        examples=renumbered(dataset.examples),
        test=renumbered(dataset.test) if dataset.test else None,
    )


def _turns(files: Files) -> Array:
    """When each file is read, from 0 to 1."""
    turns = np.empty(len(files.names))
    for rows in files.strata():
        places = np.random.default_rng(0).permutation(len(rows))
        turns[rows] = np.where(places < _FEWEST_A_CLASS, 0, places / max(len(rows), 1))
    return turns


def _size(file: str) -> int:
    with contextlib.suppress(OSError):
        return Path(file).stat().st_size
    return 0
