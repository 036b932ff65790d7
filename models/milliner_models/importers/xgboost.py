"""An XGBoost JSON model -> a description that gives XGBoost's answers."""

import json
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.spec.arrays import Array
from milliner_models.spec.description import Description
from milliner_models.spec.schema import (
    Classification,
    Column,
    Multilabel,
    Output,
    Regression,
    TableInput,
)
from milliner_models.spec.step import Step
from milliner_models.steps.activations import Logistic, Sigmoid, Softmax
from milliner_models.steps.combine import Chain
from milliner_models.steps.rescaling import Exponential
from milliner_models.steps.trees import LEAF, CategorySets, Leaves, Trees
from milliner_models.steps.trees.joining import join_trees

MOST_FEATURES = 1_000_000
MOST_OUTPUTS = 100_000

_HOW_TO_SAVE = 'Save it with model.save_model("model.json").'
_IDENTITY_LINK = (
    "reg:squarederror",
    "reg:squaredlogerror",
    "reg:pseudohubererror",
    "reg:absoluteerror",
    "reg:quantileerror",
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
    **dict.fromkeys(("binary:logistic", "reg:logistic"), (Sigmoid(), lambda p: -np.log(1 / p - 1))),
}


def read_xgboost(text: bytes) -> Description:
    """A model that stopped early is cut at its best round, as XGBoost's estimators cut it."""
    try:
        # Not msgspec: XGBoost writes NaN and Infinity, which strict JSON lacks.
        saved = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The file is not XGBoost's JSON ({error}). {_HOW_TO_SAVE}") from error
    if not isinstance(saved, dict) or "learner" not in saved:
        raise InvalidInput(
            f"The file is not a whole XGBoost model: it has no learner. {_HOW_TO_SAVE}"
        )
    try:
        with np.errstate(all="ignore"):
            return _describe(saved["learner"])
    except InvalidInput:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InvalidInput(f"The XGBoost model is damaged: {cause}.") from error


def _describe(learner: dict[str, Any]) -> Description:
    booster, sizes = learner["gradient_booster"], learner["learner_model_param"]
    objective = learner["objective"]["name"]
    if booster["name"] not in ("gbtree", "dart"):
        raise _unsupported(f"the booster {booster['name']}", "It takes gbtree and dart.")
    if objective not in _LINKS:
        raise _unsupported(f"the objective {objective}", f"It takes {', '.join(_LINKS)}.")
    features = int(sizes["num_feature"])
    width = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)), 1)
    if features > MOST_FEATURES or width > MOST_OUTPUTS:
        raise TooLarge(
            f"The XGBoost model has {features:,} features and {width:,} outputs; "
            f"the limits are {MOST_FEATURES:,} and {MOST_OUTPUTS:,}."
        )

    model = booster.get("gbtree", booster)["model"]
    link, to_base = _LINKS[objective]
    scores = np.array(sizes["base_score"].strip("[]").split(","), np.float32)
    base = np.broadcast_to(to_base(scores), width).astype(np.float64)
    count = _trees_used(learner, model, width)
    weights = booster.get("weight_drop", [1.0] * count)
    if not count:
        raise InvalidInput("The XGBoost model has no trees.")
    parts = [
        _tree(model["trees"][index], model["tree_info"][index], weights[index], base)
        for index in range(count)
    ]
    trees = join_trees(parts, base)

    output = _output(objective, trees)
    if isinstance(output, Classification) and width == 1:
        link = Logistic()
    return Description(
        input=_table(learner, model, features),
        output=output,
        predictor=Chain([trees, link]) if link else trees,
    )


def _trees_used(learner: dict[str, Any], model: dict[str, Any], width: int) -> int:
    best, count = learner.get("attributes", {}).get("best_iteration"), len(model["trees"])
    if best is None:
        return count
    each_round = width * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    return min(count, (int(best) + 1) * each_round)


