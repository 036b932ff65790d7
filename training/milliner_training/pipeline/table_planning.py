"""A table and the options -> the dataset, and the learner to fit on it."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from milliner_models.columns.table import Table
from milliner_models.errors import InvalidInput
from milliner_models.spec.schema import (
    Input,
    TableInput,
    Target,
)
from milliner_models.store import Manifest, Store
from milliner_training.core.examples import Dataset
from milliner_training.core.fingerprints import fingerprints
from milliner_training.core.learner import Learner
from milliner_training.core.options import DEFAULT_BUDGET, Options
from milliner_training.core.registry import make_learner
from milliner_training.learners.text.caching_encoder import CachingEncoder
from milliner_training.pipeline.corrections.joining import with_corrections
from milliner_training.pipeline.encoder_choice import encoder_for

_ONE_OUTPUT_KINDS = {"tree", "forest", "boosting", "adaboost", "bagging", "stacking"}


def plan_table(
    data: Table,
    options: Options,
    store: Store,
    live: Manifest | None,
    scheduler: str | None,
    test: Any,
) -> tuple[Dataset, Learner]:
    from milliner_training.data.tables import load_table

    make_learner(options.model, options.settings)
    source, output = schema_of(live) or (None, None)
    dataset = load_table(
        data,
        targets=options.targets,
        task=options.task,
        drop=options.drop,
        types=options.types,
        optional=options.optional,
        group=options.group,
        time=options.time,
        weight=options.weight,
        monotone=options.monotone,
        inherit=(source, output) if isinstance(source, TableInput) and output else None,
        may_lack=options.inherited_columns,
        left_out_before=live.origin.get("left_out") if live else (),
        encoding=options.encoding,
        timezone=options.timezone,
    )
    if dataset.time:
        from milliner_training.pipeline.looking_forward import with_time_splits

        dataset = with_time_splits(dataset)
    dataset = with_corrections(dataset, options, store, partial(_with_test, test, options))
    notes = list(dataset.notes)
    encoder = encoder_for(dataset, options, store, notes)
    return replace(dataset, notes=notes), table_learner(options, dataset, scheduler, encoder)


def table_learner(
    options: Options,
    dataset: Dataset,
    scheduler: str | None = None,
    encoder: CachingEncoder | None = None,
) -> Learner:
    from milliner_training.learners.features import NonNegative

    examples = dataset.examples
    if examples.texts is None:
        learner = _learner_of_values(options, dataset, scheduler)
    else:
        from milliner_training.pipeline.text_planning import with_text, without_text

        inner = _learner_of_values(options, without_text(dataset), scheduler)
        learner = with_text(inner, options, dataset, encoder)
    if examples.task == "regression" and examples.y.min() >= 0:
        return NonNegative(learner=learner)
    return learner


def _learner_of_values(options: Options, dataset: Dataset, scheduler: str | None) -> Learner:
    from milliner_training.learners.ensembles.reference_model import per_label_if_needed
    from milliner_training.learners.features import base_features, with_features

    learner = make_learner(options.model, options.settings)
    if options.model == "auto":
        budget = options.budget or DEFAULT_BUDGET
        given = {"degree": options.degree, "select": options.select, "scheduler": scheduler}
        return structs.replace(learner, features=base_features(dataset), budget=budget, **given)
    if options.model in _ONE_OUTPUT_KINDS:
        learner = per_label_if_needed(learner, dataset.examples.task)
    return with_features(learner, dataset, options.degree, options.select)


def _with_test(data: Any, options: Options, dataset: Dataset) -> Dataset:
    from milliner_training.data.tables.loading import load_named_rows

    if data is None:
        return dataset
    assert isinstance(dataset.input, TableInput)
    with about_test(dataset.notes) as notes:
        given = options.encoding, notes, options.weight
        test, names = load_named_rows(data, dataset.input, dataset.output, *given)
        if copies := int(np.isin(fingerprints(test.X), fingerprints(dataset.examples.X)).sum()):
            notes.append(
                f"{copies:,} of its {len(test):,} examples are copies of training examples. "
                "Unless later ones repeat as often, that flatters the score."
            )
    return replace(dataset, test=test, test_names=names)


@contextlib.contextmanager
def about_test(notes: list[str]) -> Iterator[list[str]]:
    """Gives a list for notes. Those, and any error, then say that they are about `--test`."""
    own: list[str] = []
    try:
        yield own
    except InvalidInput as error:
        error.args = (f"--test: {error}",)
        raise
    notes += (f"--test: {note}" for note in own)


def schema_of(live: Manifest | None) -> tuple[Input, Target] | None:
    if live and isinstance(live.input, Input) and isinstance(live.output, Target):
        return live.input, live.output
    return None
