"""A frozen, pretrained sentence encoder, kept as an ONNX graph and its tokenizer."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from milliner_models.engines.onnx.sessions import open_session
from milliner_models.engines.onnx.tokens import TOKEN_COUNTS, TOKENIZER, TOKENS, load_tokenizer
from milliner_models.errors import DamagedModel, require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import Step, StepFunction, StoredStep
from milliner_models.system.cores import map_in_threads

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

_WIDEST = 8192
_PADDING = -1
# Enough that handing them to a thread costs little, and few enough that threads end together.
_TEXTS_A_TASK = 4


class SentenceEncoder(StoredStep, frozen=True, tag="sentence_encoder"):
    """A row's texts -> their float32 vectors, side by side.

    `graph` holds the bytes of an ONNX model from one text's `tokens`, int32 `[tokens]`, to its
    vector. Both engines run it on each text alone. Its products quantise their input as they run,
    so in a batch a text's vector would depend on the other texts and on padding.
    """

    embeds_text: ClassVar[bool] = True

    name: str
    width: int
    tokenizer: str
    graph: Array
    revision: str | None = None

    def check(self, shape: Shape) -> Shape:
        require(len(shape) == 1, "a sentence encoder takes a row of texts")
        require(self.graph.dtype == np.uint8, "a sentence encoder's graph must be bytes")
        require(0 < self.width <= _WIDEST, "a sentence encoder's width is out of range")
        return (shape[0] * self.width,)

    def compile(self, threads: int) -> StepFunction:
        run = self.open()
        return lambda texts: run(texts, threads)

    def open(self) -> Callable[[Array, int], Array]:
        """A function of the texts and the number of threads."""
        # One text is too little work to share, so each thread takes texts of its own.
        session, tokenize = open_session(self.graph.tobytes(), 1), load_tokenizer(self.tokenizer)
        width = self.width

        def embed(text: str) -> Array:
            try:
                (vector,) = session.run(None, {TOKENS: np.array(tokenize(text), np.int32)})
            except Exception as error:  # onnxruntime's errors share no narrower base class
                raise DamagedModel(f"The sentence encoder cannot be run: {error}") from error
            require(vector.shape == (width,), "a sentence encoder gives another width")
            return np.asarray(vector)

        def run(texts: Array, threads: int) -> Array:
            vectors = np.empty((texts.size, width), np.float32)
            places: dict[str, list[int]] = {}
            for place, text in enumerate(texts.flat):
                places.setdefault(text, []).append(place)
            distinct = list(places)

            def fill(start: int) -> None:
                for text in distinct[start : start + _TEXTS_A_TASK]:
                    vectors[places[text]] = embed(text)

            map_in_threads(fill, range(0, len(distinct), _TEXTS_A_TASK), threads)
            return vectors.reshape(len(texts), texts.shape[1] * width)

        return run

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        """`x` lists the text columns to embed. Their tokens come from the file's own inputs."""
        from milliner_models.engines.onnx.splicing import read_model, splice

        graph.metadata[TOKENIZER] = self.tokenizer
        tokens = graph.input(TOKENS, np.int32, ["tokens"])
        counts = graph.input(TOKEN_COUNTS, np.int32, ["rows", "texts"])
        # As in the native engine, a text that is repeated is embedded once.
        distinct, _, places = graph.op_with_outputs(
            "Unique", [_padded(graph, tokens, counts, x)], [None] * 3, axis=0
        )

        def embed(body: Graph, padded: Value) -> Value:
            ids = body.op("Compress", padded, body.op("Greater", padded, _PADDING, dtype=bool))
            return splice(body, read_model(self.graph.tobytes()), body.cast(ids, np.int32))

        vectors = graph.op("Gather", graph.map_rows(distinct, embed), places)
        rows = graph.op("Shape", counts, dtype=np.int64, end=1)
        return graph.op("Reshape", vectors, graph.op("Concat", rows, np.array([-1]), axis=0))


def _padded(graph: Graph, tokens: Value, counts: Value, columns: Value) -> Value:
    """A row for each text of these columns."""
    counts, upright = graph.cast(counts, np.int64), np.array([-1, 1])
    every = graph.op("CumSum", graph.op("Reshape", counts, upright), np.array(0), exclusive=1)
    starts, lengths = (
        graph.op("Reshape", graph.op("Gather", each, columns, axis=1), upright)
        for each in (graph.op("Reshape", every, graph.op("Shape", counts)), counts)
    )
    offsets = graph.op("Range", 0, graph.op("ReduceMax", lengths, keepdims=0), 1)
    is_token = graph.op("Less", offsets, lengths, dtype=bool)
    ids = graph.op("Concat", graph.cast(tokens, np.int64), np.array([_PADDING]), axis=0)
    places = graph.op("Add", starts, offsets)
    return graph.op(
        "Gather", ids, graph.op("Where", is_token, places, np.array(-1), dtype=np.int64)
    )


def encoder_in(predictor: Step) -> SentenceEncoder | None:
    return next((step for step in predictor.walk() if isinstance(step, SentenceEncoder)), None)
