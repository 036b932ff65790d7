"""The kinds of model that `--model` names."""

import pkgutil
from collections.abc import Mapping

import msgspec

from milliner_models.errors import InvalidInput, suggestion
from milliner_training.core.learner import Learner

# Named as text, so that training one kind does not import the others.
KINDS = {
    "auto": "milliner_training.learners.search.auto:Auto",
    "linear": "milliner_training.learners.linear.linear:Linear",
    "mlp": "milliner_training.learners.networks.mlp:MLP",
    "cnn": "milliner_training.learners.networks.cnn:CNN",
    "tree": "milliner_training.learners.trees.tree:DecisionTree",
    "forest": "milliner_training.learners.trees.forest:RandomForest",
    "boosting": "milliner_training.learners.trees.boosting:Boosting",
    "adaboost": "milliner_training.learners.ensembles.adaboost:AdaBoost",
    "bagging": "milliner_training.learners.ensembles.bagging:Bagging",
    "stacking": "milliner_training.learners.ensembles.stacking:Stacking",
}


def make_learner(kind: str, settings: Mapping[str, object] | None = None) -> Learner:
    """The learner of this kind. A setting may be given as text: "0.1" for 0.1."""
    if kind not in KINDS:
        raise InvalidInput(f"There is no model kind {kind!r}. The kinds: {', '.join(KINDS)}.")
    learner: type[Learner] = pkgutil.resolve_name(KINDS[kind])
    known = learner.__struct_encode_fields__
    for key in settings or {}:
        if key not in known:
            raise InvalidInput(
                f"{kind} has no setting {key!r}.{suggestion(key, known)} "
                f"Its settings: {', '.join(known)}."
            )
    try:
        return msgspec.convert(settings or {}, learner, strict=False)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`").rstrip(".")
        raise InvalidInput(f"A setting of {kind} is not valid: {problem}.") from error
