"""`--model auto`."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta
from threadpoolctl import threadpool_limits

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.spec.schema import TableInput
from milliner_training.core.cluster import workers
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Learner
from milliner_training.core.metrics import cost
from milliner_training.core.options import DEFAULT_BUDGET
from milliner_training.core.splits import Split, folds
from milliner_training.learners.ensembles.members import mean_importances
from milliner_training.learners.features.featured import dates_of
from milliner_training.learners.search.blend import Blend, averaged
from milliner_training.learners.search.candidates import LearnerFactory
from milliner_training.learners.search.leaderboard import Leaderboard
from milliner_training.learners.search.result import CurveModel, OutOfFold, SearchResult
from milliner_training.learners.search.search import Search
from milliner_training.learners.search.trials import training_sample

# The final fit also learns from the test rows.
_ROWS_WITH_TEST = 1.25
# For the rest of the report: importances, leaks and the page.
_REPORT_SECONDS = 0.4
# The report's curves get this fraction of the budget, or of a search that ends sooner.
_STUDY_FRACTION = 0.05
_SHORTEST_STUDY, _LONGEST_STUDY = 0.1, 10.0

_FOLDS = 5
_ROWS_FOR_TEN_FOLDS = 60_000
_MOST_HELD_ROWS = 60_000
# Work is roughly rows times columns. Each thread-second of the budget pays for this much work on
# further folds, and a single fold is cut down to the second amount.
_WORK_FOR_A_FOLD = 12_000
_MOST_WORK = 100_000

_Limit = Annotated[float, Meta(gt=0)]


class Auto(Learner, frozen=True, kw_only=True):
    """docs/auto.md says how it searches."""

    max_milliseconds: _Limit = 1.0
    max_megabytes: _Limit = 50.0

    table: TableInput | None = None
    budget: _Limit = DEFAULT_BUDGET
    scheduler: str | None = None
    degree: int = 1
    select: int | None = None

    def fit(self, examples: Examples, context: Context) -> SearchResult:
        """Leaves time before the deadline to refit, study the model and publish it."""
        started = clock.now()
        end = context.deadline or started + self.budget
        end -= _study_seconds(self.budget) + _REPORT_SECONDS
        dates = dates_of(self.table) if self.table else ()
        with workers(self.scheduler, context.threads) as pool, threadpool_limits(1):
            splits = _splits(examples, context.seed, self.budget * pool.slots)
            held_rows = np.concatenate([held for _, held in splits])
            learned_rows = sum(len(learn) for learn, _ in splits) / len(splits)
            leaderboard = Leaderboard(
                held=examples.take(held_rows),
                growth=_ROWS_WITH_TEST * len(examples) / learned_rows,
                threads=context.threads,
                max_milliseconds=self.max_milliseconds,
                max_megabytes=self.max_megabytes,
            )
            factory = LearnerFactory(examples, dates, self.degree, self.select)
            search = Search(factory, splits, leaderboard, pool, context, end)
            search.run()
        leaderboard.choose(end - clock.now())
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
        held_scores = sum(
            weight * np.concatenate([trial.held_scores for trial in entry.trials])
            for entry, weight in chosen
        )
        train_scores = sum(weight * entry.trials[0].train_scores for entry, weight in chosen)
        return SearchResult(
            predictor=averaged([(trial.fitted.predictor, weight) for trial, weight in trials]),
            importances=mean_importances([trial.fitted for trial, _ in trials]),
            refit_learner=Blend(
                members=leaderboard.members(end - clock.now()),
                spare_seconds=leaderboard.publishing_seconds(leaderboard.weights),
                max_milliseconds=self.max_milliseconds,
                max_megabytes=self.max_megabytes,
            ),
            details={"folds": len(splits), "leaderboard": leaderboard.rows(seconds)},
            out_of_fold=OutOfFold(
                held_rows,
                np.asarray(held_scores),
                cost(np.asarray(train_scores), training_sample(examples.take(splits[0][0]))),
            ),
            curve_model=_curve_model(
                leaderboard, search.factory, _study_seconds(seconds) * context.threads
            ),
            study_seconds=_study_seconds(seconds),
        )


def _study_seconds(search_seconds: float) -> float:
    return min(max(_STUDY_FRACTION * search_seconds, _SHORTEST_STUDY), _LONGEST_STUDY)


def _splits(examples: Examples, seed: int, thread_seconds: float) -> list[Split]:
    """Every fold of a small table, one of a large one, and part of one of a huge one."""
    work_a_row = (examples.X.shape[1] + 10) * math.sqrt(max(examples.outputs - 1, 1))
    count = 2 * _FOLDS if len(examples) >= _ROWS_FOR_TEN_FOLDS else _FOLDS
    wanted = round(thread_seconds * _WORK_FOR_A_FOLD / (work_a_row * len(examples)))
    most_rows = max(1000, int(thread_seconds * _MOST_WORK / work_a_row))
    try:
        latest_first = folds(examples, count, seed)[::-1]
    except InvalidInput as error:
        raise InvalidInput(
            "--model auto needs at least 3 rows, groups or times: to learn from, to choose by and "
            "to test on. Give more, or name another --model."
        ) from error
    random = np.random.default_rng(seed)
    return [
        (
            np.sort(random.permutation(learn)[:most_rows]),
            np.sort(random.permutation(held)[: min(most_rows, _MOST_HELD_ROWS)]),
        )
        for learn, held in latest_first[: max(wanted, 1)]
    ]


def _curve_model(
    leaderboard: Leaderboard, factory: LearnerFactory, thread_seconds: float
) -> CurveModel:
    """The heaviest member that is quick enough to draw curves with, or else the quickest."""
    entries = [leaderboard.entries[number] for number in (*leaderboard.weights, 0)]
    entry = min(entries, key=lambda each: max(each.seconds, thread_seconds / 10))
    name = f"one of the search's {entry.candidate.kind} models"
    return CurveModel(name, factory.learner(entry.candidate), entry.seconds)
