"""Finding rows that are copies of each other: whole, or in all but a few columns that move.

A table of a few small columns repeats itself by chance, and new rows will repeat it too. Copies
differ from that in two ways: there are far more of them, and they agree on the target.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from milliner_models.columns.table import shown
from milliner_models.errors import listed
from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Dataset, Examples
from milliner_training.data.tables.vocabulary import FIXTURES, words_of

_FEWEST_REPEATS = 5
# Copies matter if they are this fraction of the rows, or of one class's rows.
_LEAST_REPEATED = 0.02
# With more copies of each row than this, the table is a list of the cases that can occur.
_MOST_COPIES = 25
_FEWEST_ORIGINALS = 20
# Chance explains at most this fraction of the repeats, and copies disagree on the target at most
# this fraction as much as rows that are merely alike.
_BY_CHANCE, _DISAGREEMENT = 0.5, 0.5
_SORTED_CELLS = 1 << 16
_FEW_COLUMNS = 4
_MIXER = 0x5851F42D4C957F2D

# Snapshots are looked for by finding the nearest row to each of a few.
_PROBES, _MOST_MISSES = 24, 2
_FEWEST_STEADY_COLUMNS = 3
_MOST_SINGLES, _MOST_SPREAD = 0.25, 0.75


def with_copies(dataset: Dataset, columns: Mapping[str, Array]) -> Dataset:
    """`columns` are those of the examples, each in one piece, which is quicker to search.

    Groups that the dataset has already stay, since a row's copies have its subject too.
    """
    examples = dataset.examples
    texts = {name: _halves(cells) for name, cells in columns.items() if cells.dtype == object}
    columns = {**columns, **{name: first ^ second for name, (first, second) in texts.items()}}
    if examples.groups is None and (snapshots := _snapshots(examples, columns)):
        groups, moving = snapshots
        note = (
            f"{len(groups) - groups.max() - 1:,} rows repeat another in all but "
            f"{listed([shown(name) for name in moving], 4)}, as one subject's do. Such rows stay "
            "on one side of every split (--group none undoes this)."
        )
        examples = replace(examples, groups=groups)
        return replace(dataset, examples=examples, notes=[*dataset.notes, note])
    values = [part for name in columns for part in texts.get(name, [columns[name]])]
    if (copies := _copies(values, examples, are_whole=True)) is None:
        return _with_shared_texts(dataset, texts) if len(columns) > 1 else dataset
    note = (
        f"{len(copies) - copies.max() - 1:,} rows are copies of another. Copies stay on one side "
        "of every split, and count once in the test (--group none undoes this)."
    )
    if examples.groups is None:
        examples = replace(examples, groups=copies)
    return replace(dataset, examples=examples, has_copies=True, notes=[*dataset.notes, note])


def _halves(texts: Array) -> list[Array]:
    """Checksums of each text's two halves. Mixed at random, they show how often chance repeats."""
    firsts = (zlib.crc32(text[: len(text) // 2].encode()) for text in texts)
    seconds = (zlib.crc32(text[len(text) // 2 :].encode()) for text in texts)
    return [np.fromiter(halves, np.uint32, len(texts)) for halves in (firsts, seconds)]


def _with_shared_texts(dataset: Dataset, texts: Mapping[str, list[Array]]) -> Dataset:
    """One review may stand under several products, and a model would know it again."""
    examples = dataset.examples
    for name, halves in texts.items() if examples.groups is None else ():
        # An empty text is shared with nobody.
        is_empty = (halves[0] | halves[1]) == 0
        own = np.arange(len(examples), dtype=np.uint32)
        apart = [np.where(is_empty, own, half) for half in halves]
        if (groups := _copies(apart, examples, are_whole=False)) is not None:
            note = (
                f"{len(groups) - groups.max() - 1:,} rows repeat another's {shown(name)}. Such "
                "rows stay on one side of every split (--group none undoes this)."
            )
            examples = replace(examples, groups=groups)
            return replace(dataset, examples=examples, notes=[*dataset.notes, note])
    return dataset


def _snapshots(examples: Examples, columns: Mapping[str, Array]) -> tuple[Array, list[str]] | None:
    """Each row's subject in a table with no identifier, and the columns that move for a subject."""
    steady = _steady_columns(columns)
    if len(steady) in (0, len(columns)):
        return None
    groups = _copies([columns[name] for name in steady], examples, are_whole=False)
    if groups is None or not _is_regular(np.bincount(groups)) or _are_fixtures(groups, columns):
        return None
    return groups, [name for name in columns if name not in steady]


def _copies(columns: Sequence[Array], examples: Examples, are_whole: bool) -> Array | None:
    """A number for each row, shared by its equals in these columns. None if they are chance."""
    # Rows that all differ in a few of the columns spare the work on the rest.
    if _count_repeats(_hashes(columns[:: len(columns) // _FEW_COLUMNS + 1])) < _FEWEST_REPEATS:
        return None
    hashes, rows = _hashes(columns), len(examples)
    repeats = _count_repeats(hashes)
    if repeats < _FEWEST_REPEATS or rows - repeats < max(_FEWEST_ORIGINALS, rows / _MOST_COPIES):
        return None
    order = np.argsort(hashes, kind="stable")
    is_repeat = np.append(False, np.diff(hashes[order]) == 0)
    later, earlier = order[is_repeat], order[np.roll(is_repeat, -1)]
    # Often only a rare class has been copied, and the others' chance repeats would hide that.
    suspect = _most_repeated_class(later, examples)
    later, earlier = later[suspect[later]], earlier[suspect[later]]
    if len(later) < max(_LEAST_REPEATED * suspect.sum(), _FEWEST_REPEATS):
        return None

    # Sorted by their values, different rows stand beside those that are most like them.
    firsts = order[~is_repeat][: max(_SORTED_CELLS // len(columns), _FEWEST_ORIGINALS)]
    alike = firsts[np.lexsort([values[firsts] for values in columns])]
    some, beside = alike[suspect[alike]], np.roll(alike, 1)[suspect[alike]]
    # An amount may move with the other columns, but a whole copy has the very same.
    is_exact = examples.task != "regression" or are_whole
    unlike = _disagreement(examples.y, some, beside, is_exact) if len(some) else 1.0
    if _disagreement(examples.y, later, earlier, is_exact) > _DISAGREEMENT * unlike:
        return None
    shuffled = list(map(np.random.default_rng(0).permutation, columns))
    if _count_repeats(_hashes(shuffled)) > _BY_CHANCE * repeats:
        return None
    groups = np.empty(rows, np.intp)
    groups[order] = np.cumsum(~is_repeat) - 1
    return groups


def _hashes(columns: Sequence[Array]) -> Array:
    hashes = np.zeros(len(columns[0]), np.int64)
    for values in columns:
        hashes += values.view(np.int32)
        hashes *= _MIXER
    return hashes


def _count_repeats(hashes: Array) -> int:
    return int(np.count_nonzero(np.diff(np.sort(hashes)) == 0))


def _most_repeated_class(repeats: Array, examples: Examples) -> Array:
    """Whether each row is of that class. Where there are no classes, every row is."""
    classes = examples.y if examples.task == "classification" else np.zeros(len(examples), int)
    sizes = np.bincount(classes)
    counts = np.bincount(classes[repeats], minlength=len(sizes))
    rates = np.where(counts >= _FEWEST_REPEATS, counts / np.maximum(sizes, 1), 0)
    return np.asarray(classes == rates.argmax())


def _disagreement(y: Array, rows: Array, others: Array, is_exact: bool) -> float:
    return float(np.mean(y[rows] != y[others] if is_exact else (y[rows] - y[others]) ** 2))


def _is_regular(sizes: Array) -> bool:
    """Subjects have about as many rows each. Chance makes many groups of one, and a few crowds."""
    return bool(np.mean(sizes == 1) <= _MOST_SINGLES and sizes.std() <= _MOST_SPREAD * sizes.mean())


def _steady_columns(columns: Mapping[str, Array]) -> list[str]:
    """Those that a row nearly always shares with the row most like it, if they are most columns."""
    # As bits, so that a gap equals a gap.
    bits = [values.view(np.int32) for values in columns.values()]
    rows, misses = len(bits[0]), np.zeros(len(bits), int)
    for row in np.random.default_rng(0).integers(rows, size=_PROBES):
        shared = np.zeros(rows, np.min_scalar_type(len(bits)))
        for values in bits:
            shared += (values == values[row]).view(np.uint8)
        shared[row] = 0
        nearest = shared.argmax()
        misses += [values[nearest] != values[row] for values in bits]
        if (misses <= _MOST_MISSES).sum() < max(_FEWEST_STEADY_COLUMNS, len(bits) / 2):
            return []
    return [name for name, count in zip(columns, misses, strict=True) if count <= _MOST_MISSES]


def _are_fixtures(groups: Array, columns: Mapping[str, Array]) -> bool:
    """Whether the groups are little more than a column of shops or products."""
    named = (columns[name] for name in columns if FIXTURES.intersection(words_of(name)))
    return any(4 * len(np.unique(values)) > groups.max() for values in named)
