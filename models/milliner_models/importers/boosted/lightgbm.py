"""LightGBM's text model -> a description that gives LightGBM's answers."""

from collections.abc import Sequence

import numpy as np

from milliner_models.importers.boosted.lightgbm_columns import read_columns
from milliner_models.importers.boosted.lightgbm_file import Saved, open_lightgbm
from milliner_models.importers.boosted.nodes import Nodes, build_trees
from milliner_models.importers.boosted.parts import (
    check_known,
    check_sizes,
    damage_named,
    describe,
    regression,
    unsupported,
)
from milliner_models.spec.arrays import Array
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Classification, Column, Output
from milliner_models.spec.step import Step
from milliner_models.steps.activations import Logistic, Sigmoid, Softmax
from milliner_models.steps.gap_markers import GapMarkers
from milliner_models.steps.inverse_links import SignedSquare, Softplus
from milliner_models.steps.rescaling import Exponential

# What follows the trees, for each objective as the file names it.
_CLASSIFIERS: dict[str, Step] = {
    "binary": Logistic(),
    "multiclass": Softmax(),
    "multiclassova": Sigmoid(),
}
_LINKS: dict[str, Step | None] = {
    **_CLASSIFIERS,
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape")),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), Exponential(1.0, 0.0, ceiling=700.0)),
    "cross_entropy": Sigmoid(),
    "cross_entropy_lambda": Softplus(),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom")),
}
# A split's `decision_type` has two flags, and above them what counts as a gap.
_BY_SET, _DEFAULT_LEFT, _GAP_SHIFT = 1, 2, 2
_NO_GAPS, _ZERO_IS_GAP, _NAN_IS_GAP = range(3)
# LightGBM takes any value this near to zero for zero.
_NEAR_ZERO = float(np.float32(1e-35))


def read_lightgbm(content: bytes, notes: list[str], categories: Sequence[str] = ()) -> Description:
    """`categories` names the columns that were pandas categories, if the file leaves that open."""
    with damage_named("LightGBM"):
        return _describe(open_lightgbm(content), notes, categories)


def _describe(saved: Saved, notes: list[str], categories: Sequence[str]) -> Description:
    objective, *words = saved.header.get("objective", "custom").split()
    if objective not in _LINKS:
        raise unsupported(f"the objective {objective}", f"It takes {', '.join(_LINKS)}.")
    settings = dict(word.partition(":")[::2] for word in words)
    check_known(settings, ("sqrt", "sigmoid", "num_class"), "Train without that setting.")
    width = int(saved.header["num_tree_per_iteration"])
    check_sizes("LightGBM", int(saved.header["max_feature_idx"]) + 1, width, len(saved.trees))
    rounds, left_over = divmod(len(saved.trees), width)
    if left_over or width != int(saved.header["num_class"]):
        raise ValueError("it does not have a tree for each class in each round")

    columns = read_columns(saved, notes, categories)
    nodes, decisions = _nodes(saved.trees, width, float(settings.get("sigmoid", 1)))
    trees = build_trees(nodes, np.zeros(width), rounds if "average_output" in saved.header else 1.0)
    output: Output
    if objective in _CLASSIFIERS:
        output = Classification("target", tuple(range(max(width, 2))))
    else:
        output = regression(objective, nodes, width)
    link = _LINKS[objective] or (SignedSquare() if "sqrt" in settings else None)
    return describe(columns, output, [_zero_gaps(nodes, decisions, columns), trees, link])


def _nodes(trees: list[dict[str, str]], width: int, scale: float) -> tuple[Nodes, Array]:
    """Each tree's splits and then its leaves, which the file lists apart; and their decisions."""
    leaves = np.array([int(tree["num_leaves"]) for tree in trees])

    def joined(key: str, counts: Array, dtype: type) -> Array:
        parts: list[Array] = [np.array(tree[key].split(), dtype) for tree in trees]
        if list(map(len, parts)) != counts.tolist():
            raise ValueError(f"a tree's {key} does not suit its number of leaves")
        return np.concatenate(parts)

    # Read first, so that no count is trusted before the file has shown that many values.
    values = joined("leaf_value", leaves, np.float64)
    splits, sizes = leaves - 1, 2 * leaves - 1
    tree_of, roots = np.repeat(np.arange(len(trees)), sizes), np.cumsum(sizes) - sizes
    is_split = np.arange(len(tree_of)) - roots[tree_of] < splits[tree_of]

    def of_splits(key: str, dtype: type) -> Array:
        spread: Array = np.zeros(len(tree_of), dtype)
        spread[is_split] = joined(key, splits, dtype)
        return spread

    def children(key: str) -> Array:
        # Leaf n is written as ~n.
        child = of_splits(key, np.int64)
        return np.where(is_split, np.where(child < 0, splits[tree_of] + ~child, child), -1)

    decisions, threshold = of_splits("decision_type", np.uint8), of_splits("threshold", np.float64)
    if (decisions >> _GAP_SHIFT > _NAN_IS_GAP).any():
        raise ValueError("a split has a decision_type that does not exist")
    by_set = decisions & _BY_SET > 0
    sets = {tree: _sets(trees[tree]) for tree in np.unique(tree_of[by_set])}
    # Where training had no gaps, a gap counts as zero. A set never has it as a member.
    had_gaps = decisions >> _GAP_SHIFT != _NO_GAPS
    gaps_yes = np.where(had_gaps, decisions & _DEFAULT_LEFT > 0, threshold >= 0) & ~by_set
    set_nodes = np.flatnonzero(by_set).tolist()
    value = np.zeros(len(tree_of))
    value[~is_split] = values * scale
    nodes = Nodes(
        sizes=sizes,
        outputs=np.arange(len(trees)) % width,
        yes=children("left_child"),
        no=children("right_child"),
        feature=of_splits("split_feature", np.int64),
        # This value itself counts as zero, and so lies above the threshold that equals it.
        threshold=np.where(threshold == -_NEAR_ZERO, np.nextafter(-_NEAR_ZERO, -1), threshold),
        gaps_yes=gaps_yes,
        value=value,
        sets={node: sets[tree_of[node]][int(threshold[node])] for node in set_nodes},
    )
    return nodes, decisions


def _sets(tree: dict[str, str]) -> list[Array]:
    """Each is a run of 32-bit words, with a bit for each code."""
    bounds = np.array(tree["cat_boundaries"].split(), np.int64)
    words = np.array(tree["cat_threshold"].split(), "<u4")
    bits = np.unpackbits(words.view(np.uint8), bitorder="little")
    return [np.flatnonzero(own) for own in np.split(bits, 32 * bounds[1:-1])]


def _zero_gaps(nodes: Nodes, decisions: Array, columns: Sequence[Column]) -> GapMarkers | None:
    """For the features in which `zero_as_missing` made zero a gap."""
    gap_kind, by_set = decisions >> _GAP_SHIFT, decisions & _BY_SET > 0
    marked = np.unique(nodes.feature[(gap_kind == _ZERO_IS_GAP) & ~by_set])
    if not len(marked):
        return None
    if len(both := np.intersect1d(marked, nodes.feature[(gap_kind == _NAN_IS_GAP) | by_set])):
        raise unsupported(
            f"a model in which only some trees take 0 in {columns[both[0]].name!r} for a gap",
            "Train every round with the same zero_as_missing.",
        )
    markers = np.full(len(columns), np.nan)
    markers[marked] = 0
    return GapMarkers(markers, _NEAR_ZERO)
