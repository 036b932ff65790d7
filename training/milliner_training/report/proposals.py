"""Changes of recipe that might lower the cost, by the rules for bias and for variance."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import structs

from milliner_models.spec.schema import ImageInput
from milliner_training.core.options import DEFAULT_BUDGET, Options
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
_LONGER = 4
# A quick boosted model whose cost is lower by this fraction speaks for a full one.
_CLEAR_LEAD = 0.08
_SMALL_TABLE_ROWS = 5000
# On small and noisy tables, each of these usually beats boosting's defaults.
_SUBSAMPLED_TREES = {"max_depth": 4, "subsample": 0.6, "colsample_bytree": 0.5, "reg_lambda": 10}
_SHALLOW_TREES = {"max_depth": 2}


class Proposal(NamedTuple):
    advice: str
    options: Options
    # Whether the diagnosis alone is reason enough to advise it. Any other must prove itself.
    is_indicated: bool = True
    # Its validation cost over the model's, where a quicker fit of its kind has shown that.
    expected_ratio: float | None = None


@dataclass(frozen=True)
class Advisor:
    trained: Trained
    verdict: Verdict
    importances: list[ColumnShare]
    setting_curve: Curve | None
    # The validation cost of the quick boosted model that was fitted for a baseline, over its own.
    reference_ratio: float | None

    def proposals(self) -> Iterator[Proposal]:
        """The likeliest to help first."""
        has_bias = self.verdict in ("high bias", "both")
        if self.trained.table is None:
            yield from self._backbone()
        elif self.trained.options.model != "auto":
            yield from self._other_models()
        elif has_bias:
            yield Proposal("A longer search", with_longer_budget(self.trained.options))
        if has_bias:
            yield from self._against_bias()
        # Against both at once, a simpler model would only trade one for the other.
        if self.verdict == "high variance":
            for proposal in (*self._simpler_model(), *self._fewer_features()):
                yield proposal._replace(is_indicated=self._is_overfitted)

    @property
    def _is_overfitted(self) -> bool:
        """Where later rows are scored, the gap may be only the passing of time."""
        return self.verdict == "high variance" and self.trained.dataset.examples.times is None

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """As they were used, without those that the learner has itself chosen by held-out rows."""
        trained, details = self.trained, self.trained.fitted.details
        settings = structs.asdict(innermost(trained.fitted.refit_learner or trained.learner))
        settings |= details.get("settings", {})
        if "alpha" in details and trained.test.task != "regression":
            settings["alpha"] = details["alpha"]
        if structs.asdict(innermost(trained.learner)).get("min_samples_leaf") is None:
            settings.pop("min_samples_leaf", None)
        return {name: value for name, value in settings.items() if value is not None}

    def _with(self, **options: Any) -> Options:
        return structs.replace(self.trained.options, **options)

    def _with_setting(self, name: str, value: object) -> Options:
        return self._with(settings=self.trained.options.settings | {name: value})

    def _afresh(self, model: str, **settings: object) -> Options:
        return self._with(model=model, settings=settings, degree=1, select=None)

    def _other_models(self) -> Iterator[Proposal]:
        options, table = self.trained.options, self.trained.table
        assert table is not None
        if options.degree > 1:
            fewer = self._with(degree=options.degree - 1)
            yield Proposal("Fewer polynomial features", fewer, self.verdict == "high variance")
        terms = count_terms(table.levels.count(0) - len(table.text_places), options.degree + 1)
        if options.model == "linear" and 0 < terms <= _REASONABLE_TERMS:
            # One outlier, squared, can multiply the cost, so this is never advised untried.
            yield Proposal("Polynomial features", self._with(degree=options.degree + 1), False)
        yield from self._quick_models()
        if self.verdict != "neither":
            yield Proposal("Let the search choose", self._afresh("auto"))

    def _quick_models(self) -> Iterator[Proposal]:
        """The kinds that cost little to try, and whose kernels every training has."""
        model, ratio = self.trained.options.model, self.reference_ratio or math.inf
        advice = {"boosting": "Boosted trees", "linear": "A linear model"}
        advice[model] = "The default settings"
        if self.trained.dataset.is_all_text:  # Any other kind only reads this one's scores.
            yield Proposal(advice["linear"], self._afresh("linear"), False)
            return
        is_small = not self.trained.fold and len(self.trained.train_rows) <= _SMALL_TABLE_ROWS
        # On a small table, stopping at the best round flatters the quick model too much.
        if not is_small and ratio < 1 - _CLEAR_LEAD:
            yield Proposal(advice["boosting"], self._afresh("boosting"), True, ratio)
            yield from self._lowest_on_the_curve()
            return
        is_overgrown = model == "boosting" and self._is_overfitted
        is_overgrown &= len(self.trained.train_rows) <= _SMALL_TABLE_ROWS
        subsampled = self._afresh("boosting", **_SUBSAMPLED_TREES)
        yield Proposal("Trees that each see part of the table", subsampled, is_overgrown)
        yield Proposal(advice["linear"], self._afresh("linear"), False)
        yield from self._lowest_on_the_curve()
        yield Proposal("Trees two splits deep", self._afresh("boosting", **_SHALLOW_TREES), False)
        yield Proposal(advice["boosting"], self._afresh("boosting"), ratio < 1 - _CLEAR_LEAD)

    def _lowest_on_the_curve(self) -> Iterator[Proposal]:
        sweep, curve = sweep_of(self.trained.learner), self.setting_curve
        if curve is None or sweep is None:
            return
        best = min(curve.points, key=lambda point: point.validation).x
        if best != (now := self._settings.get(sweep.setting)):
            # Fewer rows favour a simpler model, so a curve on a small sample proves nothing.
            is_telling = bool(now) and 3 * curve.rows >= len(self.trained.train_rows)
            yield Proposal(
                f"The {sweep.title} at which the cost curve is lowest",
                self._with_setting(sweep.setting, best),
                is_telling and self._is_overfitted and self._might_help(sweep.setting, best),
            )

    def _backbone(self) -> Iterator[Proposal]:
        trained, source, given = self.trained, self.trained.dataset.input, self.trained.options
        is_pretrained = given.start_from or trained.learner.caches_features
        if self.verdict == "neither" or is_pretrained or not isinstance(source, ImageInput):
            return
        from milliner_training.data.media.sizing import NETWORK_SIDE, PictureSample
        from milliner_training.pipeline.media import warm_start

        settings = {key: value for key, value in given.settings.items() if key == "fit"}
        # Pictures that were shrunk for a network would stay so in a retrain.
        if "size" in given.settings or max(source.height, source.width) >= NETWORK_SIDE:
            size = warm_start.DEFAULT_BACKBONE_SIZE
            photos = PictureSample([], *size, total=len(trained.dataset.examples))
            settings["size"] = photos.input_for_backbone(size, None).height
        wanted = self._with(model="auto", settings=settings, start_from=warm_start.DEFAULT_BACKBONE)
        yield Proposal("A pretrained backbone", wanted)

    def _against_bias(self) -> Iterator[Proposal]:
        options, table, settings = self.trained.options, self.trained.table, self._settings
        if table and options.select and options.select < len(table.columns):
            yield Proposal("All the columns", self._with(select=None))
        if options.model == "linear":
            # A folder's settings say how its files are read, and suit any network.
            kept = {key: options.settings[key] for key in options.settings.keys() - settings.keys()}
            yield Proposal("A larger model", self._afresh("mlp", **kept))
        for name in ("alpha", "reg_lambda"):
            if settings.get(name):
                yield from self._change("A smaller λ", name, settings[name] / 10)
        if (leaf := settings.get("min_samples_leaf", 1)) > 1:
            yield from self._change("Smaller leaves", "min_samples_leaf", max(1, leaf // 4))
        if depth := settings.get("max_depth"):
            yield from self._change("Deeper trees", "max_depth", depth + 3)
        has_few_trees = options.model == "boosting" and "n_estimators" in options.settings
        if options.model == "adaboost" or has_few_trees:
            yield from self._change("More trees", "n_estimators", 4 * settings["n_estimators"])
        if sizes := re.findall(r"\d+", str(settings.get("hidden_layer_sizes"))):
            wider = ",".join(str(2 * int(size)) for size in sizes)
            yield Proposal("A larger network", self._with_setting("hidden_layer_sizes", wider))
        # A linear model that stopped short of its limit has converged.
        steps = self.trained.fitted.details.get("iterations", math.inf)
        is_limited = steps >= settings.get("max_iter", math.inf) and "max_iter" in settings
        if is_limited and ("max_iter" in options.settings or not table):
            yield from self._change("Longer training", "max_iter", 3 * settings["max_iter"])

    def _fewer_features(self) -> Iterator[Proposal]:
        select = self.trained.options.select
        totals = itertools.accumulate(each.share for each in self.importances)
        needed = 1 + sum(total < _ENOUGH_IMPORTANCE for total in totals)
        if 2 * needed <= min(select or math.inf, len(self.importances)):
            yield Proposal("Fewer features", self._with(select=needed))

    def _simpler_model(self) -> Iterator[Proposal]:
        settings = self._settings
        for name in ("alpha", "reg_lambda"):
            if name in settings:
                yield from self._change("A larger λ", name, max(10 * settings[name], 1))
        if (depth := settings.get("max_depth", 0)) > 1:
            yield from self._change("Shallower trees", "max_depth", depth // 2)
        elif leaf := settings.get("min_samples_leaf"):
            yield from self._change("Larger leaves", "min_samples_leaf", max(4 * leaf, 10))

    def _change(self, advice: str, name: str, value: float) -> Iterator[Proposal]:
        if self._might_help(name, value):
            rounded = value if isinstance(value, int) else float(f"{value:.3g}")
            yield Proposal(advice, self._with_setting(name, rounded))

    def _might_help(self, name: str, value: float) -> bool:
        """False if the setting's curve has tried values in that direction, and none was better."""
        sweep, now = sweep_of(self.trained.learner), self._settings[name]
        if self.setting_curve is None or sweep is None or sweep.setting != name or not now:
            return True
        here = min(self.setting_curve.points, key=lambda point: abs(math.log(point.x / now)))
        beyond = [
            p.validation for p in self.setting_curve.points if (p.x - here.x) * (value - now) > 0
        ]
        return not beyond or min(beyond) < (1 - _WORTH_TRYING) * here.validation


def with_longer_budget(options: Options) -> Options:
    return structs.replace(options, budget=_LONGER * (options.budget or DEFAULT_BUDGET))
