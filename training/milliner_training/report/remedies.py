"""What to try against bias and against variance, as flags of `milliner train`."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec import Struct, structs

from milliner_models.spec.schema import ImageInput
from milliner_training.core.options import DEFAULT_BUDGET
from milliner_training.core.wrappers import innermost
from milliner_training.learners.features.blocks import count_terms
from milliner_training.pipeline.trained import Trained
from milliner_training.report.curves import Curve
from milliner_training.report.diagnosis import Verdict
from milliner_training.report.importances import ColumnShare
from milliner_training.report.sweeps import sweep_of

_REASONABLE_TERMS = 500
_ENOUGH_IMPORTANCE = 0.95
# A setting is worth changing only if its curve shows a validation cost lower by this fraction.
_WORTH_TRYING = 0.02


class Remedy(Struct, frozen=True):
    advice: str
    flags: str = ""

    def __str__(self) -> str:
        return f"{self.advice}: {self.flags}" if self.flags else f"{self.advice}."


def remedies(
    verdict: Verdict, trained: Trained, importances: list[ColumnShare], setting_curve: Curve | None
) -> list[Remedy]:
    if verdict == "neither":
        return []
    advisor = _Advisor(trained, setting_curve)
    found = [] if verdict == "high variance" else list(advisor.against_bias())
    if verdict != "high bias":
        found.append(Remedy("More training examples"))
    # Against both at once, a simpler model would only trade one for the other.
    if verdict == "high variance":
        found += [*advisor.fewer_features(importances), *advisor.simpler_model()]
    if trained.table and trained.options.model != "auto":
        found.append(Remedy("Let the search choose", "--model auto"))
    if isinstance(trained.dataset.input, ImageInput) and not trained.options.start_from:
        found.append(Remedy("A pretrained backbone", "--from hf:timm/resnet18.a1_in1k"))
    return found


@dataclass(frozen=True)
class _Advisor:
    trained: Trained
    setting_curve: Curve | None

    @cached_property
    def settings(self) -> dict[str, Any]:
        """As they were used, without those that the learner has itself chosen by held-out rows."""
        trained, details = self.trained, self.trained.fitted.details
        settings = structs.asdict(innermost(trained.fitted.refit_learner or trained.learner))
        settings |= details.get("settings", {})
        if "alpha" in details and trained.test.task != "regression":
            settings["alpha"] = details["alpha"]
        if structs.asdict(innermost(trained.learner)).get("min_samples_leaf") is None:
            settings.pop("min_samples_leaf", None)
        return {name: value for name, value in settings.items() if value is not None}

    def against_bias(self) -> Iterator[Remedy]:
        options, table, settings = self.trained.options, self.trained.table, self.settings
        if options.select:
            yield Remedy("More features", f"--select {2 * options.select}")
        terms = count_terms(table.levels.count(0), options.degree + 1) if table else 0
        if 0 < terms <= _REASONABLE_TERMS:
            yield Remedy("Polynomial features", f"--degree {options.degree + 1}")
        for name in ("alpha", "reg_lambda"):
            if settings.get(name):
                yield from self._change("A smaller λ", name, settings[name] / 10)
        if (leaf := settings.get("min_samples_leaf", 1)) > 1:
            yield from self._change("Smaller leaves", "min_samples_leaf", max(1, leaf // 4))
        if depth := settings.get("max_depth"):
            yield from self._change("Deeper trees", "max_depth", depth + 3)
        is_cut_short = options.model == "boosting" and "n_estimators" in options.settings
        if options.model == "adaboost" or is_cut_short:
            yield from self._change("More trees", "n_estimators", 4 * settings["n_estimators"])
        if options.model == "linear":
            yield Remedy("A larger model", "--model mlp")
        if sizes := re.findall(r"\d+", str(settings.get("hidden_layer_sizes"))):
            wider = ",".join(str(2 * int(size)) for size in sizes)
            yield Remedy("A larger network", f"--set hidden_layer_sizes={wider}")
        if "max_iter" in settings and ("max_iter" in options.settings or not table):
            yield from self._change("Longer training", "max_iter", 3 * settings["max_iter"])
        if table and options.model == "auto":
            yield Remedy("A longer search", f"--budget {4 * (options.budget or DEFAULT_BUDGET):g}")
        if table:
            yield Remedy("More columns that say something about the target")

    def fewer_features(self, importances: list[ColumnShare]) -> Iterator[Remedy]:
        options = self.trained.options
        totals = itertools.accumulate(each.share for each in importances)
        needed = 1 + sum(total < _ENOUGH_IMPORTANCE for total in totals)
        if options.degree > 1:
            yield Remedy("Fewer polynomial features", f"--degree {options.degree - 1}")
        elif options.select and options.select > 1:
            yield Remedy("Fewer features", f"--select {options.select // 2}")
        elif 2 * needed <= len(importances):
            yield Remedy("Fewer features", f"--select {needed}")

    def simpler_model(self) -> Iterator[Remedy]:
        settings = self.settings
        for name in ("alpha", "reg_lambda"):
            if name in settings:
                yield from self._change("A larger λ", name, max(10 * settings[name], 1))
        if (depth := settings.get("max_depth", 0)) > 1:
            yield from self._change("Shallower trees", "max_depth", depth // 2)
        elif leaf := settings.get("min_samples_leaf"):
            yield from self._change("Larger leaves", "min_samples_leaf", max(4 * leaf, 10))

    def _change(self, advice: str, name: str, value: float) -> Iterator[Remedy]:
        if self._might_help(name, value):
            shown = value if isinstance(value, int) else f"{value:.3g}"
            yield Remedy(advice, f"--set {name}={shown}")

    def _might_help(self, name: str, value: float) -> bool:
        """False if the setting's curve has tried values in that direction, and none was better."""
        sweep, now = sweep_of(self.trained.learner), self.settings[name]
        if self.setting_curve is None or sweep is None or sweep.setting != name or not now:
            return True
        here = min(self.setting_curve.points, key=lambda point: abs(math.log(point.x / now)))
        beyond = [
            p.validation for p in self.setting_curve.points if (p.x - here.x) * (value - now) > 0
        ]
        return not beyond or min(beyond) < (1 - _WORTH_TRYING) * here.validation
