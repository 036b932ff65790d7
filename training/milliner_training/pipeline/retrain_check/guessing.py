"""Whether a model is no better than a guess, which is its training rows' average target."""

import math

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.core.metrics import (
    Estimate,
    cost,
    guess,
    mean_with_interval,
    metric_losses,
)
from milliner_training.pipeline.records.sample import bounded_rows
from milliner_training.pipeline.retrain_check.comparison import Candidate, Comparison
from milliner_training.pipeline.retrain_check.statistics import critical_z, overall_correlation
from milliner_training.pipeline.trained import Trained

# Skill is the fraction of a guess's loss that a model saves. Up to this much is none.
_NO_SKILL = 0.01
_CLEAR_SKILL = 0.1
_TINY_TEST = 50
_FAINT_CORRELATION = 0.15


def learned_nothing_in_time(candidate: Candidate) -> list[str]:
    """The reason to hold a model that the budget cut short, whether or not one is live."""
    trained = candidate.trained
    if not trained.is_cut_short or _beats_a_guess(trained):
        return []
    # A tiny test set, or one from a later period, may hide what a model has learned.
    is_hidden = len(trained.test) < _TINY_TEST or trained.test.times is not None
    skill = max(each.value for each in _skills(trained.test_predictions, trained.test, trained))
    if is_hidden or skill > _NO_SKILL:
        needed = _NO_SKILL if _follows_the_labels(trained) else _CLEAR_SKILL
        if _skill_on_own_rows(candidate) > needed:
            return []
    return ["its time ran out while it was no better than a guess, so it needs a larger --budget"]


def no_better_than_a_guess(comparison: Comparison) -> str | None:
    trained, data = comparison.trained, comparison.data
    if data is None or _beats_a_guess(trained):
        return None
    guessed = cost(guess(trained.dataset.examples, len(data.examples)), data.examples)
    before = comparison.live_test
    reason = "it is no better than a guess"
    is_live_better = (
        before and min(before.cost.high, before.cost.value / (1 - _CLEAR_SKILL)) < guessed
    )
    if is_live_better and _skill_on_own_rows(comparison.candidate) < _NO_SKILL:
        return f"{reason}, even on the rows that it learned from"

    # A test that is small or hard shows no skill in a good model either. But that model's answers
    # follow the labels, or live's do, on all of the new data.
    live, error = overall_correlation(comparison.live_answers, data.examples)
    z = critical_z()
    if _follows_the_labels(trained) or live > z * error:
        return None
    expected = math.sqrt(max(1 - before.cost.value / guessed, 0)) if before and guessed else 0
    if sample := comparison.live_sample:
        expected = overall_correlation(sample.scores, sample.examples(data.examples))[0]
    could_be_seen = max(expected, _FAINT_CORRELATION) > live + z / 2 * error
    return f"{reason}, as if its labels had nothing to do with the rest" if could_be_seen else None


def _beats_a_guess(trained: Trained) -> bool:
    skills = _skills(trained.test_predictions, trained.test, trained)
    return any(skill.low > 0 and skill.value > _NO_SKILL for skill in skills)


def _follows_the_labels(trained: Trained) -> bool:
    rows = bounded_rows(trained.test)
    value, error = overall_correlation(trained.test_predictions[rows], trained.test.take(rows))
    return value > critical_z() * error


def _skill_on_own_rows(candidate: Candidate) -> float:
    trained = candidate.trained
    examples = trained.dataset.examples.take(bounded_rows(trained.dataset.examples))
    return max(skill.value for skill in _skills(candidate.predict(examples.X), examples, trained))


def _skills(scores: Array, examples: Examples, trained: Trained) -> list[Estimate]:
    """By the cost, and by --metric."""
    output, guessed = trained.dataset.output, guess(trained.dataset.examples, len(examples))
    skills = []
    for metric in {None, trained.options.metric}:
        model, constant = (metric_losses(s, examples, output, metric) for s in (scores, guessed))
        saved = (constant - model) / (constant.mean() or 1)
        skills.append(mean_with_interval(saved, examples.groups))
    return skills
