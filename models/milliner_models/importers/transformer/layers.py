"""A transformer's layers, written to a graph as onnxruntime's fused operators."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from milliner_models.importers.transformer.quantising import CONTRIB_DOMAIN
from milliner_models.spec.arrays import Array
from milliner_models.spec.onnx_graph import Graph, Value

# An embedding's int8 codes, and the scale of each row.
Table: TypeAlias = tuple[Value, Value]


def renamed(name: str, names: Mapping[str, str]) -> str:
    """A weight's name in transformers -> its name here. The replacements are made in order."""
    for theirs, ours in names.items():
        name = name.replace(theirs, ours)
    return name


class Layers(ABC):
    """Weights are named like `encoder.layers.0.self.query.weight`; a matrix is [in, out].

    A layer has `self.{query,key,value,out,norm}` and `feed.{up,down,norm}`.
    """

    def __init__(self, weights: Mapping[str, Array], heads: int, epsilon: float = 1e-5) -> None:
        self.weights, self.heads, self.epsilon = weights, heads, epsilon
        self.graph = Graph()

    @abstractmethod
    def multiply(self, x: Value, layer: str, matrix: Array, bias: Array | None) -> Value:
        """`x matrix + bias`, quantised as suits this layer."""

    def activation(self, x: Value, part: str) -> Value:
        return self.graph.op("Gelu", x, domain=CONTRIB_DOMAIN)

    def layers(self, part: str) -> list[str]:
        first = ".self.query.weight"
        count = sum(name.startswith(part) and name.endswith(first) for name in self.weights)
        return [f"{part}.layers.{number}" for number in range(count)]

    def table(self, codes: Array, scales: Array) -> Table:
        return self.graph.constant(codes), self.graph.constant(scales[:, None])

    def look_up(self, table: Table, tokens: Value) -> Value:
        codes, scales = (self.graph.op("Gather", part, tokens) for part in table)
        return self.graph.op("Mul", self.graph.cast(codes, np.float32), scales)

    def norm(self, x: Value, name: str) -> Value:
        scale = self.weights[f"{name}.weight"]
        # onnxruntime's optimiser crashes on a bias that is named as left out.
        bias = self.weights.get(f"{name}.bias", np.zeros_like(scale))
        return self.graph.op("LayerNormalization", x, scale, bias, epsilon=self.epsilon)

    def linear(self, x: Value, *names: str) -> Value:
        """The outputs of several layers side by side, from one multiplication."""
        matrices = [self.weights[f"{name}.weight"] for name in names]
        biases = [
            self.weights.get(f"{name}.bias", np.zeros_like(matrix[0]))
            for name, matrix in zip(names, matrices, strict=True)
        ]
        bias = np.concatenate(biases)
        return self.multiply(x, names[0], np.hstack(matrices), bias if bias.any() else None)

    def split(self, x: Value, parts: int) -> list[Value]:
        return self.graph.op_with_outputs("Split", [x], [None] * parts, axis=-1, num_outputs=parts)

    def projections(self, x: Value, layer: str) -> list[Value]:
        """The queries, keys and values of self-attention."""
        names = [f"{layer}.self.{role}" for role in ("query", "key", "value")]
        return self.split(self.linear(x, *names), 3)

    def attend(self, operands: list[Value | None], causal: bool = False) -> list[Value]:
        """Causal attention also gives its keys and values, with the earlier ones before them."""
        return self.graph.op_with_outputs(
            "MultiHeadAttention",
            operands,
            [None] * (3 if causal else 1),
            num_heads=self.heads,
            unidirectional=int(causal),
            domain=CONTRIB_DOMAIN,
        )

    def feed_forward(self, x: Value, layer: str, part: str) -> Value:
        hidden = self.linear(x, f"{layer}.feed.up")
        return self.linear(self.activation(hidden, part), f"{layer}.feed.down")