def _tree(saved: dict[str, Any], output: int, weight: float, base: Array) -> Trees:
    if int(saved["tree_param"]["size_leaf_vector"]) > 1:
        raise _unsupported("multi_strategy multi_output_tree", "Use one_output_per_tree.")
    members = {
        node: sorted(set(saved["categories"][start : start + size]))
        for node, start, size in zip(
            *(saved.get(f"categories_{part}", []) for part in ("nodes", "segments", "sizes")),
            strict=True,
        )
    }
    order = np.array(_breadth_first(saved["left_children"], saved["right_children"], members))
    is_leaf = np.array(saved["left_children"])[order] == -1
    by_set = np.isin(order, list(members)) & ~is_leaf
    condition = np.array(saved["split_conditions"], np.float32)[order]
    # XGBoost goes left if x < condition, which is the same as x <= the float32 just before it.
    threshold = np.where(is_leaf | by_set, 0, np.nextafter(condition, np.float32(-np.inf)))
    sets = [members[node] for node in order[by_set]]
    return Trees(
        roots=np.zeros(1, np.int32),
        feature=np.where(is_leaf, LEAF, np.array(saved["split_indices"], np.int32)[order]),
        threshold=threshold,
        gaps_left=np.array(saved["default_left"], bool)[order] ^ by_set,
        left=np.where(is_leaf, is_leaf.cumsum() - 1, 2 * (~is_leaf).cumsum() - 1).astype(np.int32),
        leaves=Leaves.scalars(condition[is_leaf] * np.float32(weight), output),
        base=base,
        sets=CategorySets(
            np.flatnonzero(by_set).astype(np.int32),
            np.cumsum([0, *map(len, sets)]).astype(np.int32),
            np.array([code for codes in sets for code in codes], np.int32),
        ),
    )


def _breadth_first(left: list[int], right: list[int], members: dict[int, list[int]]) -> list[int]:
    """The nodes that pruning has left. XGBoost sends a set's members right, so those swap."""
    order = [0]
    for node in order:
        if left[node] != -1:
            order += [right[node], left[node]] if node in members else [left[node], right[node]]
        if node < 0 or len(order) > len(left):
            raise ValueError("its nodes do not form a tree")
    return order


def _output(objective: str, trees: Trees) -> Output:
    width = len(trees.base)
    if objective.startswith("multi:"):
        return Classification("target", tuple(range(width)))
    if objective == "binary:logistic":
        labels = tuple(map(str, range(width)))
        return Classification("target", (0, 1)) if width == 1 else Multilabel(labels)
    if width > 1:
        raise _unsupported(f"{objective} with {width} targets", "Train a model for each.")
    # The file does not hold the target's spread; that of the trees' sum stands in for it.
    spread = trees.leaves.values.std(dtype=np.float64) * np.sqrt(len(trees.roots))
    return Regression("target", float(spread))


def _table(learner: dict[str, Any], model: dict[str, Any], features: int) -> TableInput:
    """Where the file does not name a column's categories, callers send their codes as numbers."""
    names = learner.get("feature_names") or [f"f{index}" for index in range(features)]
    encodings = model.get("cats", {}).get("enc") or [{"values": []}] * features
    types = learner.get("feature_types") or ["q"] * features
    columns = []
    for name, encoding, type in zip(map(_text, names), encodings, types, strict=True):
        categories = _categories(name, encoding)
        kind: Any = "category" if categories else "number"
        # XGBoost's type for a boolean is "i". An example of 0 lets its column take false and true.
        example = 0.0 if type == "i" else None
        columns.append(Column(name, kind, had_gaps=True, categories=categories, example=example))
    return TableInput(tuple(columns))


def _categories(name: str, encoding: dict[str, list[int]]) -> tuple[str, ...]:
    values = encoding["values"]
    if "offsets" not in encoding:
        return tuple(map(str, values))
    if not all(0 <= byte < 128 for byte in values):
        raise _unsupported(
            f"the categories of {name!r}",
            "Some are not ASCII, and XGBoost cuts such names short as it saves them. "
            "Train with ASCII names or with numbers.",
        )
    text = bytes(values).decode()
    categories = tuple(text[start:end] for start, end in pairwise(encoding["offsets"]))
    if "" in categories:
        raise _unsupported(f"the empty category of {name!r}", "Empty text is a gap: rename it.")
    return categories


def _text(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError("a feature's name is not text")
    return name


def _unsupported(what: str, advice: str) -> InvalidInput:
    return InvalidInput(f"Milliner cannot import {what}. {advice}", code="unsupported_model")
