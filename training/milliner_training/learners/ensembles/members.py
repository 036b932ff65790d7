"""What ensembles of any kind of model share: naming their members, and fitting them in turn."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from milliner_models.errors import InvalidInput, suggestion
from milliner_models.spec.arrays import Array
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.registry import KINDS, make_learner

_MEMBER_KINDS = [kind for kind in KINDS if kind != "auto"]


def learners_of(members: str | Sequence[Learner], setting: str) -> list[Learner]:
    """Text lists kinds, each followed by its settings: `tree,max_depth=3,forest,linear`."""
    if not isinstance(members, str):
        return list(members)
    named: list[tuple[str, dict[str, str]]] = []
    for word in re.findall(r"[^\s,]+", members):
        key, equals, value = word.partition("=")
        settings = named[-1][1] if named else None
        if word in _MEMBER_KINDS:
            named.append((word, {}))
        elif equals and settings is not None:
            settings[key] = value
        elif settings and word[0].isdigit():
            # A setting that is itself a list, such as a network's layer sizes.
            settings[next(reversed(settings))] += f",{word}"
        else:
            raise InvalidInput(
                f"{setting} has {word!r} where a kind of model belongs."
                f"{suggestion(word, _MEMBER_KINDS)} The kinds: {', '.join(_MEMBER_KINDS)}."
            )
    return [make_learner(kind, settings) for kind, settings in named]


def learner_of(member: str | Learner, setting: str) -> Learner:
    learners = learners_of(member if isinstance(member, str) else [member], setting)
    if len(learners) != 1:
        raise InvalidInput(f"{setting} takes one kind of model, and was given {len(learners)}.")
    return learners[0]


def member_context(context: Context, index: int) -> Context:
    """A member has a seed of its own, and leaves it to the ensemble to report progress."""
    seed = int(np.random.SeedSequence([context.seed % 2**64, index]).generate_state(1)[0])
    return replace(context, seed=seed, progress=Context.progress)


def mean_importances(members: Sequence[Fitted]) -> Array | None:
    """Over the members that know theirs."""
    known = [member.importances for member in members if member.importances is not None]
    if not known:
        return None
    total: Array = np.sum(known, axis=0)
    return total / (total.sum() or 1)
