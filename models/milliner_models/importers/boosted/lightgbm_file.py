"""Splits LightGBM's text model into its parts, and refuses any that are not known."""

import json
import re
from typing import Any, NamedTuple

from milliner_models.importers.boosted.parts import check_known, unsupported

_VERSIONS = ("v3", "v4")
_SAVE_AGAIN = "Load it in LightGBM 4, check its answers, and save it again."
_LAST_LINE = re.compile(b"|end of parameters|pandas_categorical:.+")
_HEADER = {
    *("tree", "version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx"),
    *("objective", "average_output", "feature_names", "monotone_constraints", "feature_infos"),
    "tree_sizes",
}
_TREE = {
    *("Tree", "num_leaves", "num_cat", "split_feature", "split_gain", "threshold", "decision_type"),
    *("left_child", "right_child", "leaf_value", "leaf_weight", "leaf_count", "internal_value"),
    *("internal_weight", "internal_count", "cat_boundaries", "cat_threshold", "is_linear"),
    "shrinkage",
}


class Saved(NamedTuple):
    header: dict[str, str]
    trees: list[dict[str, str]]
    # The places of the features that training was told are categories, where the file lists them.
    declared: set[int]
    # The categories of each pandas column that had any, in the order of the columns.
    pandas_categories: list[list[Any]]


def open_lightgbm(content: bytes) -> Saved:
    """Raises ValueError for a damaged file."""
    model, end, rest = content.replace(b"\r\n", b"\n").partition(b"\nend of trees")
    header, *trees = map(_entries, re.split("\n(?=Tree=)", model.decode()))
    if header["version"] not in _VERSIONS:
        raise unsupported(f"version {header['version'][:20]} of LightGBM's format", _SAVE_AGAIN)
    # What is left of a file could pass for a smaller model, or for one with no named categories.
    if not end or not _LAST_LINE.fullmatch(rest.strip().rpartition(b"\n")[2]):
        raise ValueError("it is cut short")
    if "tree_sizes" in header and len(header["tree_sizes"].split()) != len(trees):
        raise ValueError("it does not have as many trees as it lists")
    check_known(header, _HEADER, _SAVE_AGAIN)
    for tree in trees:
        if tree.get("is_linear", "0") != "0":
            raise unsupported("linear trees", "Train without linear_tree.")
        check_known(tree, _TREE, _SAVE_AGAIN)
    declared = re.search(rb"\n\[categorical_feature: ([\d,]+)\]", rest)
    listed = re.search(rb"\npandas_categorical:(.*)", rest)
    places = set(map(int, declared[1].split(b","))) if declared else set()
    return Saved(header, trees, places, (listed and json.loads(listed[1])) or [])


def _entries(block: str) -> dict[str, str]:
    lines = (line.partition("=") for line in block.split("\n") if line.strip())
    return {key.strip(): value.strip(" ") for key, _, value in lines}
