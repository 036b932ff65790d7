"""Options and data -> the dataset and the learner that they ask for."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from milliner_models.columns.matching import Vocabulary, as_category
from milliner_models.errors import InvalidInput
from milliner_models.inputs.files.parts import is_media_folder
from milliner_models.spec.schema import (
    Classification,
    Input,
    Label,
    Regression,
    TableInput,
    Target,
    tag_of,
)
from milliner_models.store import Manifest, Store
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.learner import Learner
from milliner_training.core.options import DEFAULT_BUDGET, MetricName, Options
from milliner_training.core.progress import Say
from milliner_training.core.registry import make_learner
from milliner_training.learners.text.caching_encoder import CachingEncoder
from milliner_training.pipeline.encoder_choice import encoder_for

_FOR_TABLES = (
    "target",
    "drop",
    "types",
    "optional",
    "encoding",
    "timezone",
    "group",
    "time",
    "weight",
    "monotone",
    "degree",
    "select",
)
_FOR_FOLDERS = ("augment",)
# Fields of the search that other options fill.
_SET_BY_TRAINING = {"features", "budget", "degree", "select", "scheduler", "metric", "output"}
_ONE_OUTPUT_KINDS = {"tree", "forest", "boosting", "adaboost", "bagging", "stacking"}


def plan(
    data: Any,
    options: Options,
    store: Store,
    say: Say,
    scheduler: str | None = None,
    previewing: bool = False,
    deadline: float | None = None,
) -> tuple[Dataset, Learner]:
    """The reading of a folder stops at `deadline`."""
    live = None if options.new_schema else store.live(options.name)
    if is_media_folder(data):
        _refuse_unused(options, _FOR_TABLES, "a table")
        dataset, learner = _plan_folder(Path(data), options, store, live, say, previewing, deadline)
    else:
        _refuse_unused(options, _FOR_FOLDERS, "a folder of pictures or recordings")
        dataset, learner = _plan_table(data, options, store, live, scheduler)
    _check_metric(options.metric, dataset.output)
    if "loss" in options.settings and not isinstance(dataset.output, Regression):
        raise InvalidInput("The setting 'loss' is for regression. Classes have the log loss.")
    return replace(dataset, output=_with_threshold(dataset, options, live)), learner


def with_test_set(dataset: Dataset, data: Any, options: Options) -> Dataset:
    notes: list[str] = []
    try:
        test = read_labelled(
            data, dataset.input, dataset.output, options.encoding, notes, options.weight
        )
    except InvalidInput as error:
        error.args = (f"--test: {error}",)
        raise
    return replace(dataset, test=test, notes=[*dataset.notes, *(f"--test: {n}" for n in notes)])


def preview(data: str, options: Options, store: Store, say: Say, folder: Path) -> None:
    from milliner_training.pipeline.media.augmentation_preview import preview_augmentation

    if not is_media_folder(data):
        raise InvalidInput(f"--preview needs a folder of pictures or recordings, not {data}.")
    preview_augmentation(plan(data, options, store, say, previewing=True)[0], folder)


def read_labelled(
    data: Any,
    source: Input,
    output: Target,
    encoding: str | None,
    notes: list[str],
    weight: str | None = None,
) -> Examples:
    """Labelled examples, read by a stored model's schema."""
    if isinstance(source, TableInput):
        from milliner_training.data.tables import load_labelled

        return load_labelled(data, source, output, encoding, notes, weight)
    if not (isinstance(data, str | os.PathLike) and Path(data).is_dir()):
        raise InvalidInput(f"This model is scored on a folder with a sub-folder per class: {data}.")
    from milliner_training.data.media.reading import load_labelled_folder

    return load_labelled_folder(Path(data), source, output)


def _plan_folder(
    folder: Path,
    options: Options,
    store: Store,
    live: Manifest | None,
    say: Say,
    previewing: bool,
    deadline: float | None,
) -> tuple[Dataset, Learner]:
    from milliner_training.pipeline.media.planning import plan_folder

    if options.task not in (None, "classification"):
        raise InvalidInput("A folder with a sub-folder per class trains a classifier.")
    inherit = _schema_of(live)
    return plan_folder(
        folder,
        kind=options.model,
        settings=options.settings,
        start_from=options.start_from,
        augment=options.augment,
        store=store,
        inherit=None if inherit is None or isinstance(inherit[0], TableInput) else inherit,
        say=say,
        previewing=previewing,
        deadline=deadline,
    )


def _plan_table(
    data: Any, options: Options, store: Store, live: Manifest | None, scheduler: str | None
) -> tuple[Dataset, Learner]:
    from milliner_training.data.tables import load_table

    if not options.targets:
        if isinstance(data, str | os.PathLike) and data != "-":
            Path(data).stat()
        raise InvalidInput("Name the column to predict with --target.")
    # A mistyped setting is refused before a large file is read.
    if reserved := _SET_BY_TRAINING & options.settings.keys():
        key = min(reserved)
        raise InvalidInput(f"{key!r} is not a setting of the model; see `milliner train --help`.")
    make_learner(options.model, options.settings)
    source, output = _schema_of(live) or (None, None)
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


def _schema_of(live: Manifest | None) -> tuple[Input, Target] | None:
    if live and isinstance(live.input, Input) and isinstance(live.output, Target):
        return live.input, live.output
    return None


def _refuse_unused(options: Options, names: tuple[str, ...], needed: str) -> None:
    plain = Options(name=options.name)
    for name in names:
        if getattr(options, name) != getattr(plain, name):
            raise InvalidInput(f"The option {name!r} applies only to {needed}.")


def _check_metric(metric: MetricName | None, output: Target) -> None:
    suitable = ["rmse", "mae"] if isinstance(output, Regression) else ["log_loss", "f1"]
    if isinstance(output, Classification) and output.width == 2:
        suitable.append("auc")
    if metric not in (None, *suitable):
        raise InvalidInput(
            f"--metric {metric} does not suit this {tag_of(output)}, which takes "
            f"{' or '.join(suitable)}."
        )


def _with_threshold(dataset: Dataset, options: Options, live: Manifest | None) -> Target:
    """A retrain keeps live's positive class and threshold, since apps are tuned to them."""
    output = dataset.output
    if not isinstance(output, Classification) or output.width != 2:
        if options.positive is not None or options.threshold is not None:
            raise InvalidInput("--positive and --threshold need a model with two classes.")
        return output

    positive, threshold = None, None
    if live and isinstance(live.output, Classification) and live.output.classes == output.classes:
        positive, threshold = live.output.positive, live.output.threshold
    if options.positive is not None:
        chosen = _class_number(output, options.positive)
        threshold = threshold if chosen == positive else None
        positive = 1 if chosen else 0
    threshold = options.threshold or threshold
    if threshold is not None and positive is None:
        first, second = np.bincount(dataset.examples.y, minlength=2)
        positive = 0 if first < second else 1
    return structs.replace(output, positive=positive, threshold=threshold)


def _class_number(output: Classification, label: Label) -> int:
    number = Vocabulary(map(as_category, output.classes)).find(as_category(label))
    if number is None:
        first, second = output.classes
        raise InvalidInput(
            f"--positive is {label!r}, but the classes are {first!r} and {second!r}."
        )
    return number
