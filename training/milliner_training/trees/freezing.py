"""From the grower's nodes to the stored form."""

from typing import NamedTuple

import numpy as np

from milliner_models.arrays import Array
from milliner_models.steps.trees import LEAF, CategorySets, Leaves, Trees
from milliner_training.trees.binning import Binned


class Grown(NamedTuple):
    """Trees laid end to end, as in `Growth`."""

    nodes: Array
    members: Array
    roots: Array


def freeze(grown: Grown, binned: Binned, leaves: Leaves, base: Array) -> Trees:
    """`leaves` has a row for each leaf, in the order of the nodes."""
    nodes = grown.nodes
    is_split = nodes["left"] > 0
    column = nodes["column"] * is_split
    with_sets = np.flatnonzero(is_split & (nodes["members"] > 0))
    sizes = nodes["members"][with_sets]
    starts = np.append(0, np.cumsum(sizes))
    places = np.repeat(nodes["first_member"][with_sets] - starts[:-1], sizes) + np.arange(
        starts[-1]
    )
    # Each set is sorted by sorting them all at once, with the set's number in the high bits.
    codes = np.repeat(with_sets << 32, sizes) + grown.members[places] - 1
    codes.sort()
    return Trees(
        roots=grown.roots.astype(np.int32),
        feature=np.where(is_split, binned.features[column], np.int32(LEAF)),
        threshold=np.where(
            is_split & (nodes["members"] == 0),
            binned.edges[column, nodes["cut"] * is_split],
            np.float32(0),
        ),
        gaps_left=nodes["gaps_left"] & is_split,
        left=np.where(is_split, nodes["left"], np.cumsum(~is_split, dtype=np.int32) - 1),
        leaves=leaves,
        base=base,
        sets=CategorySets(*(part.astype(np.int32) for part in (with_sets, starts, codes))),
    )


def gains_by_feature(nodes: Array, binned: Binned) -> Array:
    splits = np.flatnonzero(nodes["left"])
    features = binned.features[nodes["column"][splits]]
    return np.bincount(features, nodes["gain"][splits], len(binned.features)).astype(np.float64)


def shares_of(gains: Array) -> Array:
    total = gains.sum()
    return gains / total if 0 < total < np.inf else np.zeros_like(gains)
