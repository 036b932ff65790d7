"""The Python calls that mirror the commands."""

from __future__ import annotations

import os
from collections.abc import Collection
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from milliner.streams import reserve_descriptors
from milliner.terminal import say
from milliner_models.engines.engine import EngineName
from milliner_models.errors import InvalidInput
from milliner_models.store import Store
from milliner_models.system.cores import usable_cores

if TYPE_CHECKING:
    from milliner_models.runtimes.runtime import Runtime
    from milliner_models.runtimes.speech.evaluation import SpeechScore
    from milliner_training.monitoring.findings import Findings
    from milliner_training.monitoring.outcomes.recording import Outcomes
    from milliner_training.pipeline.evaluation import Evaluation
    from milliner_training.pipeline.train import TrainingResult

Location: TypeAlias = str | os.PathLike[str]


def train(
    data: Any,
    target: str | list[str] | None = None,
    *,
    name: str,
    test: Any = None,
    store: Location | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> TrainingResult:
    """Train on a file, a folder or a data frame, and publish the model to the store.

    The options are those of `milliner train`, as docs/training.md lists them:
    `train("penguins.csv", "species", name="penguins", model="forest", drop=["year"])`.
    A retrain inherits those that it is not given from the live version.
    """
    from milliner_training.pipeline.recipe import options_for
    from milliner_training.pipeline.train import train as run_pipeline
    from milliner_training.report.build import build_report

    if not isinstance(target, str | list | tuple | None):
        raise InvalidInput("`target` names a column of `data`. To fit X and y, use an estimator.")
    reserve_descriptors()
    given = {"name": name, **({"target": target} if target else {}), **options}
    found, tell = Store(store), None if quiet else say
    return run_pipeline(
        data,
        options_for(data, given, found, tell),
        found,
        reporter=build_report,
        test=test,
        say=tell,
        scheduler=scheduler,
    )


def load(
    model: Location,
    version: int | str | None = None,
    *,
    store: Location | None = None,
    engine: EngineName | None = None,
) -> Runtime[Any]:
    """A stored model by name (live, or a version's number or label), or an exported model.json."""
    from milliner_models.runtimes.described import read_model
    from milliner_models.runtimes.loader import load_runtime

    if not isinstance(model, str) or (model.endswith(".json") and Path(model).is_file()):
        return read_model(Path(model), engine, usable_cores())
    found = Store(store)
    return load_runtime(found, found.manifest(model, version), usable_cores(), engine)


def evaluate(
    name: str,
    data: Any,
    *,
    version: int | str | None = None,
    store: Location | None = None,
    encoding: str | None = None,
    target: str | None = None,
) -> Evaluation | SpeechScore:
    """Score a stored version on labelled data. An imported ONNX file needs its `target` named."""
    found = Store(store)
    manifest = found.manifest(name, version)
    if manifest.runtime == "speech":
        from milliner_models.runtimes.speech import load_speech
        from milliner_models.runtimes.speech.evaluation import evaluate_folder

        return evaluate_folder(load_speech(found, manifest, usable_cores()), Path(data), encoding)
    from milliner_training.pipeline import evaluation

    return evaluation.evaluate(found, manifest, data, encoding, target)


def monitor(
    name: str,
    *,
    since: str | datetime | timedelta = "30d",
    version: int | str | None = None,
    ignore: Collection[str] = (),
    page: Location | None = None,
    store: Location | None = None,
    journal: Location | None = None,
) -> Findings:
    """What the journal shows of a model since launch. `page` is an HTML file to write."""
    from milliner_models.journal.journal import Journal
    from milliner_models.system.atomic_write import atomic_write
    from milliner_training.monitoring.monitor import Monitor

    found, names = Store(store), [ignore] if isinstance(ignore, str) else ignore
    watched = Monitor(found, Journal(found, journal), found.manifest(name, version), since, names)
    if page is not None:
        from milliner_training.monitoring.page import render

        with atomic_write(Path(page)) as draft:
            draft.write_text(render(watched), "utf-8")
    return watched.findings


def feedback(
    name: str,
    data: Any,
    *,
    version: int | str | None = None,
    target: str | None = None,
    encoding: str | None = None,
    store: Location | None = None,
    journal: Location | None = None,
) -> Outcomes:
    """Record true answers that you trust: labelled data, or a table with `request_id`."""
    from milliner_models.journal.journal import Journal
    from milliner_training.monitoring.outcomes.recording import record_outcomes

    found = Store(store)
    manifest = found.manifest(name, version)
    return record_outcomes(found, Journal(found, journal), manifest, data, target, encoding)
