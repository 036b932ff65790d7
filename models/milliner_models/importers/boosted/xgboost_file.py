"""Opens XGBoost's file, and refuses whatever in it has not been compared with XGBoost itself."""

import json
from typing import Any, NamedTuple

from milliner_models.errors import InvalidInput
from milliner_models.importers.boosted import ubjson
from milliner_models.importers.boosted.parts import check_known, damage_named, unsupported

NEWEST = (3, 5)

_HOW_TO_SAVE = 'Save it with model.save_model("model.json").'
_SAVE_AGAIN = f"Load it in XGBoost {NEWEST[0]}.{NEWEST[1]}, check its answers, and save it again."
# The entries of each part of the file, in any release from 1.0 on.
_FILE = {"learner", "version"}
_LEARNER = {
    *("attributes", "feature_names", "feature_types", "gradient_booster"),
    *("learner_model_param", "objective"),
}
_SIZES = {"base_score", "boost_from_average", "num_class", "num_feature", "num_target"}
_BOOSTER = {"name", "model", "gbtree", "weight_drop"}
_MODEL = {"cats", "gbtree_model_param", "iteration_indptr", "tree_info", "trees", "weight_drop"}
_MODEL_SIZES = {"num_parallel_tree", "num_trees", "size_leaf_vector"}
_TREE = {
    *("base_weights", "categories", "categories_nodes", "categories_segments", "categories_sizes"),
    *("default_left", "id", "leaf_child_counts", "left_children", "loss_changes", "parents"),
    *("right_children", "split_conditions", "split_indices", "split_type", "sum_hessian"),
    "tree_param",
}


class Saved(NamedTuple):
    version: tuple[int, ...]
    learner: dict[str, Any]
    # The part that holds the trees.
    model: dict[str, Any]
    # For a model that was trained with dropout, the weight of each tree.
    weights: Any | None


def open_xgboost(content: bytes) -> Saved:
    try:
        # Not msgspec: XGBoost writes NaN and Infinity, which strict JSON lacks.
        decode = ubjson.decode_ubjson if content.startswith(ubjson.STARTS) else json.loads
        saved = decode(content)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"The file is not a whole XGBoost model ({error}). {_HOW_TO_SAVE}"
        ) from error
    if not isinstance(saved, dict) or "learner" not in saved:
        raise InvalidInput(
            f"The file is not a whole XGBoost model: it has no learner. {_HOW_TO_SAVE}"
        )
    with damage_named("XGBoost"):
        return _checked(saved)


def _checked(saved: dict[str, Any]) -> Saved:
    version, learner = tuple(map(int, saved["version"])), saved["learner"]
    if version[:2] > NEWEST:
        number = ".".join(map(str, version[:3]))
        raise unsupported(f"a model of XGBoost {number}, which is newer than it knows", _SAVE_AGAIN)
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise unsupported(f"the booster {booster['name']}", "It takes gbtree and dart.")
    inner = booster.get("gbtree", booster)
    model = inner["model"]
    for tree in model["trees"]:
        if int(tree["tree_param"]["size_leaf_vector"]) > 1:
            raise unsupported("multi_strategy multi_output_tree", "Use one_output_per_tree.")
        # Earlier releases send some categories the way of the gaps.
        if version < (1, 7, 3) and len(tree.get("categories_nodes", ())):
            raise unsupported("categories from before XGBoost 1.7.3", "Train with a later release.")
    for part, known in (
        (saved, _FILE),
        (learner, _LEARNER),
        (learner["learner_model_param"], _SIZES),
        (booster, _BOOSTER),
        (inner, _BOOSTER),
        (model, _MODEL),
        (model["gbtree_model_param"], _MODEL_SIZES),
        *((tree, _TREE) for tree in model["trees"]),
    ):
        check_known(part, known, _SAVE_AGAIN)
    # The weights stand beside the model up to 3.3, and in it from 3.4.
    return Saved(version, learner, model, model.get("weight_drop", booster.get("weight_drop")))
