"""Measuring a network's activations in floats, before it is quantised."""

from collections.abc import Sequence

import numpy as np

from milliner_models.engines.onnx.sessions import open_session
from milliner_models.importers.vision.pixels import PIXELS
from milliner_models.spec.arrays import Array
from milliner_models.spec.onnx_graph import Graph, Value

_SHAPES = 40


def measure_on(pictures: Array, graph: Graph, vectors: Sequence[Value]) -> list[Array]:
    """What each of the graph's `vectors` comes to, with a row for each picture."""
    for number, vector in enumerate(vectors):
        graph.output(f"vector{number}", vector, [None])
    session = open_session(graph.build({}), threads=1)
    runs = [session.run(None, {PIXELS: picture[None]}) for picture in pictures]
    return [np.stack(found) for found in zip(*runs, strict=True)]


def made_up_pictures(count: int, side: int) -> Array:
    """float32 `[count, 3, side, side]`, the same every time, from nearly bare to crowded.

    Overlapping shapes of every size ("dead leaves") have the edges and the spectrum of photos.
    """
    random = np.random.default_rng(0)
    y, x = np.mgrid[:side, :side].astype(np.float32) / side
    pictures = np.empty((count, 3, side, side), np.float32)
    for picture, shapes in zip(pictures, np.geomspace(3, _SHAPES, count), strict=True):
        for radius in [2, *np.geomspace(0.4, 0.03, round(shapes))]:
            (top, left), angle = random.random(2).tolist(), random.uniform(0, np.pi)
            along = (x - left) * float(np.cos(angle)) + (y - top) * float(np.sin(angle))
            across = (y - top) * float(np.cos(angle)) - (x - left) * float(np.sin(angle))
            power = int(random.choice([2, 8]))
            inside = along**power + (across * random.uniform(1, 2)) ** power < radius**power
            stripes = np.sin(along[inside] * 2 ** random.uniform(1, 8)) * random.uniform(0, 50)
            grain = random.normal(0, random.uniform(0, 12), len(stripes))
            picture[:, inside] = random.normal(random.uniform(0, 255), 40, (3, 1)) + stripes + grain
    return pictures.clip(0, 255).round()
