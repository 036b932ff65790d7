"""BERT and its relatives, as a graph from one text's tokens to its vector."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from milliner_models.engines.onnx.tokens import TOKENS
from milliner_models.importers.sentence.settings import Settings, Unsupported
from milliner_models.importers.transformer.layers import Layers, renamed
from milliner_models.importers.transformer.quantising import (
    CONTRIB_DOMAIN,
    multiply_per_block,
    multiply_smoothed,
    quantised,
)
from milliner_models.spec.arrays import Array
from milliner_models.spec.onnx_graph import Graph, Value

_NAMES = {
    **dict.fromkeys(["distilbert.", "roberta.", "bert.", "mpnet."], ""),
    "transformer.layer.": "encoder.layer.",
    "encoder.layer.": "encoder.layers.",
    ".gamma": ".weight",
    ".beta": ".bias",
    "attention.self.": "self.",
    **dict.fromkeys(["attention.attn.q.", "attention.q_lin."], "self.query."),
    **dict.fromkeys(["attention.attn.k.", "attention.k_lin."], "self.key."),
    **dict.fromkeys(["attention.attn.v.", "attention.v_lin."], "self.value."),
    **dict.fromkeys(
        ["attention.output.dense", "attention.attn.o", "attention.out_lin"], "self.out"
    ),
    **dict.fromkeys(
        ["attention.output.LayerNorm", "attention.LayerNorm", "sa_layer_norm"], "self.norm"
    ),
    **dict.fromkeys(["intermediate.dense", "ffn.lin1"], "feed.up"),
    **dict.fromkeys(["output.dense", "ffn.lin2"], "feed.down"),
    **dict.fromkeys(["output.LayerNorm", "output_layer_norm"], "feed.norm"),
}
# MPNet tells distances between tokens apart up to this one.
_FARTHEST = 128


class Bert(Layers):
    """Each norm comes after its block."""

    def __init__(self, file: Path, settings: Settings) -> None:
        config, weights = settings.config, _read_weights(file)
        heads = config.get("n_heads") or config["num_attention_heads"]
        super().__init__(weights, heads, config.get("layer_norm_eps", 1e-12))
        self._settings = settings
        self._layers = [
            f"encoder.layers.{number}"
            for number in range(config.get("n_layers") or config["num_hidden_layers"])
        ]
        self._words = quantised(weights.pop("embeddings.word_embeddings.weight"), 127)
        positions = weights["embeddings.position_embeddings.weight"][settings.first_position :]
        most = settings.most_tokens or settings.tokenizer_config.get("model_max_length")
        self.most_tokens = int(min(most or len(positions), len(positions)))
        self._positions = positions[: self.most_tokens]
        if (types := weights.get("embeddings.token_type_embeddings.weight")) is not None:
            self._positions = self._positions + types[0]
        self._peaks: Mapping[str, Array] = {}
        self._inputs: dict[str, Value] = {}

    @property
    def vocabulary_size(self) -> int:
        return len(self._words[0])

    def build(self, peaks: Mapping[str, Array], shows_inputs: bool = False) -> bytes:
        """`peaks` has the largest input of each channel, for the products that are to be quick.

        With `shows_inputs`, each product's input is an output too, named for its layer.
        """
        graph = self.graph = Graph()
        self._peaks = peaks
        tokens = graph.input(TOKENS, np.int32, ["tokens"])
        length = graph.op("Shape", tokens, dtype=np.int64)
        words = self.look_up(self.table(*self._words), graph.op("Unsqueeze", tokens, np.array([0])))
        positions = graph.op("Slice", self._positions[None], np.array([0]), length, np.array([1]))
        x = self._add_and_norm(words, positions, "embeddings.LayerNorm")
        bias = self._distance_bias(length)
        for layer in self._layers:
            (y,) = self.attend([*self.projections(x, layer), None, None, bias])
            x = self._add_and_norm(x, self.linear(y, f"{layer}.self.out"), f"{layer}.self.norm")
            x = self._add_and_norm(x, self.feed_forward(x, layer, "encoder"), f"{layer}.feed.norm")
        graph.output("vector", self._vector(graph.op("Squeeze", x, np.array([0]))), [None])
        if shows_inputs:
            for layer, value in self._inputs.items():
                graph.output(layer, value, [1, "tokens", None])
        return graph.build({})

    def multiply(self, x: Value, layer: str, matrix: Array, bias: Array | None) -> Value:
        self._inputs[layer] = x
        if layer in self._peaks:
            return multiply_smoothed(self.graph, x, matrix, bias, self._peaks[layer])
        return multiply_per_block(self.graph, x, matrix, bias)

    def activation(self, x: Value, part: str) -> Value:
        """GELU by tanh, which is quicker, and whose error is far below that of int8."""
        return self.graph.op("FastGelu", x, domain=CONTRIB_DOMAIN)

    def _add_and_norm(self, x: Value, y: Value, name: str) -> Value:
        """Spelled out, in a form that onnxruntime does not fuse.

        Its own norms round differently from one release to the next, and the next product's
        quantising would turn that into a visibly different vector.
        """
        graph, last = self.graph, np.array([-1])
        x = graph.op("Sum", x, y)
        x = graph.op("Sub", x, graph.op("ReduceMean", x, last))
        variance = graph.op("ReduceMean", graph.op("Mul", x, x), last)
        deviation = graph.op("Sqrt", graph.op("Sum", variance, self.epsilon))
        x = graph.op("Mul", x, graph.op("Reciprocal", deviation))
        x = graph.op("Mul", x, self.weights[f"{name}.weight"])
        return graph.op("Add", x, self.weights[f"{name}.bias"])

    def _distance_bias(self, length: Value) -> Value | None:
        """What MPNet adds to each head's score for a key, by its distance from the query."""
        table = self.weights.get("encoder.relative_attention_bias.weight")
        if table is None:
            return None
        # Half of the buckets are for later keys. Half of each half hold one distance each.
        graph, exact = self.graph, len(table) // 4
        offsets = np.arange(1 - self.most_tokens, self.most_tokens)
        octaves = np.log2(np.maximum(abs(offsets), exact) / exact) / np.log2(_FARTHEST / exact)
        far = np.minimum(exact + (octaves * exact).astype(int), 2 * exact - 1)
        buckets = np.where(abs(offsets) < exact, abs(offsets), far) + 2 * exact * (offsets > 0)
        keys = graph.op("Range", 0, graph.op("Squeeze", length), 1)
        queries = graph.op("Unsqueeze", graph.op("Add", keys, offsets[0]), np.array([1]))
        return graph.op("Gather", table[buckets].T[None], graph.op("Sub", keys, queries), axis=2)

    def _vector(self, x: Value) -> Value:
        """[tokens, width] -> the poolings, side by side."""
        graph, settings = self.graph, self._settings
        vector = graph.op("Concat", *(self._pool(x, way) for way in settings.poolings), axis=0)
        if settings.normalises:
            vector = graph.op("LpNormalization", vector)
        if settings.most_values:
            vector = graph.op("Slice", vector, np.array([0]), np.array([settings.most_values]))
        return vector

    def _pool(self, x: Value, way: str) -> Value:
        graph = self.graph
        if way in ("cls", "lasttoken"):
            return graph.op("Gather", x, np.array(0 if way == "cls" else -1))
        if way in ("mean", "max"):
            return graph.op(f"Reduce{way.title()}", x, np.array([0]), keepdims=0)
        raise Unsupported(f"its pooling, {way!r}")


def _read_weights(file: Path) -> dict[str, Array]:
    weights = {}
    for name, array in load_file(file).items():
        is_matrix = array.ndim == 2 and ".layer." in name
        if is_matrix and array.dtype.kind in "iu":
            raise Unsupported(f"weights that are already quantised, as {name} is")
        values = np.asarray(array.T if is_matrix else array, np.float32)
        if not np.isfinite(values).all():
            raise ValueError(f"{name} has values that are not finite")
        weights[renamed(name, _NAMES)] = values
    return weights
