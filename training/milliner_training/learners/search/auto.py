"""`--model auto`."""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta
from threadpoolctl import threadpool_limits

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.spec.schema import Target
from milliner_training.core.cluster import workers
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Learner
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.options import DEFAULT_BUDGET, MetricName
from milliner_training.core.sampling import SCORED_ROWS, sample_rows
from milliner_training.core.splits import Split
from milliner_training.learners.ensembles.members import mean_importances
from milliner_training.learners.features.base import BaseFeatures
from milliner_training.learners.pilot import FRACTION_BEFORE_REFIT
from milliner_training.learners.search.blend import ENOUGH_DONE, Blend, averaged
from milliner_training.learners.search.candidates import LearnerFactory
from milliner_training.learners.search.criterion import Criterion
from milliner_training.learners.search.leaderboard import Entry, Leaderboard
from milliner_training.learners.search.long_trials import run_long_trials
from milliner_training.learners.search.result import CurveModel, OutOfFold, SearchResult
from milliner_training.learners.search.search import Search
from milliner_training.learners.search.validation_folds import choose_splits

# The final fit also learns from the test rows.
_ROWS_WITH_TEST = 1.25
# For the rest of the report: importances, leaks and the page.
_REPORT_SECONDS = 0.4
# The report's curves get this fraction of the budget, or of a search that ends sooner.
_STUDY_FRACTION = 0.05
_SHORTEST_STUDY, _LONGEST_STUDY = 0.1, 10.0

_NEGLIGIBLE_SECONDS = 0.3
# The budget is at most this many times what is left of it once an ordinary table is read.
_USUAL_READING = 1.15
# A search on a sample ends at this fraction of the time. The rest is for more rows.
_SAMPLE_FRACTION = 0.45

_Limit = Annotated[float, Meta(gt=0)]


class Auto(Learner, frozen=True, kw_only=True):
    """docs/auto.md says how it searches."""

    max_milliseconds: _Limit = 1.0
    max_megabytes: _Limit = 50.0

    features: BaseFeatures = BaseFeatures()
    budget: _Limit = DEFAULT_BUDGET
    scheduler: str | None = None
    degree: int = 1
    select: int | None = None
    metric: MetricName | None = None
    # F1 needs its positive class and its threshold.
    output: Target | None = None

    def fit(self, examples: Examples, context: Context) -> SearchResult:
        """Leaves time before the deadline to refit, study the model and publish it."""
        started = clock.now()
        whole = (context.deadline or started + self.budget) - started
        spare = _study_seconds(self.budget) + _REPORT_SECONDS
        end = started + max(whole - spare, whole / 2)
        with workers(self.scheduler, context.threads) as pool, threadpool_limits(1):
            # Reading a large table may have taken much of the budget.
            work = min(self.budget, max(_USUAL_READING * whole, 0)) * pool.slots
            splits, all_rows = choose_splits(examples, context.seed, work)
            is_sample = len(splits[0][0]) < len(all_rows)
            rows = _ROWS_WITH_TEST * len(examples)
            learned = len(all_rows) if is_sample else np.mean([len(each) for each, _ in splits])
            held_out = examples.take(np.concatenate([held for _, held in splits]))
            leaderboard = Leaderboard(
                criterion=Criterion(held_out, self.metric, self.output),
                growth=float(rows / learned),
                threads=context.threads,
                max_milliseconds=self.max_milliseconds,
                max_megabytes=self.max_megabytes,
            )
            factory = LearnerFactory(
                examples, self.features, self.degree, self.select, self.metric == "mae"
            )
            until = started + (end - started) * (_SAMPLE_FRACTION if is_sample else 1)
            search = Search(factory, splits, leaderboard, pool, context, until)
            is_short = not search.run() or is_sample
            if is_short:
                splits, held = splits[:1], splits[0][1]
                leaderboard = leaderboard.on_first_fold(examples.take(held), rows / len(all_rows))
                long = replace(context, deadline=end, threads=1 if self.scheduler else pool.slots)
                if examples.times is not None:
                    long = long.with_fraction(FRACTION_BEFORE_REFIT)
                run_long_trials(search.factory, leaderboard, pool, (all_rows, held), long)
        leaderboard.choose(math.inf if is_short else end - clock.now())
        if not leaderboard.weights:
            raise InvalidInput(
                f"No model fits in max_milliseconds={self.max_milliseconds:g} and "
                f"max_megabytes={self.max_megabytes:g}. Raise them with --set."
            )

        seconds = clock.now() - started
        chosen = [
            (leaderboard.entries[number], weight) for number, weight in leaderboard.weights.items()
        ]
        # By time, only the first fold has learned from the latest rows.
        used = slice(None if examples.times is None else 1)
        trials = [(trial, weight) for entry, weight in chosen for trial in entry.trials[used]]
        sample_size = leaderboard.most_rows() if leaderboard.most_rows() < len(all_rows) else None
        if sample_size:
            leaderboard.growth = 1.0
        members = leaderboard.members(end - clock.now())
        # Another sample of independent rows would teach nothing new.
        is_pointless = sample_size and examples.times is None
        has_time = ENOUGH_DONE * members[0].seconds < max(end - clock.now(), _NEGLIGIBLE_SECONDS)
        blend = Blend(
            members=members,
            spare_seconds=leaderboard.publishing_seconds(leaderboard.weights),
            max_milliseconds=self.max_milliseconds,
            max_megabytes=self.max_megabytes,
        )
        return SearchResult(
            predictor=averaged([(trial.fitted.predictor, weight) for trial, weight in trials]),
            importances=mean_importances([trial.fitted for trial, _ in trials]),
            refit_learner=None if is_short and (is_pointless or not has_time) else blend,
            details={"folds": len(splits), "leaderboard": leaderboard.rows(seconds)},
            is_cut_short=leaderboard.weight_of(lambda entry: entry.is_cut_short) > 1 / 2,
            sample_size=sample_size,
            out_of_fold=_out_of_fold(chosen, examples, splits, context.threads),
            curve_model=_curve_model(
                leaderboard, search.factory, _study_seconds(seconds) * context.threads
            ),
            study_seconds=_study_seconds(seconds),
        )


def _study_seconds(search_seconds: float) -> float:
    return min(max(_STUDY_FRACTION * search_seconds, _SHORTEST_STUDY), _LONGEST_STUDY)


def _out_of_fold(
    chosen: list[tuple[Entry, float]], examples: Examples, splits: list[Split], threads: int
) -> OutOfFold:
    held_scores = sum(
        weight * np.concatenate([trial.held_scores for trial in entry.trials])
        for entry, weight in chosen
    )
    first = averaged([(entry.trials[0].fitted.predictor, weight) for entry, weight in chosen])
    seen = examples.take(sample_rows(splits[0][0], SCORED_ROWS))
    return OutOfFold(
        np.concatenate([held for _, held in splits]),
        np.asarray(held_scores),
        cost(predict_scores(first, seen.X, threads), seen),
    )


def _curve_model(
    leaderboard: Leaderboard, factory: LearnerFactory, thread_seconds: float
) -> CurveModel:
    """The heaviest member that is quick enough to draw curves with, or else the quickest."""
    entries = [leaderboard.entries[number] for number in (*leaderboard.weights, 0)]
    entry = min(entries, key=lambda each: max(each.seconds, thread_seconds / 10))
    name = f"one of the search's {entry.candidate.kind} models"
    return CurveModel(name, factory.learner(entry.candidate), entry.seconds)
