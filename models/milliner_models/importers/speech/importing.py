"""A pretrained Whisper or Moonshine -> a version in the store that serves with no network."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from safetensors import SafetensorError

from milliner_models.errors import InvalidInput
from milliner_models.importers.source import ModelSource
from milliner_models.importers.speech.moonshine import Moonshine
from milliner_models.importers.speech.transformer import Transformer
from milliner_models.importers.speech.vocabulary import token_bytes
from milliner_models.importers.speech.whisper import Whisper
from milliner_models.runtimes.speech.network import Network
from milliner_models.spec.schema import SpeechInput, Transcription
from milliner_models.store import Manifest, Store


def is_speech_model(config: dict[str, Any]) -> bool:
    return config.get("model_type") in ("whisper", "moonshine")


def import_speech(
    store: Store, name: str, source: ModelSource, origin: Mapping[str, Any] | None = None
) -> Manifest:
    """Store a new version, with no label, once its graphs have been seen to run."""
    try:
        config = _read_json(source, "config.json")
        generation = _read_json(source, "generation_config.json")
        tokenizer = _read_json(source, "tokenizer.json")
        model = _transformer(source, config)
        settings = model.settings(generation, token_bytes(tokenizer, model.vocabulary_size))
        encoder, decoder = model.encoder(), model.decoder()
    except InvalidInput:
        raise
    except KeyError as error:
        raise InvalidInput(
            f"{source.location} is not laid out like openai/whisper-base or "
            f"onnx-community/moonshine-base-ONNX: it has no {error}."
        ) from error
    except (ValueError, TypeError, DecodeError, SafetensorError) as error:
        raise InvalidInput(f"The files of {source.location} cannot be read: {error}.") from error
    Network(settings, encoder, decoder, threads=1).check()
    return store.add(
        name,
        {
            "speech.json": msgspec.json.encode(settings),
            "encoder.onnx": encoder,
            "decoder.onnx": decoder,
        },
        runtime="speech",
        input=SpeechInput(settings.language_codes),
        output=Transcription(),
        origin={**source.origin, "family": config["model_type"], **(origin or {})},
    )


def _transformer(source: ModelSource, config: dict[str, Any]) -> Transformer:
    if config["model_type"] == "whisper":
        return Whisper(source.path("model.safetensors"), config)
    encoder = source.path("onnx/encoder_model.onnx")
    return Moonshine(encoder, source.path("onnx/decoder_model_merged.onnx"), config)


def _read_json(source: ModelSource, file: str) -> dict[str, Any]:
    return dict(json.loads(source.path(file).read_bytes()))
