"""An XGBoost model -> a description that gives XGBoost's answers."""

import json
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from milliner_models.importers.boosted.nodes import Nodes, build_trees
from milliner_models.importers.boosted.parts import (
    check_sizes,
    damage_named,
    describe,
    make_column,
    regression,
    unsupported,
)
from milliner_models.importers.boosted.xgboost_file import Saved, open_xgboost
from milliner_models.spec.arrays import Array
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Classification, Column, Multilabel, Output
from milliner_models.spec.step import Step
from milliner_models.steps.activations import Logistic, Sigmoid, Softmax
from milliner_models.steps.gap_markers import GapMarkers
from milliner_models.steps.rescaling import Exponential


def _logit(probability: Array) -> Array:
    return np.asarray(-np.log(1 / probability - 1))


_IDENTITY_LINK = (
    "reg:squarederror",
    "reg:squaredlogerror",
    "reg:pseudohubererror",
    "reg:absoluteerror",
    "reg:quantileerror",
    "reg:expectileerror",
    "binary:logitraw",
    "rank:pairwise",
    "rank:ndcg",
    "rank:map",
)
_LOG_LINK = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft")
# For each objective: what follows the trees, and what turns `base_score` into their base.
_LINKS: dict[str, tuple[Step | None, Callable[[Array], Array]]] = {
    **dict.fromkeys(_IDENTITY_LINK, (None, np.asarray)),
    **dict.fromkeys(_LOG_LINK, (Exponential(scale=1.0, shift=0.0, ceiling=88.0), np.log)),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), (Softmax(), np.asarray)),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), (Sigmoid(), _logit)),
}
# From 3.2, XGBoost keeps a base probability this far from 0 and from 1.
_LEAST_PROBABILITY = np.float32(1e-6)
# By the code of their type, the sizes of the unsigned integers that may be categories.
_UNSIGNED_BITS = {12: 16, 14: 32, 16: 64}


def read_xgboost(content: bytes, notes: list[str]) -> Description:
    """`content` is JSON or UBJSON. `notes` gets what the user should know."""
    saved = open_xgboost(content)
    with damage_named("XGBoost"):
        return _describe(saved, notes)


def _describe(saved: Saved, notes: list[str]) -> Description:
    sizes, objective = saved.learner["learner_model_param"], saved.learner["objective"]["name"]
    if objective not in _LINKS:
        raise unsupported(f"the objective {objective}", f"It takes {', '.join(_LINKS)}.")
    # Before 2.0, scikit-learn's interface saved its settings and its classes here.
    estimator = json.loads(saved.learner["attributes"].get("scikit_learn", "{}"))
    features, total = int(sizes["num_feature"]), len(saved.model["trees"])
    width = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)), 1)
    count = _trees_used(saved, estimator, width)
    check_sizes("XGBoost", features, width, count)
    if count < total:
        notes.append(
            f"It stopped early, so it is cut at its best round, to {count:,} trees of {total:,}, "
            "as XGBoost's estimators cut it. For Booster.predict's answers, which use them all, "
            "save it after booster.set_attr(best_iteration=None)."
        )
    # With a float32 base, the leaves are added and rounded just as XGBoost does it.
    nodes, base = _nodes(saved, count), _base(saved, objective, width)
    if saved.version < (1, 3):
        trees = build_trees(nodes, base)
    else:
        trees = build_trees(_with_base(nodes, base), np.zeros_like(base))
    output, link = _output(objective, nodes, width, estimator), _LINKS[objective][0]
    if isinstance(output, Classification) and width == 1:
        link = Logistic()
    return describe(_columns(saved, features), output, [_gaps(estimator, features), trees, link])


def _trees_used(saved: Saved, estimator: dict[str, Any], width: int) -> int:
    attributes, total = saved.learner["attributes"], len(saved.model["trees"])
    if "best_iteration" not in attributes:
        return total
    rounds = int(attributes["best_iteration"]) + 1
    # Before 1.6 the file does not say how many trees a round gave each output.
    if parallel := saved.model["gbtree_model_param"].get("num_parallel_tree"):
        each_output = rounds * int(parallel)
    elif width > 1:
        each_output = rounds * list(saved.model["tree_info"]).index(1)
    elif limit := attributes.get("best_ntree_limit", estimator.get("best_ntree_limit")):
        each_output = int(limit)
    elif rounds >= total:
        return total
    else:
        raise unsupported(
            "this model, which stopped early and does not say how many trees its best round had",
            "Save it after booster.set_attr(best_ntree_limit=str(booster.best_ntree_limit)), "
            "or after booster.set_attr(best_iteration=None) to keep every tree.",
        )
    return min(total, each_output * width)


