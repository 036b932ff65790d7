"""The top levels of each tree as blocks: complete subtrees that take a whole tile of rows at once.

`layout` explains tiles, keys and references. Vectors cannot look a set's bits up, so a tile has
further columns, of answers, in which each bit says which way one set sends the row.
"""

from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.steps.trees import Trees

LANES = 64
BLOCK_DEPTH = 3
BLOCK_SPLITS = 2**BLOCK_DEPTH - 1
BLOCK_SIZE = 4 * BLOCK_SPLITS + 2

# An answer's bit is never the sign, so that a masked answer compares with zero.
_SETS_TO_A_GROUP = 31


class Tops(NamedTuple):
    # (the top split, the references below, then its splits' thresholds, columns and masks).
    # A row goes right if its key, masked, is over the threshold.
    blocks: Array
    # (first block's offset, the offset after its last, whether splits lie below them) by tree.
    spans: Array
    # (a column of categories, its table's offset in `answers`) for each column of answers.
    groups: Array
    # Tables from a category's key to the answers of a group of sets.
    answers: Array


def tops_of(
    trees: Trees, splits: Array, roots: Array, by_set: Array, set_sizes: Array, columns: int
) -> Tops:
    """Each set has its split's number in `by_set`, and its number of keys in `set_sizes`."""
    inside, below, spans = _tiers(splits, roots)
    is_set = np.isin(inside, 4 * by_set)
    chosen = np.searchsorted(by_set, inside[is_set] // 4)
    group, mask, groups, answers = _answer_tables(trees, chosen, set_sizes)
    groups[:, 0] = splits[by_set[groups[:, 0]], 1]

    # Where a block holds a leaf any test will do, so it borrows the first split's.
    tests = np.full((3, *inside.shape), -1, np.int32)
    tests[:2] = np.moveaxis(splits[np.maximum(inside, 0) // 4, :2], -1, 0)
    tests[:, is_set] = np.zeros_like(mask), (columns + group) * LANES, mask
    return Tops(np.column_stack([inside[:, 0], below, *tests]), spans, groups, answers)


def _tiers(splits: Array, roots: Array) -> tuple[Array, Array, Array]:
    """Two tiers of blocks: the references inside each and below it, and each tree's share of them.

    Lower down, too few of a tile's rows would reach any one block.
    """
    tiers, owners = [], []
    reached, owner = roots, np.arange(len(roots))
    for _ in range(2):
        levels = [reached[reached >= 0, None]]
        for _ in range(BLOCK_DEPTH):
            # A leaf is passed down both sides, and so comes out unchanged.
            level = levels[-1]
            children = np.stack([level, level], axis=-1)
            children[level >= 0] = splits[level[level >= 0] // 4, 2:]
            levels.append(children.reshape(len(level), 2 * level.shape[1]))
        tiers.append(np.concatenate(levels, axis=1))
        owners.append(owner[reached >= 0])
        reached, owner = levels[-1].ravel(), owners[-1].repeat(BLOCK_SPLITS + 1)
    unfinished = np.bincount(owner[reached >= 0], minlength=len(roots)) > 0

    owner = np.concatenate(owners)
    counts = np.bincount(owner, minlength=len(roots)) * BLOCK_SIZE
    ends = np.cumsum(counts)
    tops = np.concatenate(tiers)[np.argsort(owner, kind="stable")]
    spans = np.column_stack([ends - counts, ends, unfinished])
    return tops[:, :BLOCK_SPLITS], tops[:, BLOCK_SPLITS:], spans


def _answer_tables(trees: Trees, chosen: Array, sizes: Array) -> tuple[Array, Array, Array, Array]:
    """Each chosen set's group and mask, each group's (first set, offset), and their tables."""
    sets = trees.sets
    features = trees.feature[sets.nodes[chosen]]
    order = np.argsort(features, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(features[order], features[order])
    place = rank % _SETS_TO_A_GROUP
    firsts = chosen[order[place == 0]]
    group, mask = np.zeros((2, len(sets.nodes)), np.int32)
    group[chosen[order]], mask[chosen[order]] = np.cumsum(place == 0) - 1, 1 << place

    offsets = np.cumsum(sizes[firsts]) - sizes[firsts]
    lefts = np.zeros(sizes[firsts].sum(), np.int32)
    np.add.at(lefts, offsets[group[chosen]], (mask * trees.gaps_left[sets.nodes])[chosen])
    owner = np.repeat(np.arange(len(sets.nodes)), np.diff(sets.starts))
    kept = mask[owner] > 0
    np.add.at(lefts, offsets[group[owner[kept]]] + sets.codes[kept] + 2, mask[owner[kept]])
    return group[chosen], mask[chosen], np.column_stack([firsts, offsets]).astype(np.int32), ~lefts
