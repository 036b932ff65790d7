"""What to try against bias and against variance, as flags of `milliner train`."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, structs

from milliner_models.schema import ImageInput
from milliner_training.features.blocks import count_terms
from milliner_training.options import DEFAULT_BUDGET
from milliner_training.report.columns import Share
from milliner_training.report.diagnosis import Verdict
from milliner_training.report.facts import Trained
from milliner_training.wrappers import innermost

_REASONABLE_TERMS = 500
_ENOUGH_IMPORTANCE = 0.95


class Remedy(Struct, frozen=True):
    advice: str
    flags: str = ""

    def __str__(self) -> str:
        return f"{self.advice}: {self.flags}" if self.flags else f"{self.advice}."


def remedies(verdict: Verdict, trained: Trained, importances: list[Share]) -> list[Remedy]:
    fitted = trained.fitted
    found: list[Remedy] = []
    is_picture = isinstance(trained.dataset.input, ImageInput)
    settings = structs.asdict(innermost(fitted.settled or trained.learner))
    settings |= fitted.details.get("settings", {})
    if "alpha" in fitted.details:
        settings["alpha"] = fitted.details["alpha"]
    if verdict in ("high bias", "both"):
        found += _against_bias(trained, settings)
    if verdict in ("high variance", "both"):
        # Against both at once, leave out what would only trade one for the other.
        found += _against_variance(trained, settings if verdict != "both" else {}, importances)
    if verdict != "neither" and trained.table and trained.options.model != "auto":
        found.append(Remedy("Let the search choose", "--model auto"))
    if verdict != "neither" and is_picture and not trained.options.start_from:
        found.append(Remedy("A pretrained backbone", "--from hf:timm/resnet18.a1_in1k"))
    return found


def _against_bias(trained: Trained, settings: dict[str, Any]) -> Iterator[Remedy]:
    options, table = trained.options, trained.table
    if table and options.select:
        yield Remedy("More features", f"--select {2 * options.select}")
    if (
        table
        and table.numbers
        and count_terms(len(table.numbers), options.degree + 1) <= _REASONABLE_TERMS
    ):
        yield Remedy("Polynomial features", f"--degree {options.degree + 1}")
    for name in ("alpha", "reg_lambda"):
        if settings.get(name):
            yield Remedy("A smaller λ", f"--set {name}={settings[name] / 10:.3g}")
    if (settings.get("min_samples_leaf") or 1) > 1:
        yield Remedy(
            "Smaller leaves", f"--set min_samples_leaf={max(1, settings['min_samples_leaf'] // 4)}"
        )
    if depth := settings.get("max_depth"):
        yield Remedy("Deeper trees", f"--set max_depth={depth + 3}")
    if options.model == "adaboost" or (
        options.model == "boosting" and "n_estimators" in options.settings
    ):
        yield Remedy("More trees", f"--set n_estimators={4 * settings['n_estimators']}")
    if options.model == "linear":
        yield Remedy("A larger model", "--model mlp")
    if settings.get("hidden_layer_sizes"):
        wider = ",".join(
            str(2 * int(size)) for size in re.findall(r"\d+", str(settings["hidden_layer_sizes"]))
        )
        yield Remedy("A larger network", f"--set hidden_layer_sizes={wider}")
    if settings.get("max_iter") and ("max_iter" in options.settings or not table):
        yield Remedy(
            "Longer training",
            f"--set max_iter={3 * settings['max_iter']}",
        )
    if table and options.model == "auto":
        yield Remedy("A longer search", f"--budget {4 * (options.budget or DEFAULT_BUDGET):g}")
    if table:
        yield Remedy("More columns that say something about the target")


def _against_variance(
    trained: Trained, settings: dict[str, Any], importances: list[Share]
) -> Iterator[Remedy]:
    options = trained.options
    yield Remedy("More training examples")
    if not settings:
        return
    if options.degree > 1:
        yield Remedy("Fewer polynomial features", f"--degree {options.degree - 1}")
    elif options.select and options.select > 1:
        yield Remedy("Fewer features", f"--select {options.select // 2}")
    elif (needed := _columns_needed(importances)) < len(importances):
        yield Remedy("Fewer features", f"--select {needed}")
    for name in ("alpha", "reg_lambda"):
        if name in settings:
            yield Remedy("A larger λ", f"--set {name}={max(10 * (settings[name] or 0), 1):.3g}")
    if "min_samples_leaf" in settings:
        yield Remedy(
            "Larger leaves",
            f"--set min_samples_leaf={max(4 * (settings['min_samples_leaf'] or 1), 10)}",
        )
    if (settings.get("max_depth") or 0) > 1:
        yield Remedy("Shallower trees", f"--set max_depth={settings['max_depth'] // 2}")


def _columns_needed(importances: list[Share]) -> int:
    totals = itertools.accumulate(each.share for each in importances)
    return 1 + sum(total < _ENOUGH_IMPORTANCE for total in totals)