def _base(saved: Saved, objective: str, width: int) -> Array:
    text = saved.learner["learner_model_param"]["base_score"]
    scores, to_base = np.array(text.strip("[]").split(","), np.float32), _LINKS[objective][1]
    if objective == "binary:logitraw" and saved.version < (1, 3, 1):
        to_base = _logit
    if to_base is _logit and saved.version >= (3, 2):
        scores = scores.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.broadcast_to(to_base(scores), width).copy()


def _with_base(nodes: Nodes, base: Array) -> Nodes:
    """From 1.3, XGBoost adds the base first and not last, so each output's first tree has it."""
    outputs, first_trees = np.unique(nodes.outputs, return_index=True)
    if not np.array_equal(outputs, np.arange(len(base))):
        raise ValueError("it does not have trees for just its outputs")
    carried = np.zeros(len(nodes.sizes), np.float32)
    carried[first_trees] = base
    return nodes._replace(value=nodes.value + np.repeat(carried, nodes.sizes))


def _nodes(saved: Saved, count: int) -> Nodes:
    trees = saved.model["trees"][:count]
    sizes = np.array([len(tree["left_children"]) for tree in trees])

    def joined(key: str, dtype: type) -> Array:
        parts: list[Array] = [np.asarray(tree[key], dtype) for tree in trees]
        if [part.shape for part in parts] != [(size,) for size in sizes]:
            raise ValueError(f"a tree's {key} are not one for each node")
        return np.concatenate(parts)

    sets = {
        root + int(node): np.unique(np.array(tree["categories"][start : start + size], np.int32))
        for tree, root in zip(trees, (np.cumsum(sizes) - sizes).tolist(), strict=True)
        for node, start, size in zip(
            *(tree.get(f"categories_{part}", []) for part in ("nodes", "segments", "sizes")),
            strict=True,
        )
    }
    left, right = joined("left_children", np.int32), joined("right_children", np.int32)
    # XGBoost sends a set's members right.
    by_set = np.isin(np.arange(len(left)), list(sets)) & (left != -1)
    condition = joined("split_conditions", np.float32)
    weights = np.ones(count) if saved.weights is None else saved.weights[:count]
    return Nodes(
        sizes=sizes,
        outputs=np.array(saved.model["tree_info"][:count], np.int32).reshape(count),
        yes=np.where(by_set, right, left),
        no=np.where(by_set, left, right),
        feature=joined("split_indices", np.int32),
        # It goes left if x < condition, which is the same as x <= the float32 just before that.
        threshold=np.nextafter(condition, np.float32(-np.inf)),
        gaps_yes=joined("default_left", bool) ^ by_set,
        value=condition * np.repeat(np.array(weights, np.float32), sizes),
        sets=sets,
    )


def _output(objective: str, nodes: Nodes, width: int, estimator: dict[str, Any]) -> Output:
    if objective == "binary:logistic" and width > 1:
        return Multilabel(tuple(map(str, range(width))))
    if objective != "binary:logistic" and not objective.startswith("multi:"):
        return regression(objective, nodes, width)
    classes = estimator.get("_le", {}).get("classes_", range(max(width, 2)))
    return Classification("target", tuple(classes))


def _gaps(estimator: dict[str, Any], features: int) -> GapMarkers | None:
    marker = np.float32(estimator.get("missing"))
    return None if np.isnan(marker) else GapMarkers(np.full(features, marker, np.float64))


def _columns(saved: Saved, features: int) -> list[Column]:
    names = saved.learner.get("feature_names") or [f"f{index}" for index in range(features)]
    encodings = saved.model.get("cats", {}).get("enc") or [{"values": []}] * features
    types = saved.learner.get("feature_types") or ["q"] * features
    # XGBoost's type for a boolean is "i".
    return [
        make_column(name, _categories(name, encoding, saved.version), is_flag=type == "i")
        for name, encoding, type in zip(names, encodings, types, strict=True)
    ]


def _categories(name: str, encoding: dict[str, Any], version: tuple[int, ...]) -> tuple[str, ...]:
    # From 3.5, names are under a key of their own.
    values = np.asarray(encoding["utf8_bytes" if "utf8_bytes" in encoding else "values"]).tolist()
    if "offsets" not in encoding:
        # UBJSON has no wide unsigned types, so large values come as negative ones.
        bits = _UNSIGNED_BITS.get(encoding.get("type", 0))
        return tuple(str(value % 2**bits if bits else value) for value in values)
    text = bytes(byte % 256 for byte in values)
    if version < (3, 4) and not text.isascii():
        raise unsupported(
            f"the categories of {name!r}",
            "Some are not ASCII, and before 3.4 XGBoost cuts such names short as it saves them. "
            "Train with a later release, with ASCII names or with numbers.",
        )
    return tuple(text[start:end].decode() for start, end in pairwise(encoding["offsets"]))
