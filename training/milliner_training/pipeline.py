"""`milliner train`: read, fit, score on unseen rows, fit again on all of them, publish."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import msgspec

from milliner_models.description import Description
from milliner_models.errors import InvalidInput
from milliner_models.machine import usable_cores
from milliner_models.publishing import add_description
from milliner_models.schema import Input, Target, Task
from milliner_models.store import Store
from milliner_models.store.rollout import Published, release
from milliner_training import report
from milliner_training.comparison import ROWS_FILE, objections_to, record_rows
from milliner_training.learning import Context, Dataset, Examples, Learner
from milliner_training.options import DEFAULT_BUDGET, Options
from milliner_training.overview import overview
from milliner_training.planning import is_folder, plan
from milliner_training.progress import Say, stage
from milliner_training.provenance import data_record, library_versions
from milliner_training.scoring import Scores, row_losses, score, scores_of
from milliner_training.splits import ENOUGH_HELD_ROWS, Split, hold_out, move_apart

TEST_SHARE = 0.2
_PUBLISHING_SECONDS = 0.5
# From so many training rows, and values for all the outputs, one fold is fitted and scored.
_ROWS_FOR_ONE_FOLD = 1000
_VALUES_FOR_ONE_FOLD = 100_000


class TrainingResult(Published, frozen=True):
    """`test` scores the same recipe on rows that took no part in fitting or in any choice."""

    model: str
    task: Task
    rows: int
    input: Input
    output: Target
    test: Scores
    notes: list[str]
    details: dict[str, Any]
    study: dict[str, Any]
    seconds: float

    def __str__(self) -> str:
        return (
            f"Held-out score on {self.test.rows:,} rows, with 95% intervals: {self.test}\n"
            f"{Published.__str__(self)}"
        )


def train(
    data: Any,
    options: Options,
    store: Store,
    *,
    say: Say | None = None,
    scheduler: str | None = None,
    started: float | None = None,
    origin: Mapping[str, Any] | None = None,
    planned: tuple[Dataset, Learner] | None = None,
) -> TrainingResult:
    """`started` is the `time.monotonic()` from which the budget counts."""
    started, tell = started or time.monotonic(), say or (lambda _: None)
    dataset, learner = planned or plan(data, options, store, tell, scheduler)
    tell(overview(dataset))
    examples, threads = dataset.examples, usable_cores()
    context = Context(options.seed, threads, deadline=_deadline(data, options, started))

    learn_rows, test_rows = hold_out(examples, TEST_SHARE, options.seed)
    if is_folder(data):
        learn_rows, test_rows = move_apart(examples, (learn_rows, test_rows))
    test = examples.take(test_rows)
    learn, validation = examples.take(learn_rows), None
    if fold := _only_fold(learn, options):
        learn, validation = learn.take(fold[0]), learn.take(fold[1])
    fit_started = time.monotonic()
    with stage(f"Fitting {options.model} on {len(learn):,} rows", say) as progress:
        fitted = learner.fit(learn, replace(context, validation=validation, progress=progress))
    del learn, validation
    fit_seconds = time.monotonic() - fit_started
    test_scores = scores_of(fitted.predictor, test.X, threads)
    scores, test_losses = score(test_scores, test, dataset.output), row_losses(test_scores, test)

    final = fitted
    if fitted.settled is not None:
        # The published model must be the recipe that was scored, so no deadline cuts it short.
        refit = context if options.model == "auto" else replace(context, deadline=None)
        with stage(f"Fitting again on all {len(examples):,} rows", say) as progress:
            final = fitted.settled.fit(examples, replace(refit, progress=progress))

    with stage("Diagnosing and writing the report", say):
        facts = report.Trained(
            options=options,
            dataset=dataset,
            train_rows=learn_rows,
            test_rows=test_rows,
            learner=learner,
            fitted=fitted,
            fit_seconds=fit_seconds,
            test_predictions=test_scores,
            test_scores=scores,
            fold=fold,
        )
        study = _study(facts, context)
    tell(study.text)
    files = study.files | {ROWS_FILE: record_rows(examples.X, test_rows, test_losses)}

    manifest = add_description(
        store,
        options.name,
        Description(input=dataset.input, output=dataset.output, predictor=final.predictor),
        examples.X,
        extra_files=files,
        rows=len(examples),
        origin={
            "data": data_record(data, examples),
            "model": options.model,
            "seed": options.seed,
            "options": msgspec.to_builtins(options),
            "versions": library_versions(),
            "test": msgspec.to_builtins(scores),
            "details": fitted.details,
            "study": study.summary,
            **(origin or {}),
        },
    )
    objections = partial(objections_to, test_losses, test, dataset.input, store, threads)
    published = release(store, manifest, promote=options.promote, objections=objections)
    return TrainingResult(
        **msgspec.structs.asdict(published),
        model=options.model,
        task=examples.task,
        rows=len(examples),
        input=dataset.input,
        output=dataset.output,
        test=scores,
        notes=dataset.notes if study.files else [*dataset.notes, study.text],
        details=fitted.details,
        study=study.summary,
        seconds=round(time.monotonic() - started, 2),
    )


def _only_fold(train: Examples, options: Options) -> Split | None:
    """On a large table one fit stops early, gives the validation cost and is tested.

    A small one has no rows to spare, and the report can afford to fit its folds.
    """
    values = train.X.size * max(train.outputs - 1, 1)
    is_large = len(train) >= _ROWS_FOR_ONE_FOLD and values >= _VALUES_FOR_ONE_FOLD
    holds_out_itself = options.model == "auto" or "validation_fraction" in options.settings
    if not is_large or not train.levels or holds_out_itself:
        return None
    try:
        return hold_out(train, min(max(ENOUGH_HELD_ROWS / len(train), 0.1), 0.2), options.seed)
    except InvalidInput:  # one group, or one moment
        return None


class _Study(NamedTuple):
    text: str
    summary: dict[str, Any]
    files: dict[str, bytes]


def _study(facts: report.Trained, context: Context) -> _Study:
    try:
        study = report.study(facts, context)
        return _Study(study.text(), study.summary(), {"report.html": study.html()})
    except Exception as error:  # a trained model must not be lost to a fault in its report
        if os.environ.get("MILLINER_DEBUG"):
            raise
        fault = f"{type(error).__name__}: {error}"
        return _Study(f"This version has no report, since making it failed ({fault}).", {}, {})


def _deadline(data: Any, options: Options, started: float) -> float | None:
    if options.model == "auto" and not is_folder(data):
        return started + (options.budget or DEFAULT_BUDGET) - _PUBLISHING_SECONDS
    # Any other learner stops early enough to repeat its fit on all the rows.
    return options.budget and started + options.budget * (0.85 if is_folder(data) else 0.4)
