"""A backbone's input: RGB from 0 to 255, and the ranges to which networks expect it brought."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from milliner_models.spec.onnx_graph import Graph, Value

PIXELS = "pixels"
USUAL_SIDE = 224

Pixels: TypeAlias = Literal["imagenet", "0..1", "-1..1", "0..255"]
Triple: TypeAlias = tuple[float, float, float]


class Normalisation(NamedTuple):
    """Of each colour, from 0 to 1."""

    mean: Triple
    std: Triple


IMAGENET = Normalisation((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
RANGES: dict[Pixels, Normalisation] = {
    "imagenet": IMAGENET,
    "0..1": Normalisation((0, 0, 0), (1, 1, 1)),
    "-1..1": Normalisation((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
    "0..255": Normalisation((0, 0, 0), (1 / 255, 1 / 255, 1 / 255)),
}


def pixels_input(graph: Graph) -> Value:
    return graph.input(PIXELS, np.float32, ["rows", 3, "height", "width"])


def normalised(graph: Graph, pixels: Value, normalisation: Normalisation) -> Value:
    centre, scale = (np.array(normalisation, np.float32) * 255).reshape(2, 3, 1, 1)
    return graph.op("Div", graph.op("Sub", pixels, centre), scale)
