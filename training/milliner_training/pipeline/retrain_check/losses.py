"""Whether the candidate's loss is measurably higher than live's.

Either model may have learned from the rows that it is judged on, or from near copies of them. That
can only flatter it. So each comparison is one in which live is not flattered, and a good result in
one never makes up for a bad result in another.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.core.metrics import Estimate, cost, guess, mean_with_interval, metric_losses
from milliner_training.core.options import MetricName
from milliner_training.core.splits import periods_of
from milliner_training.pipeline.records.seen_rows import places_in
from milliner_training.pipeline.retrain_check.comparison import FEWEST_ROWS, Comparison
from milliner_training.pipeline.retrain_check.statistics import PERIODS

# A rise in loss smaller than this fraction is not worth holding a model for.
_SMALLEST_RISE = 0.02
# Nor, between two models that are nearly perfect, is this fraction of a guess's error.
_NEGLIGIBLE = 0.003
# A log loss near zero moves by more than that with how sure a model is of its right answers.
_NEGLIGIBLE_LOG_LOSS = 0.01
# Two fits of one recipe differ by chance more than the interval over their test rows shows.
_WIDER_FOR_ONE_RECIPE = 1.3
# On data that is not live's own, a cost this many times its own is taken for a fault in the labels.
_FAR_WORSE = 1.5
_FEW_LOST = 0.01


class Losses(NamedTuple):
    """Each model's loss on the same rows."""

    new: Array
    old: Array
    examples: Examples
    where: str
    metric: MetricName | None
    # In halves of the 95% interval, how far above zero the rise must be.
    margins: float

    def is_worse(self, credit: float = 0) -> bool:
        """`credit` is how much of live's lead may come from having learned the like of these."""
        if len(self.new) < FEWEST_ROWS:
            return False
        times, rises = self.examples.times, self.new - self.old - credit
        blocks = [self.examples.groups, *([] if times is None else [periods_of(times, PERIODS)[1]])]
        margin = max(_margin(mean_with_interval(rises, each)) for each in blocks)
        return bool(
            rises.mean()
            > max(self.margins * margin, _least_rise(self.old.mean(), self.examples, self.metric))
        )

    def __str__(self) -> str:
        new, old = (_shown(losses.mean(), self.metric) for losses in (self.new, self.old))
        name = {"auc": "an AUC", "f1": "an F1", "mae": "an MAE", "rmse": "an RMSE"}
        return (
            f"with {name.get(self.metric or '', 'a cost')} of {new:.4g} against {old:.4g} on "
            f"{len(self.new):,} {self.where}"
        )


def measurably_worse(comparison: Comparison) -> str | None:
    found = (
        next((str(each) for each in _on_live_sample(comparison) if each.is_worse()), None)
        or _on_new_rows(comparison)
        or _on_own_tests(comparison)
    )
    return found and f"it is measurably worse than live version {comparison.live.version}, {found}"


def _on_live_sample(comparison: Comparison) -> Iterator[Losses]:
    """Live's answers here are from before it learned these rows."""
    sample, trained = comparison.sample, comparison.trained
    if sample is None:
        return
    is_learned = np.isin(sample.firsts, sample.recurring)
    is_unfair = comparison.is_another_period or comparison.is_live_flattered
    if is_unfair and not is_learned.any():
        return
    # Near copies make a calibration too sure. An honest one doubts even what was learned.
    if comparison.is_live_flattered and comparison.has_calibration:
        return
    scores = comparison.candidate.predict(sample.examples.X).copy()

    def on(rows: Array, where: str) -> Iterator[Losses]:
        if rows.sum() >= FEWEST_ROWS:
            examples = sample.examples.take(rows)
            yield losses_of(comparison, scores[rows], sample.live_scores[rows], examples, where)

    yield from on(is_learned | (not is_unfair), "of live's test examples")
    is_held_out = ~is_learned & (not is_unfair)
    if not _is_test_harder(comparison):
        places = places_in(trained.test_rows, sample.recurrences)
        tested = sample.recurring[places >= 0]
        scores[tested] = trained.test_predictions[places[places >= 0]]
        is_held_out[tested] = True
    if is_learned.any():
        yield from on(is_held_out, "examples that neither had learned from")


