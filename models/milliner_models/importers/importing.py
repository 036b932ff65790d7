"""`milliner import`: finds what kind of model a file or repository holds, and stores it."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from milliner_models.engines.agreement import made_up_examples
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.importers.source import HUB_PREFIX, ModelSource
from milliner_models.spec.description import Description
from milliner_models.spec.names import check_name
from milliner_models.steps.registry import read_description
from milliner_models.store import Manifest, Store
from milliner_models.store.publishing import add_description
from milliner_models.store.rollout import Published, release
from milliner_models.store.store import MAX_FILE_BYTES

_PICKLE_STARTS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"PK\x03\x04")
_PICKLE_ENDINGS = {".pkl", ".pickle", ".joblib", ".pt", ".pth"}


def import_model(
    store: Store,
    name: str,
    location: str,
    *,
    promote: bool = True,
    origin: Mapping[str, Any] | None = None,
) -> Published:
    check_name(name)
    source = ModelSource(location)
    origin = {"source": source.name, **(origin or {})}
    if location.startswith(HUB_PREFIX) or Path(location).is_dir():
        manifest = _import_pretrained(store, name, source, origin)
    else:
        manifest = _import_file(store, name, Path(location), origin)
    return release(store, manifest, promote=promote)


def _import_pretrained(
    store: Store, name: str, source: ModelSource, origin: Mapping[str, Any]
) -> Manifest:
    from milliner_models.importers import backbone
    from milliner_models.importers.speech.importing import import_speech, is_speech_model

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
        f"{source.location} holds a model of type {kind!r}. Milliner builds Whisper, Moonshine and "
        "timm ResNet models from their weights; export any other to ONNX and import that file."
    )


def _import_file(store: Store, name: str, path: Path, origin: Mapping[str, Any]) -> Manifest:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise TooLarge(f"{path} is larger than the limit for a model, 2 GiB.")
    content = path.read_bytes()
    origin = {**origin, "sha256": hashlib.sha256(content).hexdigest()}
    if content.startswith(_PICKLE_STARTS) or path.suffix.lower() in _PICKLE_ENDINGS:
        raise InvalidInput(
            f"{path} is a pickle or an archive. Loading a pickle runs any code in it, so "
            "convert it where it was made: skl2onnx.to_onnx for scikit-learn, "
            "save_model('model.json') for XGBoost, torch.onnx.export for PyTorch.",
            code="pickle_refused",
        )
    text = content.removeprefix(b"\xef\xbb\xbf")
    if text.lstrip().startswith(b"{") or path.suffix.lower() == ".json":
        return _add(store, name, _read_json(text), origin)
    from milliner_models.importers.onnx_file import import_onnx

    return import_onnx(store, name, content, origin=origin)


def _read_json(text: bytes) -> Description:
    if re.match(rb'\s*\{\s*"format"\s*:', text):
        return read_description(text)
    from milliner_models.importers.xgboost import read_xgboost

    return read_xgboost(text)


def _add(store: Store, name: str, model: Description, origin: Mapping[str, Any]) -> Manifest:
    return add_description(store, name, model, made_up_examples(model), origin=origin)
