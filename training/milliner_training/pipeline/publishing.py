"""Stores a trained model with what later trainings need, and makes it live unless it is held."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from milliner_models.spec.description import Description
from milliner_models.spec.step import Step
from milliner_models.store import Store
from milliner_models.store.publishing import add_description
from milliner_models.store.rollout import Published, release
from milliner_training.pipeline.provenance import library_versions
from milliner_training.pipeline.recipe import recorded_recipe
from milliner_training.pipeline.retrain_check import ROWS_FILE, objections_to, record_rows
from milliner_training.pipeline.trained import Trained


def publish(
    trained: Trained,
    predictor: Step,
    store: Store,
    files: Mapping[str, bytes],
    origin: Mapping[str, Any],
    threads: int,
) -> Published:
    """`predictor` is the final fit's. `files` and `origin` are added to the version's own."""
    options, dataset, examples = trained.options, trained.dataset, trained.dataset.examples
    record = record_rows(examples.X, trained.test_rows, trained.test_losses)
    manifest = add_description(
        store,
        options.name,
        Description(input=dataset.input, output=dataset.output, predictor=predictor),
        examples.X,
        extra_files={**files, ROWS_FILE: record},
        rows=len(examples),
        origin={
            "model": options.model,
            "seed": options.seed,
            **recorded_recipe(options, predictor, store),
            "versions": library_versions(),
            "test": msgspec.to_builtins(trained.test_scores),
            "details": trained.fitted.details,
            **origin,
        },
    )
    objections = partial(objections_to, trained, store, threads)
    return release(store, manifest, promote=options.promote, objections=objections)
