"""The kinds of model that `--model` names."""

import pkgutil
from collections.abc import Mapping

import msgspec

from milliner_models.errors import InvalidInput, suggestion
from milliner_training.learning import Learner

# Named as text, so that training one kind does not import the others.
KINDS = {
    "auto": "milliner_training.search.auto:Auto",
    "linear": "milliner_training.networks.learners:Linear",
    "mlp": "milliner_training.networks.learners:MLP",
    "cnn": "milliner_training.networks.learners:CNN",
    "tree": "milliner_training.trees.tree:DecisionTree",
    "forest": "milliner_training.trees.forest:RandomForest",
    "boosting": "milliner_training.trees.boosting:Boosting",
    "adaboost": "milliner_training.ensembles.adaboost:AdaBoost",
    "bagging": "milliner_training.ensembles.bagging:Bagging",
    "stacking": "milliner_training.ensembles.stacking:Stacking",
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