def _on_new_rows(comparison: Comparison) -> str | None:
    """The candidate's test rows that live has not seen, though it may have seen near copies."""
    test, trained, before = comparison.test, comparison.trained, comparison.live_test
    if test is None or before is None or comparison.is_live_flattered:
        return None
    if (fresh := ~test.is_seen & ~test.is_lost).sum() < FEWEST_ROWS:
        return None
    examples, scores = test.examples.take(fresh), trained.test_predictions[test.places[fresh]]
    is_dated = examples.times is not None
    if is_dated and (_is_test_harder(comparison) or test.is_seen.any()):
        # Live knows of later days than the scored fit does, so the stored model stands in for that.
        scores = comparison.candidate.predict(examples.X)
    answers = comparison.live_predict(test.live_X[fresh])
    losses = losses_of(comparison, scores, answers, examples, "new examples")
    if not losses.is_worse():
        return None

    # Live is taken to be no better than in its own test. Nor can near copies have gained it more
    # than the rows themselves did.
    if (sample := comparison.live_sample) is None:
        costs = losses_of(comparison, scores, answers, examples, "", by_cost=True)
        return str(losses) if costs.is_worse(max(before.cost.high - costs.old.mean(), 0)) else None
    own, output = sample.examples(examples), comparison.live_output
    unseen = metric_losses(sample.scores, own, output, losses.metric)
    learned = metric_losses(comparison.live_predict(sample.X), own, output, losses.metric)
    gain = math.inf if is_dated else mean_with_interval(unseen - learned, own.groups).high
    credit = min(mean_with_interval(unseen, own.groups).high - losses.old.mean(), gain)
    return str(losses) if losses.is_worse(max(credit, 0)) else None


def _on_own_tests(comparison: Comparison) -> str | None:
    """By the costs that live recorded, where the data is its own or it has no sample."""
    test, record, before = comparison.test, comparison.live_rows, comparison.live_test
    trained = comparison.trained
    if test is None or record is None or before is None:
        return None
    if _is_test_harder(comparison) or comparison.is_live_flattered:
        return None
    if trained.options.metric in ("auc", "f1", "mae"):  # which a cost does not tell
        return None
    places, losses = places_in(record.tested, test.live_hashes), trained.test_losses[test.places]
    shared = test.examples.take(both := (places >= 0) & ~test.is_lost)
    where = "examples that neither had learned from"
    paired = Losses(
        losses[both], record.losses[places[both]], shared, where, None, _margins(comparison)
    )
    if comparison.live_sample is None and paired.is_worse():
        return str(paired)

    # Two test sets from one small table share few rows.
    is_same_table = test.is_seen.mean() > 0.9 and places_in(record.seen, record.tested).min() >= 0
    if not is_same_table and (comparison.live_sample or comparison.is_another_period):
        return None
    if test.is_lost.mean() > _FEW_LOST:  # live's cost owes something to those rows' rare values
        return None
    new, old = trained.test_scores.cost, before.cost
    if min(len(losses), before.rows) < FEWEST_ROWS or new.low <= old.high:
        return None
    if new.value <= (1 if is_same_table else _FAR_WORSE) * old.value + _least_rise(
        old.value, trained.test, None
    ):
        return None
    return f"with a cost of {new.value:.4g} against {old.value:.4g}, each on its own test rows"


def losses_of(
    comparison: Comparison,
    new: Array,
    old: Array,
    examples: Examples,
    where: str,
    by_cost: bool = False,
) -> Losses:
    metric = None if by_cost else comparison.trained.options.metric
    return Losses(
        metric_losses(new, examples, comparison.trained.dataset.output, metric),
        metric_losses(old, examples, comparison.live_output, metric),
        examples,
        where,
        metric,
        _margins(comparison),
    )


def _is_test_harder(comparison: Comparison) -> bool:
    """Whether the candidate was tested on later rows, and live on rows among those it knew."""
    if comparison.trained.test.times is None:
        return False
    if comparison.live.origin.get("corrections"):  # which were later than some of its test rows
        return True
    if comparison.live_sample is not None:
        return comparison.live_sample.times is None
    return not comparison.live.origin.get("options", {}).get("time")


def _least_rise(loss: float, examples: Examples, metric: MetricName | None) -> float:
    guessed = cost(guess(examples, len(examples)), examples)
    if metric == "mae":
        negligible = _NEGLIGIBLE * float(examples.y.std())
    elif examples.task == "regression":  # whose cost is the square of an error
        negligible = _NEGLIGIBLE**2 * guessed
    else:
        negligible = (_NEGLIGIBLE if metric in ("auc", "f1") else _NEGLIGIBLE_LOG_LOSS) * guessed
    return float(max(_SMALLEST_RISE * loss, negligible))


def _margins(comparison: Comparison) -> float:
    before, now = comparison.live.origin.get("options", {}), comparison.trained.options
    is_same = (before.get("model", "auto"), before.get("settings", {})) == (now.model, now.settings)
    return _WIDER_FOR_ONE_RECIPE if is_same else 1


def _margin(estimate: Estimate) -> float:
    return estimate.high - estimate.value


def _shown(loss: float, metric: MetricName | None) -> float:
    if metric == "rmse":
        return math.sqrt(2 * loss)
    return 1 - loss if metric in ("auc", "f1") else loss
