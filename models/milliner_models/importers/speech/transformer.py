"""The encoder and the decoder that every family shares, as graphs of onnxruntime's fused operators.

The encoder gives each decoder layer's cross-attention keys and values, so that they are computed
once a clip. The decoder takes the newest tokens and a cache, and scores the token that comes next.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from milliner_models.importers.transformer.layers import Layers, Table
from milliner_models.importers.transformer.quantising import (
    multiply_per_block,
    multiply_per_tensor,
    quantised,
)
from milliner_models.runtimes.speech.settings import SpeechSettings
from milliner_models.spec.arrays import Array
from milliner_models.spec.onnx_graph import Graph, Value

_SHORTLIST = 32
# The end of a vocabulary, where languages and timestamps are, is always scored in eight bits.
_CONTROL_TOKENS = 1664
SHARED_NAMES = {
    "self_attn": "self",
    "encoder_attn": "cross",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "fc1": "feed.up",
    "fc2": "feed.down",
    "embed_tokens": "embedding",
}


class Transformer(Layers):
    """A decoder's layers have `cross` beside `self`. Each norm comes before its block."""

    def __init__(self, weights: Mapping[str, Array], heads: int) -> None:
        super().__init__(weights, heads)
        self.vocabulary_size, self.width = weights["decoder.embedding.weight"].shape

    @abstractmethod
    def settings(self, generation: dict[str, Any], vocabulary: list[bytes]) -> SpeechSettings:
        """How to decode, given the model's `generation_config.json`."""

    @abstractmethod
    def frames(self, audio: Value) -> Value:
        """[1, samples] -> [1, frames, width]."""

    @abstractmethod
    def has_outliers(self, layer: str) -> bool:
        """Whether one scale for all that goes into this encoder layer would lose too much."""

    def frame_positions(self, frames: Value) -> Value:
        return self.graph.op("Unsqueeze", self._window_starts(frames, 0, 1), np.array([0]))

    def frame_bias(self, positions: Value) -> Value | None:
        """What a query at each of these positions adds to its score for each frame."""
        return None

    def add_positions(self, x: Value, part: str, positions: Value) -> Value:
        """For a family that adds positions to the first layer's input."""
        return x

    def apply_rotary(self, x: Value, positions: Value) -> Value:
        """For a family that applies rotary position embeddings to queries and keys."""
        return x

    def encoder(self) -> bytes:
        graph = self.graph = Graph()
        x = self.frames(graph.input("audio", np.float32, [1, "samples"]))
        positions = self.frame_positions(x)
        bias = self.frame_bias(positions)
        x = self.add_positions(x, "encoder", positions)
        for layer in self.layers("encoder"):
            y = self.attend([*self._projections(x, layer, positions), None, None, bias])[0]
            x = self._add_attention(x, y, f"{layer}.self")
            x = self._add_feed_forward(x, layer, "encoder")
        x = self.norm(x, "encoder.norm")
        for number, layer in enumerate(self.layers("decoder")):
            for role in ("key", "value"):
                y = self.linear(x, f"{layer}.cross.{role}")
                y = graph.op("Reshape", y, np.array([1, -1, self.heads, self.width // self.heads]))
                y = graph.op("Transpose", y, perm=[0, 2, 1, 3])
                graph.output(f"cross_{role}_{number}", y, self._by_head("frames"))
        return graph.build({})

    def decoder(self) -> bytes:
        graph = self.graph = Graph()
        tokens = graph.input("tokens", np.int64, [1, "new"])
        positions = graph.input("positions", np.int64, [1, "new"])
        embedding = self.weights["decoder.embedding.weight"]
        table = self.table(*quantised(embedding, 127))
        x = self.add_positions(self.look_up(table, tokens), "decoder", positions)
        bias = self.frame_bias(positions)
        caches: dict[str, Value] = {}
        queries: list[Value] = []
        for number, layer in enumerate(self.layers("decoder")):
            past = self._keys_and_values("past", number, "earlier")
            projections = self._projections(x, layer, positions)
            y, *cache = self.attend([*projections, None, None, None, *past], causal=True)
            caches |= {f"present_key_{number}": cache[0], f"present_value_{number}": cache[1]}
            x = self._add_attention(x, y, f"{layer}.self")
            query = self.linear(self.norm(x, f"{layer}.cross.norm"), f"{layer}.cross.query")
            queries.append(query)
            cross = self._keys_and_values("cross", number, "frames")
            y = self.attend([query, *cross, None, None, bias])[0]
            x = self._add_attention(x, y, f"{layer}.cross")
            x = self._add_feed_forward(x, layer, "decoder")
        last = self.norm(graph.op("Gather", x, np.array(-1), axis=1), "decoder.norm")
        graph.output("logits", self._logits(last, embedding, table), [1, self.vocabulary_size])
        for name, value in caches.items():
            graph.output(name, value, self._by_head("all"))
        for number, query in enumerate(queries):
            graph.output(f"query_{number}", query, [1, "new", self.width])
        return graph.build({})

    def convolve(self, x: Value, name: str, stride: int, padding: int = 0) -> Value:
        """[1, channels, steps] -> [1, steps, channels], in float32."""
        weight, bias = self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        y = self.graph.op("Conv", x, weight, bias, strides=[stride], pads=[padding, padding])
        return self.graph.op("Transpose", y, perm=[0, 2, 1])

    def convolve_in_int8(self, x: Value, name: str, stride: int, padding: int = 0) -> Value:
        """[1, steps, channels] in and out: one multiplication of the windows, laid end to end."""
        graph, weight = self.graph, self.weights[f"{name}.weight"]
        if padding:
            x = graph.op("Pad", x, np.array([0, padding, 0] * 2))
        starts = self._window_starts(x, weight.shape[2] - 1, stride)
        places = graph.op(
            "Add", graph.op("Unsqueeze", starts, np.array([1])), np.arange(weight.shape[2])
        )
        matrix = weight.T.reshape(-1, len(weight))
        windows = graph.op(
            "Reshape", graph.op("Gather", x, places, axis=1), np.array([1, -1, len(matrix)])
        )
        return self.multiply(windows, name, matrix, self.weights[f"{name}.bias"])

    def _window_starts(self, x: Value, overhang: int, stride: int) -> Value:
        graph = self.graph
        length = graph.op("Gather", graph.op("Shape", x, dtype=np.int64), 1)
        return graph.op("Range", 0, graph.op("Sub", length, overhang), stride)

    def _by_head(self, length: str) -> list[int | str]:
        return [1, self.heads, length, self.width // self.heads]

    def _keys_and_values(self, kind: str, number: int, length: str) -> list[Value]:
        names = (f"{kind}_{role}_{number}" for role in ("key", "value"))
        return [self.graph.input(name, np.float32, self._by_head(length)) for name in names]

    def _logits(self, x: Value, embedding: Array, table: Table) -> Value:
        """Scores every token with four-bit weights, and then a shortlist with eight-bit ones.

        Reading the whole vocabulary's weights is much of the time that decoding a token takes.
        """
        graph, centre = self.graph, embedding.mean(axis=0)
        text, control = np.split(embedding - centre, [-_CONTROL_TOKENS])
        parts = (
            multiply_per_block(graph, x, text.T, None, bits=4),
            multiply_per_block(graph, x, control.T, None),
        )
        rough = graph.op("Concat", *parts, axis=1)
        operands = rough, np.array([_SHORTLIST])
        _, best = graph.op_with_outputs("TopK", operands, [None, np.int64], sorted=0)
        rows = graph.op("Mul", graph.op("Sub", self.look_up(table, best), centre), x)
        exact = graph.op("ReduceSum", rows, np.array([2]), keepdims=0)
        return graph.op("ScatterElements", rough, best, exact, axis=1)

    def multiply(self, x: Value, layer: str, matrix: Array, bias: Array | None) -> Value:
        for_frames = layer.startswith("encoder") or layer.endswith((".cross.key", ".cross.value"))
        per_tensor = for_frames and not self.has_outliers(layer)
        return (multiply_per_tensor if per_tensor else multiply_per_block)(
            self.graph, x, matrix, bias
        )

    def _projections(self, x: Value, layer: str, positions: Value) -> list[Value]:
        query, key, value = self.projections(self.norm(x, f"{layer}.self.norm"), layer)
        return [self.apply_rotary(query, positions), self.apply_rotary(key, positions), value]

    def _add_attention(self, x: Value, attended: Value, name: str) -> Value:
        return self.graph.op("Add", x, self.linear(attended, f"{name}.out"))

    def _add_feed_forward(self, x: Value, layer: str, part: str) -> Value:
        y = self.feed_forward(self.norm(x, f"{layer}.feed.norm"), layer, part)
        return self.graph.op("Add", x, y)
