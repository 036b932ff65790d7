"""Useful Sensors' Moonshine, from the float32 ONNX files that onnx-community publishes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from milliner_models.importers.speech.transformer import SHARED_NAMES, Transformer
from milliner_models.importers.transformer.layers import renamed
from milliner_models.importers.transformer.quantising import CONTRIB_DOMAIN
from milliner_models.runtimes.speech.settings import SpeechSettings
from milliner_models.spec.arrays import Array
from milliner_models.spec.onnx_graph import Graph, Value

# The encoder gives 41.7 frames a second, so this many positions cover any piece of a recording.
_POSITIONS = 2048
_NAMES = {
    "model.decoder.": "",
    "input_layernorm": "self.norm",
    "final_layernorm": "feed.norm",
    "layer_norm": "norm",
    "dense": "out",
    "o_proj": "out",
    "mlp.": "",
    "up_proj": "feed.up",
    "down_proj": "feed.down",
    **SHARED_NAMES,
}
_AFTER_ATTENTION = {"encoder": "feed.norm", "decoder": "cross.norm"}
_ROLES = {"MatMul": ["weight"], "Mul": ["weight"], "Add": ["bias"], "Conv": ["weight", "bias"]}


class Moonshine(Transformer):
    def __init__(self, encoder: Path, decoder: Path, config: dict[str, Any]) -> None:
        weights = _weights(encoder, "encoder") | _weights(decoder, "decoder")
        super().__init__(weights, config["decoder_num_attention_heads"])
        self._rotary_width = int(self.width // self.heads * config["partial_rotary_factor"])
        rates = config["rope_theta"] ** -(np.arange(0, self._rotary_width, 2) / self._rotary_width)
        self._angles = np.outer(np.arange(_POSITIONS), rates)
        self._tables: dict[Graph, list[Value]] = {}
        self._max_tokens = config["max_position_embeddings"]

    def settings(self, generation: dict[str, Any], vocabulary: list[bytes]) -> SpeechSettings:
        return SpeechSettings(
            start=generation["decoder_start_token_id"],
            end=generation["eos_token_id"],
            max_tokens=min(self._max_tokens, _POSITIONS),
            vocabulary=vocabulary,
        )

    def frames(self, audio: Value) -> Value:
        graph = self.graph
        x = self.convolve(graph.op("Unsqueeze", audio, np.array([1])), "encoder.conv1", 64)
        whole = graph.op("Unsqueeze", graph.op("Tanh", x), np.array([1]))
        x = graph.op("InstanceNormalization", whole, np.ones(1, "f4"), np.zeros(1, "f4"))
        x = graph.op("Squeeze", x, np.array([1]))
        x = graph.op("Mul", x, self.weights["encoder.groupnorm.weight"].ravel())
        x = graph.op("Add", x, self.weights["encoder.groupnorm.bias"].ravel())
        x = self.activation(self.convolve_in_int8(x, "encoder.conv2", 3), "encoder")
        return self.activation(self.convolve_in_int8(x, "encoder.conv3", 2), "encoder")

    def has_outliers(self, layer: str) -> bool:
        return "conv" in layer

    def apply_rotary(self, x: Value, positions: Value) -> Value:
        graph = self.graph
        if graph not in self._tables:
            waves = np.cos(self._angles), np.sin(self._angles)
            self._tables[graph] = [graph.constant(wave.astype(np.float32)) for wave in waves]
        return graph.op(
            "RotaryEmbedding",
            *(x, positions, *self._tables[graph]),
            interleaved=1,
            num_heads=self.heads,
            rotary_embedding_dim=self._rotary_width,
            domain=CONTRIB_DOMAIN,
        )

    def activation(self, x: Value, part: str) -> Value:
        if part == "encoder":
            return super().activation(x, part)
        hidden, gate = self.split(x, 2)
        return self.graph.op(
            "Mul", hidden, self.graph.op("QuickGelu", gate, alpha=1.0, domain=CONTRIB_DOMAIN)
        )


def _weights(file: Path, part: str) -> dict[str, Array]:
    """The export left most weights unnamed, so each is named for the node that uses it."""
    graphs = list(_with_branches(onnx.load(file, load_external_data=False).graph))
    constants = (tensor for graph in graphs for tensor in graph.initializer)
    stored = {t.name: t for t in constants if t.data_type == t.FLOAT and t.dims and t.raw_data}
    names = {"post_attention_layernorm": _AFTER_ATTENTION[part], **_NAMES}
    tensors: dict[str, onnx.TensorProto] = {}
    for node in (node for graph in graphs for node in graph.node):
        layer = renamed(".".join(node.name.split("/")[1:-1]), names)
        roles = ["weight"] if node.op_type == "Gather" else _ROLES.get(node.op_type, [])
        used = [stored[name] for name in node.input if name in stored]
        tensors |= {f"{part}.{layer}.{role}": t for role, t in zip(roles, used, strict=False)}
    return {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}


def _with_branches(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                yield from _with_branches(attribute.g)
