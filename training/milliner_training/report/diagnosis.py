"""High bias, high variance, both or neither."""

from typing import Literal, TypeAlias

from msgspec import Struct

Verdict: TypeAlias = Literal["high bias", "high variance", "both", "neither", "cut short"]

# A gap counts when it is this fraction of the lower cost, and this fraction of a guess's cost.
WIDE_GAP = 0.15
_NOTICEABLE_GAP = 0.01
# A log loss under this, and under this fraction of a guess's, leaves little to gain.
_LOW_LOSS = 0.1


class Costs(Struct, frozen=True, kw_only=True):
    """Values of J. `constant` is that of always predicting the training rows' average."""

    constant: float
    baseline: float
    train: float
    validation: float
    test: float
    # Half the width of the validation cost's 95% interval.
    margin: float
    # Whether a low cost is good enough by itself: it is a log loss, and no baseline was given.
    low_loss_suffices: bool = False
    # Whether the validation rows are later than the training rows.
    looks_ahead: bool = False
    # The budget in seconds, if it ended the fit before that was done.
    cut_short_by: float | None = None

    @property
    def is_good_enough(self) -> bool:
        low = _LOW_LOSS * min(1, self.constant)
        # A few validation examples may all be easy ones, so the test set must bear them out.
        is_low = self.validation <= min(low, 2 * self.baseline) and self.test <= 2 * low
        return self.low_loss_suffices and is_low


def diagnose(costs: Costs) -> Verdict:
    if costs.cut_short_by is not None:
        return "cut short"

    def is_wide(lower: float, higher: float, margin: float) -> bool:
        return higher - lower > max(WIDE_GAP * lower, _NOTICEABLE_GAP * costs.constant, margin)

    # Chance moves a cost in proportion to its size.
    relative_margin = costs.margin / costs.validation if costs.validation else 0.0
    bias = is_wide(costs.baseline, costs.train, min(relative_margin, 0.5) * costs.train)
    variance = is_wide(costs.train, costs.validation, min(relative_margin, 0.5) * costs.validation)
    variance = variance and not costs.is_good_enough
    if bias:
        return "both" if variance else "high bias"
    return "high variance" if variance else "neither"


def explain(costs: Costs) -> str:
    verdict = diagnose(costs)
    if verdict == "cut short":
        return (
            f"The budget of {costs.cut_short_by:g} seconds ended the fit before it was done. These "
            "are the costs of the unfinished model, and say little about its bias or variance."
        )
    if verdict == "neither" and costs.is_good_enough:
        return "Its cost on new examples is under a tenth of a guess's, so there is little to gain."
    bias = "It fits even its own training examples worse than the baseline"
    variance = "does much better on the examples that it learned from than on new ones"
    if costs.looks_ahead:
        variance += (
            ". The new ones are later, so part of that gap is the passing of time, which more "
            "regularisation does not mend"
        )
    return {
        "high bias": f"{bias}, so more examples alone will not help.",
        "high variance": f"It {variance}.",
        "both": f"{bias}, and it {variance}.",
        "neither": "It is near the baseline, and not much worse on new examples than on its own.",
    }[verdict]


def headline(verdict: Verdict) -> str:
    return {
        "cut short": "cut short by the budget",
        "both": "high bias and high variance",
        "neither": "neither high bias nor high variance",
    }.get(verdict, verdict)
