"""Finding the model that a new one builds on."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from milliner_models.errors import InvalidInput, MillinerError, NotFound
from milliner_models.importers.backbone import backbone_from_onnx, read_backbone
from milliner_models.importers.source import HUB_PREFIX, ModelSource, Unreachable
from milliner_models.importers.vision.pixels import Pixels
from milliner_models.runtimes.described import load_description
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Features, ImageInput
from milliner_models.spec.step import Step
from milliner_models.steps.backbone import Backbone
from milliner_models.steps.registry import read_description
from milliner_models.store import Manifest, Store
from milliner_training.core.examples import Dataset
from milliner_training.pipeline.records.seen_rows import was_trained_on

DEFAULT_BACKBONE, QUICK_BACKBONE = "hf:facebook/dinov2-small", "hf:timm/resnet18.a1_in1k"
DEFAULT_BACKBONE_SIZE = (224, 224)

_FEWEST_FRESH = 10


def load_start_model(
    name: str, pixels: Pixels, store: Store, say: Callable[[str], None]
) -> Description:
    """`name` is NAME, NAME:VERSION, NAME:LABEL, hf:REPO, a model.json or an ONNX file."""
    path = Path(name)
    if name.startswith(HUB_PREFIX):
        return read_backbone(ModelSource(name))
    if path.is_file():
        content = path.read_bytes()
        if content.lstrip().startswith(b"{"):
            return read_description(content)
    elif path.name != name or path.suffix in (".json", ".onnx"):
        raise NotFound(f"There is no model file {name}.")
    else:
        manifest = _stored(name, store)
        if manifest.runtime != "onnx":
            return load_description(store, manifest)
        content = store.read(manifest, "model.onnx")
    try:
        description = backbone_from_onnx(content, pixels)
    except MillinerError as error:
        raise InvalidInput(f"{name} cannot be a backbone. {error}") from error
    say(
        f"An ONNX file does not say how its pixels are scaled; if {name} takes floats, they are "
        f"given as {pixels!r}. To change that: --set pixels=imagenet|0..1|-1..1|0..255."
    )
    return description


def without_seen_test_rows(dataset: Dataset, name: str, store: Store) -> Dataset:
    """Keeps what the starting network learned from out of the test set, if enough else is there."""
    if Path(name).is_file():  # which has no record of its examples
        return dataset
    y = dataset.examples.y
    fresh = np.flatnonzero(~was_trained_on(store, _stored(name, store), dataset.examples.X))
    if len(fresh) == len(y):
        return dataset
    known = f"{name} has already learned from {len(y) - len(fresh):,} of these examples"
    if len(fresh) < _FEWEST_FRESH or len(np.unique(y[fresh])) < len(np.unique(y)):
        note = f"{known}, which flatters the scores. For a fair test, add new ones to every class."
        return replace(dataset, notes=[*dataset.notes, note], is_test_contaminated=True)
    note = f"{known}, so the test set is drawn from the other {len(fresh):,}."
    return replace(dataset, notes=[*dataset.notes, note], testable=fresh)


def _stored(name: str, store: Store) -> Manifest:
    model, _, version = name.partition(":")
    return store.manifest(model, version or None)


def default_backbone(store: Store, say: Callable[[str], None]) -> Description | None:
    """The first backbone in the store, or else the default one, if it can be downloaded."""
    name = default_backbone_name(store)
    if name != DEFAULT_BACKBONE:
        say(f"These are photos, so the model builds on the backbone {name} in the store.")
        return load_description(store, store.manifest(name))
    say(f"These are photos, so the model builds on {DEFAULT_BACKBONE} (88 MB, downloaded once).")
    try:
        return read_backbone(ModelSource(DEFAULT_BACKBONE))
    except (Unreachable, NotFound) as error:
        say(f"{error} Training a cnn from nothing instead, which needs far more photos.")
        return None


def default_backbone_name(store: Store) -> str:
    for name in store.names():
        with contextlib.suppress(MillinerError):  # another model's damage is not this run's
            live = store.live(name)
            if live and isinstance(live.output, Features) and isinstance(live.input, ImageInput):
                store.read(live, "model.json")
                return name
    return DEFAULT_BACKBONE


def can_be_found(name: str, store: Store) -> bool:
    """Whether a file, or a version in the store, is there to start from. The hub is taken to be."""
    with contextlib.suppress(MillinerError):
        return name.startswith(HUB_PREFIX) or Path(name).is_file() or bool(_stored(name, store))
    return False


def backbone_in(predictor: Step) -> Backbone | None:
    return next((step for step in predictor.walk() if isinstance(step, Backbone)), None)
