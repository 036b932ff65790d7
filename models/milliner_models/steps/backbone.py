"""A frozen, pretrained feature extractor, kept as the ONNX graph that it is."""

from __future__ import annotations

import hashlib
import threading
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from milliner_models.engines.onnx.sessions import open_session
from milliner_models.errors import DamagedModel, require
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.step import StepFunction, StoredStep

if TYPE_CHECKING:
    from milliner_models.spec.onnx_graph import Graph, Value

_PIXELS_AT_ONCE = 224 * 224

# Models that are built on one backbone share its session, for as long as any of them is loaded.
_sessions: weakref.WeakValueDictionary[tuple[bytes, int, int, int], Any]
_sessions, _opening = weakref.WeakValueDictionary(), threading.Lock()


class Backbone(StoredStep, frozen=True, tag="backbone"):
    """Pictures of any size, grey or in colour -> a float32 vector.

    `graph` holds the bytes of an ONNX model that takes float32 RGB from 0 to 255, as
    `[rows, 3, height, width]`. If it is `resizable` it takes other sizes too. `features` gives
    the widths of the vector's parts, the most abstract first.
    """

    graph: Array
    height: int
    width: int
    features: tuple[int, ...]
    resizable: bool

    def check(self, shape: Shape) -> Shape:
        require(len(shape) == 3 and shape[2] in (1, 3), "a backbone takes pictures")
        require(self.graph.dtype == np.uint8, "a backbone's graph must be bytes")
        sides_fit = 0 < self.height <= 4096 and 0 < self.width <= 4096
        require(
            sides_fit and min(self.features, default=0) > 0, "a backbone's sizes are out of range"
        )
        return (sum(self.features),)

    def compile(self, threads: int) -> StepFunction:
        # `run` must not hold `self`, which would keep a second copy of the weights.
        session, width = self._session(threads), sum(self.features)
        at_once = max(1, _PIXELS_AT_ONCE // (self.height * self.width))

        def run(pictures: Array) -> Array:
            features = np.empty((len(pictures), width), np.float32)
            for start in range(0, len(pictures), at_once):
                part = slice(start, start + at_once)
                try:
                    (found,) = session.run(None, {"image": pictures[part]})
                except Exception as error:  # onnxruntime's errors share no narrower base class
                    raise DamagedModel(f"onnxruntime cannot run the backbone: {error}") from error
                require(found.shape == features[part].shape, "a backbone gives another width")
                features[part] = found
            return features

        return run

    def _session(self, threads: int) -> Any:
        from milliner_models.spec.onnx_graph import Graph

        key = hashlib.sha256(self.graph.data).digest(), self.height, self.width, threads
        with _opening:
            if (session := _sessions.get(key)) is None:
                graph = Graph()
                pictures = graph.input("image", np.uint8, [None] * 4)
                graph.output("features", self.to_onnx(graph, pictures), [None, None])
                session = _sessions[key] = open_session(graph.build({}), threads)
        return session

    def to_onnx(self, graph: Graph, x: Value) -> Value:
        from milliner_models.engines.onnx.splicing import read_model, splice

        planes = graph.op("Transpose", graph.cast(x, np.float32), perm=[0, 3, 1, 2])
        # Resize's own `axes` breaks onnxruntime's optimiser.
        kept = graph.op("Shape", planes, dtype=np.int64, end=2)
        size = graph.op("Concat", kept, np.array([self.height, self.width]), axis=0)
        resized = graph.op("Resize", planes, None, None, size, mode="linear")
        rgb = graph.op("Expand", resized, np.array([1, 3, 1, 1]))
        return splice(graph, read_model(self.graph.tobytes()), rgb)
