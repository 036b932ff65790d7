"""DINOv2, a vision transformer, as an int8 graph from pictures to their features."""

import math
from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np

from milliner_models.engines.onnx.sessions import open_session
from milliner_models.importers.transformer.layers import Layers, renamed
from milliner_models.importers.transformer.quantising import (
    multiply_smoothed,
    quantised_by_pairs,
)
from milliner_models.importers.vision.calibration import made_up_pictures, measure_on
from milliner_models.importers.vision.pixels import (
    IMAGENET,
    USUAL_SIDE,
    normalised,
    pixels_input,
)
from milliner_models.spec.arrays import Array
from milliner_models.spec.onnx_graph import Graph, Value

_NAMES = {
    "dinov2.": "",
    "encoder.layer.": "encoder.layers.",
    "attention.attention.": "self.",
    "attention.output.dense": "self.out",
    "norm1": "self.norm",
    "norm2": "feed.norm",
    "mlp.fc1": "feed.up",
    "mlp.fc2": "feed.down",
    "layer_scale1.lambda1": "self.out.scale",
    "layer_scale2.lambda1": "feed.down.scale",
    "embeddings.patch_embeddings.projection": "patches",
}
_SAMPLE_PICTURES = 4


class Config(msgspec.Struct):
    num_attention_heads: int = 12
    layer_norm_eps: float = 1e-6
    hidden_act: Literal["gelu"] = "gelu"
    use_swiglu_ffn: Literal[False] = False


class Dinov2(Layers):
    """Each norm comes before its block."""

    def __init__(self, weights: Mapping[str, Array], config: Config) -> None:
        super().__init__(_folded(weights), config.num_attention_heads, config.layer_norm_eps)
        self._peaks: Mapping[str, Array] | None = None
        self._measured: dict[str, Value] = {}

    def features(self, graph: Graph, pixels: Value) -> list[Value]:
        """The class token, and the mean and the deviation of the patches' tokens.

        Each picture runs alone, since a batch would share the scales of its int8 codes.
        """
        self._peaks = self._measure_peaks()

        def alone(body: Graph, picture: Value) -> list[Value]:
            self.graph = body
            tokens = body.op("Squeeze", self._tokens(body.op("Unsqueeze", picture, _at(0))), _at(0))
            patches = body.op("Slice", tokens, _at(1), _at(np.iinfo(np.int32).max))
            mean = body.op("ReduceMean", patches, _at(0), keepdims=0)
            offsets = body.op("Sub", patches, mean)
            variance = body.op("ReduceMean", body.op("Mul", offsets, offsets), _at(0), keepdims=0)
            return [body.op("Gather", tokens, np.array(0)), mean, body.op("Sqrt", variance)]

        return graph.scan(pixels, alone)

    def multiply(self, x: Value, layer: str, matrix: Array, bias: Array | None) -> Value:
        graph = self.graph
        if self._peaks is None:
            sizes = graph.op("Abs", x)
            self._measured[layer] = graph.op("ReduceMax", sizes, np.array([0, 1]), keepdims=0)
            return graph.op("Add", graph.op("MatMul", x, matrix), 0.0 if bias is None else bias)
        return multiply_smoothed(graph, x, matrix, bias, self._peaks[layer], quantised_by_pairs)

    def _measure_peaks(self) -> dict[str, Array]:
        """The largest input of each channel of each product, in floats."""
        graph = self.graph = Graph()
        self._peaks = None
        self._tokens(pixels_input(graph))
        pictures = made_up_pictures(_SAMPLE_PICTURES, USUAL_SIDE)
        peaks = measure_on(pictures, graph, list(self._measured.values()))
        return {name: rows.max(axis=0) for name, rows in zip(self._measured, peaks, strict=True)}

    def _tokens(self, picture: Value) -> Value:
        """`[1, 3, height, width]` -> `[1, tokens, width]`."""
        x = self._embedded(picture)
        for layer in self.layers("encoder"):
            (y,) = self.attend([*self.projections(self.norm(x, f"{layer}.self.norm"), layer)])
            # onnxruntime would fuse an Add with the next norm, into an operator that is slower.
            x = self.graph.op("Sum", x, self.linear(y, f"{layer}.self.out"))
            y = self.feed_forward(self.norm(x, f"{layer}.feed.norm"), layer, "encoder")
            x = self.graph.op("Sum", x, y)
        return self.norm(x, "layernorm")

    def _embedded(self, picture: Value) -> Value:
        graph, op, weights = self.graph, self.graph.op, self.weights
        kernel, positions = weights["patches.weight"], weights["embeddings.position_embeddings"][0]
        width, patch = len(kernel), kernel.shape[-1]
        # A side that is no whole number of patches would lose its end.
        sides = op("Shape", picture, dtype=np.int64, start=2)
        grid = op("Max", op("Div", op("Add", sides, patch // 2), patch), 1)
        picture = _resized(graph, picture, op("Mul", grid, patch), "linear")
        x = normalised(graph, picture, IMAGENET)
        x = op("Conv", x, _compact(graph, kernel), weights["patches.bias"], strides=[patch] * 2)
        side = math.isqrt(len(positions) - 1)
        places = _usual_places(positions[1:].T.reshape(1, width, side, side), USUAL_SIDE // patch)
        x = op("Add", x, _resized(graph, _compact(graph, places), grid, "cubic"))
        x = op("Transpose", op("Reshape", x, np.array([1, width, -1])), perm=[0, 2, 1])
        return op("Concat", weights["embeddings.cls_token"] + positions[0], x, axis=1)


def _folded(stored: Mapping[str, Array]) -> dict[str, Array]:
    """By our names, with each block's learned scale inside its last layer."""
    weights = {
        renamed(name, _NAMES): array.T if array.ndim == 2 else array
        for name, array in stored.items()
    }
    for layer in [name.removesuffix(".scale") for name in weights if name.endswith(".scale")]:
        for part in (f"{layer}.weight", f"{layer}.bias"):
            weights[part] = weights[part] * weights[f"{layer}.scale"]
    return weights


def _usual_places(places: Array, side: int) -> Array:
    """The embeddings of the patches' places, for a picture of the usual size."""
    graph = Graph()
    x = graph.input("x", np.float32, [None] * 4)
    graph.output("y", _resized(graph, x, graph.constant(np.array([side] * 2)), "cubic"), [None] * 4)
    return np.asarray(open_session(graph.build({}), threads=1).run(None, {"x": places})[0])


def _resized(graph: Graph, planes: Value, sides: Value, mode: str) -> Value:
    size = graph.op("Concat", graph.op("Shape", planes, dtype=np.int64, end=2), sides, axis=0)
    return graph.op("Resize", planes, None, None, size, mode=mode)


def _compact(graph: Graph, array: Array) -> Value:
    return graph.cast(graph.constant(array.astype(np.float16)), np.float32)


def _at(place: int) -> Array:
    return np.array([place])
