"""Cuts of one recording: those that hold some of the same sound, and those named as its parts."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from milliner_models.spec.arrays import Array
from milliner_training.data.media.copies.links import Links

# A landmark is the highest sample of its block, and of so many blocks on each side.
_BLOCKS_A_SECOND, _REACH = 200, 6
# In samples. Saving a sound in a lossy format moves its peaks a little.
_TOLERANCE = 4
_MOST_SHARING = 8
# Of the landmarks where two clips overlap: how many must match, and what share.
_FEWEST_MATCHES, _LEAST_SHARE = 3, 0.15
_PART = re.compile(r"(.*?[^\W_].*?)[-_. ]+(?:[a-z]|[a-z]*[-_ ]?\d+)\.\w+", re.IGNORECASE)
_FEWEST_FAMILIES = 3


def overlapping(clips: Sequence[Array], rate: int, rows: Array) -> Links:
    """The gaps between a waveform's peaks survive cutting, a change of volume and compression."""
    marks = [_landmarks(clips[row], rate) for row in rows]
    owners = np.arange(len(rows)).repeat([max(len(each) - 2, 0) for each in marks])
    times = np.concatenate([each[:-2] for each in marks])
    gaps = (np.diff(each) // _TOLERANCE for each in marks)
    keys = np.concatenate([each[:-1] << 32 | each[1:] for each in gaps])
    order = np.argsort(keys, kind="stable")
    matches = []
    for apart in range(1, _MOST_SHARING):
        one, other = order[:-apart], order[apart:]
        shifts = np.rint((times[one] - times[other]) / _TOLERANCE / 4).astype(np.int64)
        is_match = (keys[one] == keys[other]) & (owners[one] != owners[other])
        matches.append(np.column_stack([owners[one], owners[other], shifts])[is_match])
    found, counts = np.unique(np.concatenate(matches), axis=0, return_counts=True)
    pairs = []
    for place in np.argsort(-counts)[: np.count_nonzero(counts >= _FEWEST_MATCHES)]:
        one, other, shift = found[place]
        start, end = marks[other][[0, -1]] + shift * _TOLERANCE * 4
        if counts[place] >= _LEAST_SHARE * np.ptp(marks[one].searchsorted([start, end])):
            pairs.append((one, other))
    return Links.of(rows[np.array(pairs, np.intp)], are_same=False)


def _landmarks(samples: Array, rate: int) -> Array:
    size = rate // _BLOCKS_A_SECOND
    blocks = np.abs(np.pad(samples, (0, -len(samples) % size))).reshape(-1, size)
    places = blocks.argmax(axis=1)
    peaks = blocks[np.arange(len(blocks)), places]
    around = sliding_window_view(np.pad(peaks, _REACH), 2 * _REACH + 1)
    # Of equal peaks, as in silence, none stands out.
    chosen = np.flatnonzero((around >= peaks[:, None]).sum(axis=1) == 1)
    return np.asarray(chosen * size + places[chosen])


def named_as_parts(paths: Array, lengths: Array, classes: Array) -> Links:
    """Such as `park-A.wav` and `park-B.wav`, or `park_3.wav` and `park_4.wav`.

    Cuts are of one length, which a speaker's takes are not. And `dog_1` to `dog_90` are all that
    their class has, so there the name says nothing.
    """
    families: dict[tuple[int, str], list[int]] = defaultdict(list)
    for row, (path, answer) in enumerate(zip(paths, classes.tolist(), strict=True)):
        name = PurePath(path).name
        part = _PART.fullmatch(name)
        families[answer, path.removesuffix(name) + (part[1] if part else name)].append(row)
    in_class = Counter(answer for answer, _ in families)
    pairs = [
        pair
        for (answer, _), rows in families.items()
        if in_class[answer] >= _FEWEST_FAMILIES and len(rows) > 1 and _are_alike(lengths[rows])
        for pair in pairwise(rows)
    ]
    return Links.of(np.array(pairs), are_same=False)


def _are_alike(lengths: Array) -> bool:
    """Most of them. An encoder pads each a little, and the last cut may be short."""
    return bool(np.isclose(lengths, np.median(lengths), rtol=0.03).mean() > 0.6)
