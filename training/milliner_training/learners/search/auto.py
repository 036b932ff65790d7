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
from milliner_training.core.cluster import Workers, workers
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Learner
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.options import DEFAULT_BUDGET, MetricName
from milliner_training.core.sampling import SCORED_ROWS, sample_rows
from milliner_training.core.splits import Split
from milliner_training.learners.ensembles.members import mean_importances
from milliner_training.learners.features.base import BaseFeatures
from milliner_training.learners.search.averaging import averaged
from milliner_training.learners.search.blend import Blend
from milliner_training.learners.search.candidates import LearnerFactory
from milliner_training.learners.search.criterion import Criterion
from milliner_training.learners.search.leaderboard import NEGLIGIBLE_SECONDS, Entry, Leaderboard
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

_FEATURE_SEARCH_FRACTION = 0.08
# The budget is at most this many times what is left of it once an ordinary table is read.
_USUAL_READING = 1.15
# Trials tell too little of a fit on more than this many times their rows.
_MOST_GROWTH = 4
# A search on such a sample ends at this fraction of the time. The rest is for more rows.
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
        context = replace(context, deadline=context.deadline or started + self.budget)
        spare = min(study_seconds(self.budget) + _REPORT_SECONDS, context.seconds_left() / 2)
        searching = context.sooner_by(spare)
        with workers(self.scheduler, context.threads) as pool, threadpool_limits(1):
            # Reading a large table may have taken much of the budget.
            seconds = min(self.budget, max(_USUAL_READING * context.seconds_left(), 0))
            splits, all_rows = choose_splits(examples, context.seed, seconds * pool.slots)
            factory, leaderboard, is_short = self._search(
                examples, splits, len(all_rows), pool, searching
            )
            if is_short:
                splits, held = splits[:1], splits[0][1]
                growth = _ROWS_WITH_TEST * len(examples) / len(all_rows)
                leaderboard = leaderboard.on_first_fold(examples.take(held), growth)
                long = replace(searching, threads=1) if self.scheduler else searching
                run_long_trials(factory, leaderboard, pool, (all_rows, held), long)
        leaderboard.choose(math.inf if is_short else searching.seconds_left(), is_final=True)
        if not leaderboard.weights:
            raise InvalidInput(
                f"No model fits in max_milliseconds={self.max_milliseconds:g} and "
                f"max_megabytes={self.max_megabytes:g}. Raise them with --set."
            )

        is_sample = is_short and leaderboard.most_rows() < len(all_rows)
        if is_sample:
            leaderboard.growth = 1.0
        blend = Blend(
            members=leaderboard.members(searching.seconds_left()),
            reach=leaderboard.reach(),
            spare_seconds=leaderboard.publishing_seconds(leaderboard.weights),
            max_milliseconds=self.max_milliseconds,
            max_megabytes=self.max_megabytes,
        )
        # Another sample of independent rows would teach nothing new.
        is_pointless = is_sample and examples.times is None
        has_time = blend.can_start(0, context.with_at_least(NEGLIGIBLE_SECONDS))
        seconds = clock.now() - started
        chosen = [(leaderboard.entries[n], weight) for n, weight in leaderboard.weights.items()]
        # By time, only the first fold has learned from the latest rows.
        used = slice(None if examples.times is None else 1)
        trials = [(trial, weight) for entry, weight in chosen for trial in entry.trials[used]]
        return SearchResult(
            predictor=averaged([(t.fitted.predictor, weight) for t, weight in trials], blend.reach),
            importances=mean_importances([trial.fitted for trial, _ in trials]),
            refit_learner=None if is_short and (is_pointless or not has_time) else blend,
            details={"folds": len(splits), "leaderboard": leaderboard.rows(seconds)},
            is_cut_short=leaderboard.weight_of(lambda entry: entry.is_cut_short) > 1 / 2,
            sample_size=leaderboard.most_rows() if is_sample else None,
            out_of_fold=_out_of_fold(chosen, examples, splits, context.threads),
            curve_model=_curve_model(
                leaderboard, factory, study_seconds(seconds) * context.threads
            ),
            study_seconds=study_seconds(seconds),
        )

    def _search(
        self,
        examples: Examples,
        splits: list[Split],
        all_rows: int,
        pool: Workers,
        context: Context,
    ) -> tuple[LearnerFactory, Leaderboard, bool]:
        """Also says whether time is too short for a refit on every row to rest on these trials."""
        learned = sum(len(learn) for learn, _ in splits) / len(splits)
        is_small_sample = all_rows > _MOST_GROWTH * learned
        feature_seconds = _FEATURE_SEARCH_FRACTION * context.seconds_left()
        if is_small_sample:
            learned, context = all_rows, context.with_fraction(_SAMPLE_FRACTION)
        held = examples.take(np.concatenate([held for _, held in splits]))
        leaderboard = Leaderboard(
            criterion=Criterion(held, self.metric, self.output),
            growth=_ROWS_WITH_TEST * len(examples) / learned,
            threads=context.threads,
            max_milliseconds=self.max_milliseconds,
            max_megabytes=self.max_megabytes,
        )
        wants_median = self.metric == "mae"
        factory = LearnerFactory(examples, self.features, self.degree, self.select, wants_median)
        search = Search(factory, splits, leaderboard, pool, context)
        has_searched = search.run(feature_seconds)
        return search.factory, leaderboard, is_small_sample or not has_searched


def study_seconds(search_seconds: float) -> float:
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
