"""`milliner import`: finds what kind of model a file or repository holds, and stores it."""

import codecs
import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from milliner_models.engines.agreement import made_up_examples
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.importers.boosted.lightgbm import read_lightgbm
from milliner_models.importers.boosted.xgboost import read_xgboost
from milliner_models.importers.other_formats import refuse_other_formats
from milliner_models.importers.source import HUB_PREFIX, ModelSource
from milliner_models.spec.description import Description
from milliner_models.spec.names import check_name
from milliner_models.steps.registry import read_description
from milliner_models.store import Manifest, Store
from milliner_models.store.publishing import add_description
from milliner_models.store.rollout import Published, release
from milliner_models.store.store import MAX_FILE_BYTES

_ONLY_LIGHTGBM = "--categories is for LightGBM's text models."


def import_model(
    store: Store,
    name: str,
    location: str,
    *,
    promote: bool = True,
    origin: Mapping[str, Any] | None = None,
    categories: Sequence[str] = (),
    notes: list[str] | None = None,
) -> Published:
    """`categories` is for `read_lightgbm`. `notes` gets what the user should know."""
    check_name(name)
    source = ModelSource(location)
    origin = {**source.origin, **(origin or {})}
    if not location.startswith(HUB_PREFIX) and not Path(location).is_dir():
        notes = [] if notes is None else notes
        manifest = _import_file(store, name, Path(location), origin, categories, notes)
    elif categories:
        raise InvalidInput(_ONLY_LIGHTGBM)
    else:
        manifest = _import_pretrained(store, name, source, origin)
    return release(store, manifest, promote=promote)


def _import_pretrained(
    store: Store, name: str, source: ModelSource, origin: Mapping[str, Any]
) -> Manifest:
    from milliner_models.importers import backbone
    from milliner_models.importers.speech.importing import import_speech, is_speech_model

    if (graph := Path(source.location, "saved_model.pb")).is_file():
        refuse_other_formats(graph, b"")
    try:
        config = msgspec.json.decode(source.path("config.json").read_bytes(), type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise InvalidInput(f"config.json of {source.location} is not valid: {error}.") from error
    if is_speech_model(config):
        return import_speech(store, name, source, origin=origin)
    if backbone.is_backbone(config):
        return _add(store, name, backbone.read_backbone(source), origin)
    kind = config.get("model_type") or config.get("architecture") or "unknown"
    raise InvalidInput(
        f"{source.location} holds a model of type {kind!r}. Milliner builds Whisper, Moonshine, "
        "DINOv2 and timm ResNet models from their weights; export any other to ONNX and import "
        "that file. A sentence encoder is not imported: name it with `milliner train --from`."
    )


def _import_file(
    store: Store,
    name: str,
    path: Path,
    origin: Mapping[str, Any],
    categories: Sequence[str],
    notes: list[str],
) -> Manifest:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise TooLarge(f"{path} is larger than the limit for a model, 2 GiB.")
    content = path.read_bytes()
    origin = {**origin, "sha256": hashlib.sha256(content).hexdigest()}
    text = content.removeprefix(codecs.BOM_UTF8)
    if re.match(rb"\s*tree\s*\n", text):
        return _add(store, name, read_lightgbm(text, notes, categories), origin)
    if categories:
        raise InvalidInput(_ONLY_LIGHTGBM)
    if re.match(rb'\s*\{\s*"format"\s*:', text):
        return _add(store, name, read_description(text), origin)
    refuse_other_formats(path, text)
    if re.match(rb"\s*\{", text) or path.suffix.lower() == ".json":
        return _add(store, name, read_xgboost(text, notes), origin)
    from milliner_models.importers.onnx_file import import_onnx

    return import_onnx(store, name, content, path, origin)


def _add(store: Store, name: str, model: Description, origin: Mapping[str, Any]) -> Manifest:
    return add_description(store, name, model, made_up_examples(model), origin=origin)
