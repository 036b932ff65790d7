"""Keeps copies on one side of every split, and out of a given test set."""

from dataclasses import replace

import numpy as np

from milliner_models.columns.table import counted
from milliner_models.errors import listed
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import AudioInput, Classification, Input
from milliner_training.core.examples import Dataset
from milliner_training.data.media.copies.links import Links, joined
from milliner_training.data.media.copies.pictures import like_pictures
from milliner_training.data.media.copies.recordings import named_as_parts, overlapping
from milliner_training.data.media.decoding import ReadMedia

# Likeness can chain from one example to the next, so a group stops at this fraction of them all.
_LARGEST_FRACTION, _LARGEST_OF_FEW = 0.25, 12
# A given test set stays whole if copies are less than this share of it, or would leave too few.
_HARMLESS_SHARE, _FEWEST_TESTED = 0.02, 10
_MOST_NAMED = 20


def with_copies_apart(dataset: Dataset, media: ReadMedia, finds_copies: bool) -> Dataset:
    """`media` are the examples and then the test set's."""
    examples, test, count = dataset.examples, dataset.test, len(dataset.examples)
    y = np.concatenate([each.y for each in (examples, test) if each])
    names = np.concatenate(
        [np.asarray(n) for n in (dataset.names, dataset.test_names) if n is not None]
    )
    _, firsts, exact = np.unique(media.hashes, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(firsts[exact] != np.arange(len(y)))
    links = Links.of(np.column_stack([firsts[exact[repeats]], repeats]), are_same=True)
    if finds_copies:
        links = links.then(_near_copies(dataset.input, media, y, np.sort(firsts)))
    dataset.notes.extend(_conflicts(links.pairs[links.are_same], y, names))
    if not finds_copies:
        return dataset

    largest = max(int(_LARGEST_FRACTION * len(y)), _LARGEST_OF_FEW)
    groups = joined(exact, links.pairs, largest)
    within = links.pairs[(links.pairs < count).all(axis=1)]
    if len(within):
        dataset = _grouped(dataset, groups[:count], exact[:count], within, largest)
    if test is None:
        return dataset
    if test.groups is None and len(np.unique(groups[count:])) < len(test):
        dataset = replace(dataset, test=replace(test, groups=groups[count:]))
    return _without_tested_copies(dataset, groups, exact, links.pairs, names)


def _near_copies(source: Input, media: ReadMedia, y: Array, rows: Array) -> Links:
    """Among `rows`, which all differ."""
    answers = np.unique(y, axis=0, return_inverse=True)[1].ravel()
    if not isinstance(source, AudioInput):
        return like_pictures(media.X, rows, answers[rows])
    links = overlapping(media.clips(), source.sample_rate, rows)
    return links.then(named_as_parts(media.paths, media.lengths, answers))


def _conflicts(pairs: Array, y: Array, names: Array) -> list[str]:
    differ = np.not_equal(*y.reshape(len(y), -1)[pairs.T]).any(axis=1)
    if not differ.any():
        return []
    copies = joined(np.arange(len(y)), pairs, len(y))
    torn = np.unique(copies[pairs[differ, 0]])
    sets = [listed(names[copies == each].tolist(), 6, " = ") for each in torn[:_MOST_NAMED]]
    more = f"; and {len(torn) - _MOST_NAMED:,} more" if len(torn) > _MOST_NAMED else ""
    return [
        f"Conflicting labels: these files are copies of each other, with different answers. "
        f"Keep the right one. {'; '.join(sets)}{more}."
    ]


def _grouped(dataset: Dataset, copies: Array, exact: Array, pairs: Array, largest: int) -> Dataset:
    examples, notes, count = dataset.examples, dataset.notes, len(copies)
    assert dataset.names is not None
    repeats = count - len(np.unique(exact))
    near = count - len(np.unique(copies)) - repeats
    kinds = [f"{repeats:,} exact"] * bool(repeats) + [f"{near:,} near"] * bool(near)
    one, other = (dataset.names[row] for row in pairs[min(repeats, len(pairs) - 1) * bool(near)])
    notes.append(
        f"Copies among the files: {' and '.join(kinds)}, such as {one} and {other}. They stay on "
        "one side of every split (--group none undoes this)."
    )
    if examples.groups is None:
        groups = _with_every_class_divisible(dataset, copies, exact)
    else:
        groups = joined(examples.groups, pairs, max(largest, count // 2))
        if len(np.unique(groups)) < 2:
            groups = examples.groups
    if dataset.test is None and (apart := int(np.count_nonzero(np.subtract(*groups[pairs.T])))):
        notes.append(
            f"Too few of the files differ to keep {counted(apart, 'pair')} of copies together, "
            "so the test score may be flattered."
        )
    return replace(dataset, examples=replace(examples, groups=groups))


def _with_every_class_divisible(dataset: Dataset, copies: Array, exact: Array) -> Array:
    """A class that is all one group could be learned or tested, but not both."""
    examples, groups = dataset.examples, copies
    is_classified = isinstance(dataset.output, Classification)
    classes = examples.y if is_classified else np.zeros(len(examples), int)
    for finer in (exact, np.arange(len(examples))):
        each = np.unique(np.column_stack([classes, groups]), axis=0)[:, 0]
        groups = np.where(np.bincount(each)[classes] < 2, groups.max() + 1 + finer, groups)
    return groups


def _without_tested_copies(
    dataset: Dataset, groups: Array, exact: Array, pairs: Array, names: Array
) -> Dataset:
    count, originals = len(dataset.examples), np.full(len(groups), -1)
    # Each test example's original: any learned one of its group, or better one that it is like.
    originals[groups[:count]] = np.arange(count)
    originals = originals[groups]
    for one, other in (pairs[::-1].T, pairs[::-1].T[::-1]):
        originals[other[one < count]] = one[one < count]
    found = np.full(len(exact), -1)
    np.maximum.at(found, exact[count:], originals[count:])
    originals = found[exact[count:]]
    kept, copied = np.flatnonzero(originals < 0), np.flatnonzero(originals >= 0)
    if not len(copied):
        return dataset
    some = [f"{names[count + row]} (of {names[originals[row]]})" for row in copied]
    note = (
        f"{len(copied):,} of the {counted(len(originals), 'test file')} are copies or near copies "
        f"of training files: {listed(some, _MOST_NAMED)}."
    )
    if len(copied) < _HARMLESS_SHARE * len(originals):
        dataset.notes.append(note)
        return dataset
    if len(kept) < _FEWEST_TESTED:
        dataset.notes.append(f"{note} That flatters the score, and too few are left without them.")
        return replace(dataset, is_test_contaminated=True)
    dataset.notes.append(
        f"{note} They would flatter the score, which is therefore that of the other "
        f"{len(kept):,} (--group none tests all)."
    )
    return dataset.tested_on(kept)
