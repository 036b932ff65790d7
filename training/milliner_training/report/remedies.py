"""What to try next, with the best evidence first."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from milliner_training.core.learner import Context
from milliner_training.core.options import Options
from milliner_training.pipeline.cross_validation import CrossValidation
from milliner_training.pipeline.trained import Trained
from milliner_training.report.flags import Remedy, flags_between
from milliner_training.report.history import Attempt, History, changes
from milliner_training.report.proposals import Advisor, Proposal, with_longer_budget
from milliner_training.report.trials import try_recipes
from milliner_training.report.wording import number

# A recipe that was tried is advised if it lowered the validation cost by this fraction.
_WORTH_CHANGING = 0.01
_MOST_UNTRIED = 4
_REVERSIBLE = ("model", "settings", "degree", "select")


class _Measured(NamedTuple):
    cost: float
    kind: str
    remedy: Remedy


def remedies(
    advisor: Advisor, history: History, validation: CrossValidation, context: Context
) -> list[Remedy]:
    """Those that were measured to help, those that the diagnosis calls for, then other advice."""
    trained, own = advisor.trained, history.attempts[-1].cost
    if advisor.verdict == "cut short":
        return [Remedy("A larger budget", _flags(trained, with_longer_budget(trained.options)))]

    proposals: list[Proposal] = []
    for proposal in advisor.proposals():
        known: list[Attempt | Proposal] = [*history.attempts, *proposals]
        if all(changes(each.options, proposal.options) for each in known):
            proposals.append(proposal)
    recipes = [each.options for each in proposals if each.expected_ratio is None]
    costs = iter(try_recipes(recipes, trained, validation, context))

    measured, untried = list(_earlier_recipes(trained, history)), []
    for advice, options, is_indicated, ratio in proposals:
        remedy = Remedy(advice, _flags(trained, options))
        if ratio is None and (cost := next(costs)) is not None:
            advice += f" (tried: validation cost {number(cost)})"
            measured.append(_Measured(cost, options.model, Remedy(advice, remedy.flags, cost)))
        elif history.did_harm(options):
            continue
        elif ratio is not None:
            advice += f" (a quick version has a validation cost of {number(ratio * own)})"
            measured.append(_Measured(ratio * own, options.model, Remedy(advice, remedy.flags)))
        elif is_indicated:
            untried.append(remedy)
    # One of a kind is enough, but a user may have reason to keep the kind that they chose.
    best_of_kind: dict[str, Remedy] = {}
    for cost, kind, remedy in sorted(measured, key=lambda each: each.cost):
        if cost < (1 - _WORTH_CHANGING) * own:
            best_of_kind.setdefault(kind, remedy)
    return [*best_of_kind.values(), *untried[:_MOST_UNTRIED], *_about_the_data(advisor)]


def _earlier_recipes(trained: Trained, history: History) -> Iterator[_Measured]:
    """Those that flags can go back to. A search has other folds, so its cost is no guide."""
    now = trained.options
    for version, options, cost in history.attempts[:-1]:
        wanted = structs.replace(now, **{name: getattr(options, name) for name in _REVERSIBLE})
        has_same_folds = not trained.table or (options.model == "auto") == (now.model == "auto")
        if has_same_folds and changes(now, wanted) and not changes(wanted, options):
            advice = f"Go back to the recipe of version {version}, whose cost was {number(cost)}"
            yield _Measured(cost, wanted.model, Remedy(advice, _flags(trained, wanted), cost))


def _flags(trained: Trained, wanted: Options) -> str:
    flags = flags_between(trained.options, wanted)
    # If this version is held, going back to live's kind would bring live's settings with it.
    for recipe in (manifest.origin.get("options", {}) for manifest in trained.earlier):
        is_return = trained.options.model != wanted.model == recipe.get("model", "auto")
        unwanted = recipe.get("settings", {}).keys() - (wanted.settings | trained.options.settings)
        if is_return and (unwanted or recipe.get("degree", wanted.degree) != wanted.degree):
            return f"{flags} --unset set degree"
    return flags


def _about_the_data(advisor: Advisor) -> Iterator[Remedy]:
    trained = advisor.trained
    if advisor.verdict in ("high bias", "both") and trained.table:
        yield Remedy("More columns that say something about the target", "")
    if advisor.verdict in ("high variance", "both"):
        if trained.dataset.examples.times is not None:
            yield Remedy("Retrain often, on the latest rows", "")
        yield Remedy("More training examples", "")
