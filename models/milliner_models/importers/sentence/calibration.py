"""Chooses how to quantise an encoder, by running it on a fixed sample that is nobody's data."""

from collections.abc import Callable
from typing import Any

import numpy as np

from milliner_models.engines.onnx.sessions import open_session
from milliner_models.engines.onnx.tokens import TOKENS
from milliner_models.errors import DamagedModel
from milliner_models.importers.sentence.bert import Bert
from milliner_models.importers.sentence.settings import Unsupported
from milliner_models.spec.arrays import Array

_SENTENCES = (
    "Thanks!",
    "Why was I charged twice for order #4821? It hasn't arrived, and nobody answers my emails.",
    "The tea is lovely - strong, not bitter. We buy it every month, though $12.50 is a lot.",
    "turn off the kitchen lights",
    "Mein Passwort geht nicht mehr. ¿Dónde está mi pedido? Спасибо, 这个很好用。",
    "After the update to version 3.2, the app crashes on start (see the log). Please help.",
)
_RANDOM_LENGTHS = (2, 4, 8, 16, 32)
# Of the quick graph's vectors with the careful one's, on average. The default encoder has 0.997.
_LEAST_COSINE = 0.98


def calibrated_graph(model: Bert, tokenize: Callable[[str], list[int]]) -> tuple[bytes, int]:
    """The graph and the width of its vectors.

    It has one scale for each product's input, unless the model's outliers spoil that. A scale
    for each block of the input then takes twice as long.
    """
    texts = [tokenize(text) for text in _SENTENCES]
    marks, random = tokenize(""), np.random.default_rng(0)
    if not marks:
        raise Unsupported("a tokenizer that puts no token of its own around a text")
    words = [random.integers(model.vocabulary_size, size=length) for length in _RANDOM_LENGTHS]
    noise = [[*marks[:-1], *ids, marks[-1]][: model.most_tokens] for ids in words]

    careful = open_session(model.build({}, shows_inputs=True), 1)
    runs = [_run(careful, ids) for ids in [*texts[::2], *noise]]
    peaks = {
        output.name: np.max([np.abs(run[place]).max(axis=(0, 1)) for run in runs], axis=0)
        for place, output in enumerate(careful.get_outputs())
        if place
    }
    expected = _directions(careful, texts)
    del careful

    graph = model.build(peaks)
    cosines = (_directions(open_session(graph, 1), texts) * expected).sum(axis=1)
    return graph if cosines.mean() >= _LEAST_COSINE else model.build({}), expected.shape[1]


def _directions(session: Any, texts: list[list[int]]) -> Array:
    """From their mean, since some models give every text nearly the same vector."""
    vectors = np.stack([_run(session, ids)[0] for ids in texts])
    vectors -= vectors.mean(axis=0)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def _run(session: Any, ids: list[int]) -> list[Array]:
    try:
        return list(session.run(None, {TOKENS: np.array(ids, np.int32)}))
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise DamagedModel(f"its weights do not fit its configuration ({error})") from error
