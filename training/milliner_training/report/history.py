"""What earlier versions, trained on the same data, show about which changes help."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from milliner_models.spec.schema import TableInput
from milliner_models.store import Manifest
from milliner_training.core.options import Options
from milliner_training.pipeline.trained import Trained
from milliner_training.report.diagnosis import Costs
from milliner_training.report.flags import setting_text

_CHOICES = ("model", "degree", "select", "budget", "start_from", "augment")


class Attempt(NamedTuple):
    # None for the version that is being made.
    version: int | None
    options: Options
    cost: float


@dataclass(frozen=True)
class History:
    """Oldest first, and ending with the present attempt."""

    attempts: list[Attempt]

    def did_harm(self, options: Options) -> bool:
        """Whether the way to these options repeats a step after which the cost was no lower."""
        step = _step(self.attempts[-1].options, options)
        return any(
            after.cost >= before.cost and step & _step(before.options, after.options)
            for before, after in itertools.pairwise(self.attempts)
        )


def history_of(trained: Trained, costs: Costs, validated: bool) -> History:
    earlier = [
        Attempt(manifest.version, _options(manifest), cost)
        for manifest in trained.earlier
        if (cost := _comparable_cost(manifest, trained, costs, validated)) is not None
    ]
    return History([*earlier, Attempt(None, trained.options, costs.validation)])


def changes(before: Options, after: Options) -> set[str]:
    """The choices and settings that differ."""
    old, new = (
        {name: getattr(options, name) for name in _CHOICES}
        | {f"set {key}": setting_text(value) for key, value in options.settings.items()}
        for options in (before, after)
    )
    return {name for name in old | new if old.get(name) != new.get(name)}


def _step(before: Options, after: Options) -> set[str]:
    """The things that are changed. Another kind of model is one, whatever settings go with it."""
    changed = changes(before, after)
    if after.start_from != before.start_from:
        return {f"from {after.start_from}"}
    return {f"model {after.model}"} if "model" in changed else changed


def _options(manifest: Manifest) -> Options:
    return msgspec.convert(manifest.origin["options"], Options)


def _comparable_cost(
    manifest: Manifest, trained: Trained, costs: Costs, validated: bool
) -> float | None:
    """None unless that version was fitted in full, to the same columns and on the same split."""
    study = manifest.origin.get("study")
    if not study or study["diagnosis"] == "cut short" or validated != (study["J_cv"] is not None):
        return None
    # Another target, test set or way of splitting would give a guess another cost.
    if not math.isclose(study["J_constant"], costs.constant):
        return None
    if manifest.origin["seed"] != trained.options.seed:
        return None
    if _columns(manifest.input) != _columns(trained.dataset.input):
        return None
    return float(study["J_cv" if validated else "J_test"])


def _columns(source: object) -> set[tuple[str, str]]:
    columns = source.columns if isinstance(source, TableInput) else ()
    return {(column.name, column.type) for column in columns}
