"""XGBoost's trees, which have no base here, in LightGBM's and onnxruntime's own forms."""

from typing import Any

import numpy as np
from cases import Case
from onnx import TensorProto, helper, numpy_helper


def _sets(tree: dict[str, Any]) -> dict[int, list[int]]:
    spans = zip(tree["categories_segments"], tree["categories_sizes"], strict=True)
    members = [tree["categories"][start : start + size] for start, size in spans]
    return dict(zip(tree["categories_nodes"], members, strict=True))


def _splits(tree: dict[str, Any]) -> dict[str, Any]:
    """Splits and leaves numbered apart, a leaf as `~number`. `yes` is below, or in the set."""
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    split, by_set = left >= 0, np.array(tree["split_type"], bool)
    number = np.where(split, split.cumsum() - 1, -(~split).cumsum())
    conditions = np.array(tree["split_conditions"], np.float32)
    return {
        "feature": np.array(tree["split_indices"])[split],
        "at_most": np.nextafter(conditions, np.float32(-np.inf))[split],
        "by_set": by_set[split],
        "gaps_yes": (np.array(tree["default_left"], bool) ^ by_set)[split],
        "yes": number[np.where(by_set, right, left)[split]],
        "no": number[np.where(by_set, left, right)[split]],
        "values": conditions[~split],
        "sets": [codes for _, codes in sorted(_sets(tree).items())],
    }


def as_lightgbm(saved: dict[str, Any], case: Case) -> str:
    outputs = case.classes if case.classes > 2 else 1
    objective = {1: "regression", 2: "binary sigmoid:1"}.get(case.classes)
    header = {
        "version": "v4",
        "num_class": outputs,
        "num_tree_per_iteration": outputs,
        "label_index": 0,
        "max_feature_idx": case.features - 1,
        "objective": objective or f"multiclass num_class:{outputs}",
        "feature_names": [f"f{index}" for index in range(case.features)],
        "feature_infos": ["none"] * case.features,
    }
    trees = [_lightgbm_tree(index, _splits(tree)) for index, tree in enumerate(saved["trees"])]
    return "tree\n" + "\n\n".join(map(_lines, [header, *trees])) + "\n\nend of trees\n"


def _lightgbm_tree(index: int, tree: dict[str, Any]) -> dict[str, Any]:
    # LightGBM sends a category's gaps to `no`, so where they go to `yes` the set is turned over.
    turned = tree["by_set"] & tree["gaps_yes"]
    masks = [
        sum(1 << code for code in codes) ^ (2**64 - 1) * int(turn)
        for codes, turn in zip(tree["sets"], turned[tree["by_set"]], strict=True)
    ]
    return {
        "Tree": index,
        "num_leaves": len(tree["values"]),
        "num_cat": len(masks),
        "split_feature": tree["feature"],
        "threshold": np.where(tree["by_set"], tree["by_set"].cumsum() - 1, tree["at_most"]),
        "decision_type": 8 + np.where(tree["by_set"], 1, 2 * tree["gaps_yes"]),
        "left_child": np.where(turned, tree["no"], tree["yes"]),
        "right_child": np.where(turned, tree["yes"], tree["no"]),
        "leaf_value": tree["values"],
        "cat_boundaries": range(0, 2 * len(masks) + 1, 2),
        "cat_threshold": [word for mask in masks for word in (mask % 2**32, mask >> 32)],
    }


def _lines(fields: dict[str, Any]) -> str:
    return "\n".join(
        f"{key}={' '.join(map(str, np.ravel(value)))}" for key, value in fields.items()
    )


def as_onnx(saved: dict[str, Any], case: Case) -> bytes:
    """In float32, which is onnxruntime's fastest form."""
    trees = [_splits(tree) for tree in saved["trees"]]
    splits, leaves = ([len(tree[key]) for tree in trees] for key in ("feature", "values"))
    roots, first_leaves = np.cumsum([0, *splits[:-1]]), np.cumsum([0, *leaves[:-1]])

    def joined(key: str) -> Any:
        return np.concatenate([tree[key] for tree in trees])

    def children(key: str) -> list[int]:
        number, root, leaf = joined(key), np.repeat(roots, splits), np.repeat(first_leaves, splits)
        return list(np.where(number < 0, leaf + ~number, root + number))

    members = [code for tree in trees for codes in tree["sets"] for code in (*codes, np.nan)]
    tensors = {
        "nodes_modes": joined("by_set").astype(np.uint8) * 6,
        "nodes_splits": joined("at_most"),
        "leaf_weights": joined("values"),
    } | ({"membership_values": np.array(members, np.float32)} if members else {})
    nodes = [
        helper.make_node(
            "TreeEnsemble",
            ["x"],
            ["logits" if case.classes > 1 else "y"],
            domain="ai.onnx.ml",
            n_targets=max(saved["tree_info"]) + 1,
            tree_roots=list(roots),
            nodes_featureids=list(joined("feature")),
            nodes_missing_value_tracks_true=list(joined("gaps_yes").astype(int)),
            nodes_truenodeids=children("yes"),
            nodes_trueleafs=list((joined("yes") < 0).astype(int)),
            nodes_falsenodeids=children("no"),
            nodes_falseleafs=list((joined("no") < 0).astype(int)),
            leaf_targetids=list(np.repeat(saved["tree_info"], leaves)),
            **{name: numpy_helper.from_array(array) for name, array in tensors.items()},
        ),
    ]
    if case.classes > 1:
        nodes.append(
            helper.make_node("Softmax" if case.classes > 2 else "Sigmoid", ["logits"], ["y"])
        )
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in "xy")
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 5)]
    graph = helper.make_graph(nodes, "trees", [x], [y])
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())
