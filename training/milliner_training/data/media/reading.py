"""Labelled files -> examples, with a note for every file that is not among them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np
from msgspec import structs

from milliner_models.columns.table import counted, shown
from milliner_models.errors import InvalidInput, listed
from milliner_models.inputs.media.batches import Media
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Classification, Label, Target
from milliner_training.core.examples import Dataset, Examples
from milliner_training.data.media.blanks import blank_notes
from milliner_training.data.media.copies.grouping import with_copies_apart
from milliner_training.data.media.decoding import NO_TIME, ReadMedia, decode_files
from milliner_training.data.media.files import Files, LabelledFiles, not_read

# So many of each class are read, however late it is.
_FEWEST_A_CLASS = 10


def read_dataset(
    files: LabelledFiles, input: Media, inherited: Target | None, deadline: float | None = None
) -> Dataset:
    """By the deadline it has read a random sample of each class."""
    notes = list(files.notes)
    parts = [files.learned, *([files.test] if files.test else [])]
    media, problems = _read(parts, input, deadline, notes)
    learned, *tested = (_readable(p, each, notes) for p, each in zip(parts, problems, strict=True))
    if not len(learned.names):
        first = files.learned.paths[0]
        raise InvalidInput(f"No file in {files.source} can be read. {first}: {problems[0][0]}")
    if late := problems[-1].count(NO_TIME) * len(tested):
        notes.append(f"The budget left no time to read {counted(late, 'test file')}.")
    count = len(learned.names)
    notes += blank_notes(learned, media.X[:count], media.hashes[:count], input)

    examples = media.put_in(learned.examples, slice(count))
    dataset = Dataset(input, files.output, examples, notes, names=learned.names)
    if tested and len(tested[0].names):
        test = media.put_in(tested[0].examples, slice(count, None))
        dataset = replace(dataset, test=test, test_names=tested[0].names)
    elif tested:
        raise InvalidInput(" ".join(["No file of the test set can be read.", *notes]))
    dataset = with_copies_apart(dataset, media, files.finds_copies)
    if isinstance(files.output, Classification):
        kept = inherited.classes if isinstance(inherited, Classification) else ()
        dataset = _with_learned_classes(dataset, files.output, kept, files.source)
    # The very same array, since training moves the examples about in place.
    times = dataset.examples.times
    time = files.time._replace(values=times) if files.time and times is not None else None
    return replace(dataset, time=time, unread=problems[0].count(NO_TIME))


def read_examples(files: Files, input: Media, notes: list[str]) -> Examples:
    """As a stored model takes them."""
    media, (problems,) = _read([files], input, None, notes)
    if not len(media.X):
        raise InvalidInput(f"None of the files can be read. {files.paths[0]}: {problems[0]}")
    return media.put_in(_readable(files, problems, notes).examples, slice(None))


def _read(
    parts: Sequence[Files], input: Media, deadline: float | None, notes: list[str]
) -> tuple[ReadMedia, list[list[str | None]]]:
    """What could be read, end to end, and for each part what is wrong with each file."""
    paths, turns = (np.concatenate([*map(get, parts)]) for get in (attrgetter("paths"), _turns))
    media, found = decode_files(paths, input, turns, deadline)
    if count := media.shortened:
        notes.append(
            f"There was no room for the whole of {counted(count, 'long recording')}, so each was "
            "cut to the stretch around what stands out most in it."
        )
    problems = iter(found)
    return media, [[next(problems) for _ in part.paths] for part in parts]


def _readable(files: Files, problems: list[str | None], notes: list[str]) -> Files:
    unread = defaultdict(list)
    for name, problem in zip(files.names, problems, strict=True):
        unread[problem].append(name)
    for problem, names in unread.items():
        notes += not_read(names, problem) if problem and problem != NO_TIME else []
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
