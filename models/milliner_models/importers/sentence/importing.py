"""A published sentence encoder -> the step that runs it in int8."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from milliner_models.engines.onnx.tokens import load_tokenizer
from milliner_models.errors import DamagedModel, InvalidInput
from milliner_models.importers.sentence.cache import cached
from milliner_models.importers.sentence.settings import Settings, Unsupported, read_settings
from milliner_models.importers.source import ModelSource
from milliner_models.steps.sentence_encoder import SentenceEncoder


def read_encoder(source: ModelSource) -> SentenceEncoder:
    try:
        settings = read_settings(source)
        files = source.path("tokenizer.json"), source.path("model.safetensors")
        converted = cached(settings, files, lambda: _convert(settings, *files))
    except Unsupported as error:
        raise InvalidInput(f"{source.name} cannot be the sentence encoder. {error}.") from error
    except KeyError as error:
        raise InvalidInput(
            f"{source.name} is not laid out like sentence-transformers/all-MiniLM-L6-v2: "
            f"it has no {error}."
        ) from error
    except (ValueError, TypeError, AttributeError, SafetensorError, DamagedModel) as error:
        if isinstance(error, InvalidInput):
            raise
        problem = str(error).rstrip(".")
        raise InvalidInput(f"The files of {source.name} cannot be read: {problem}.") from error
    width, tokenizer, graph = converted
    return SentenceEncoder(
        source.name, width, tokenizer, np.frombuffer(graph, np.uint8), source.revision
    )


def _convert(settings: Settings, published: Path, weights: Path) -> tuple[int, str, bytes]:
    # These import onnx, which a cached encoder does not need.
    from milliner_models.importers.sentence.bert import Bert
    from milliner_models.importers.sentence.calibration import calibrated_graph
    from milliner_models.importers.sentence.tokenizer import self_contained

    model = Bert(weights, settings)
    tokenizer = self_contained(
        published.read_bytes(), settings, model.most_tokens, model.vocabulary_size
    )
    graph, width = calibrated_graph(model, load_tokenizer(tokenizer))
    return width, tokenizer, graph
