"""Pretrained picture networks -> descriptions that give a vector of features for each picture."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeVar

import msgspec
import numpy as np
import onnx

from milliner_models.engines.onnx.sessions import open_session
from milliner_models.engines.onnx.splicing import dtype_of, read_model, splice
from milliner_models.errors import DamagedModel, InvalidInput
from milliner_models.importers.source import ModelSource
from milliner_models.importers.vision import dinov2
from milliner_models.importers.vision.pixels import (
    PIXELS,
    RANGES,
    USUAL_SIDE,
    Normalisation,
    Pixels,
    Triple,
    normalised,
    pixels_input,
)
from milliner_models.importers.vision.resnet.weights import ResNet, from_timm
from milliner_models.importers.vision.resnet.writing import resnet_features
from milliner_models.spec.arrays import Array
from milliner_models.spec.description import Description
from milliner_models.spec.onnx_graph import Graph, Value
from milliner_models.spec.schema import Features, ImageInput
from milliner_models.steps.backbone import Backbone

_Config = TypeVar("_Config")

# A letter after the depth, as in resnet50d, marks a variant that the weights alone do not reveal.
_PLAIN_RESNET = re.compile(r"resnet\d+|wide_resnet\d+_2|resnext\d+_\d+x\d+d")
# Entries of a graph's metadata. DINOv2 was trained to give changed copies of a picture the same
# features, and a tuned ResNet has learned from the user's own pictures.
INVARIANT, TUNED = "milliner.invariant", "milliner.tuned"
_KINDS = (
    "Milliner reads DINOv2, and timm's plain ResNets, wide ResNets and ResNeXts; export any other "
    "network to ONNX and import that file."
)


class _Pretrained(msgspec.Struct):
    input_size: tuple[Literal[3], int, int]
    mean: Triple
    std: Triple


class _TimmConfig(msgspec.Struct):
    architecture: str
    pretrained_cfg: _Pretrained
    model_args: dict[str, Any] = {}


def is_backbone(config: Mapping[str, Any]) -> bool:
    """Whether this `config.json` is DINOv2's or a timm model's."""
    return config.get("model_type") == "dinov2" or "pretrained_cfg" in config


def read_backbone(source: ModelSource) -> Description:
    if _config(source, dict[str, Any]).get("model_type") == "dinov2":
        return _read_dinov2(source)
    config = _config(source, _TimmConfig)
    if not _PLAIN_RESNET.fullmatch(config.architecture) or config.model_args:
        changes = " with changes" if config.model_args else ""
        raise InvalidInput(f"{source.name} is a {config.architecture}{changes}. {_KINDS}")
    pretrained = config.pretrained_cfg
    with _weights_of(source, config.architecture) as weights:
        resnet = from_timm(weights, Normalisation(pretrained.mean, pretrained.std))
        return resnet_backbone(resnet, *pretrained.input_size[1:])


def resnet_backbone(
    resnet: ResNet, height: int, width: int, sample: Array | None = None
) -> Description:
    """`sample` has some of the pictures that it was tuned on, as `[rows, 3, height, width]`."""
    graph = Graph()
    if sample is not None:
        graph.metadata[TUNED] = "true"
    features = resnet_features(graph, resnet, pixels_input(graph), sample)
    return _described(graph, features, height, width, resizable=True)


def marks_of(backbone: Backbone) -> set[str]:
    return {entry.key for entry in read_model(backbone.graph.tobytes()).metadata_props}


def _read_dinov2(source: ModelSource) -> Description:
    graph, config = Graph(), _config(source, dinov2.Config)
    graph.metadata[INVARIANT] = "true"
    with _weights_of(source, "DINOv2") as weights:
        features = dinov2.Dinov2(weights, config).features(graph, pixels_input(graph))
    return _described(graph, features, USUAL_SIDE, USUAL_SIDE, resizable=True)


def _config(source: ModelSource, kind: type[_Config]) -> _Config:
    try:
        return msgspec.json.decode(source.path("config.json").read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise InvalidInput(f"{source.name} cannot be a backbone: {error}. {_KINDS}") from error


@contextlib.contextmanager
def _weights_of(source: ModelSource, kind: str) -> Iterator[dict[str, Array]]:
    """Blames the file for whatever goes wrong while a network is built from it."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    path = source.path("model.safetensors")
    try:
        yield {name: array.astype(np.float32) for name, array in load_file(path).items()}
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise DamagedModel(
            f"model.safetensors of {source.name} does not hold a {kind}: {error}."
        ) from error


def backbone_from_onnx(content: bytes, pixels: Pixels = "imagenet") -> Description:
    """`pixels` is the range that the model expects. One that takes uint8 gets them unchanged."""
    model = read_model(content)
    source, dtype = model.graph.input[0], dtype_of(model.graph.input[0])
    # 0 stands for an axis of any size.
    shape = [max(axis.dim_value, 0) for axis in source.type.tensor_type.shape.dim]
    if len(shape) != 4 or shape[0] > 1 or not (dtype.kind == "f" or dtype == np.uint8):
        raise InvalidInput(
            f"A picture feature extractor takes floats or uint8 as [rows, channels, height, width] "
            f"or [rows, height, width, channels]; {source.name} is {dtype} {shape}."
        )
    channels_last = shape[3] in (1, 3) and shape[1] not in (1, 3)
    channels, height, width = (shape[3], *shape[1:3]) if channels_last else shape[1:]

    graph = Graph()
    x = pixels_input(graph)
    x = graph.op("Round", x) if dtype == np.uint8 else normalised(graph, x, RANGES[pixels])
    if channels == 1:
        x = graph.op("ReduceMean", x, np.array([1]))
    if channels_last:
        x = graph.op("Transpose", x, perm=[0, 2, 3, 1])
    x, output = graph.cast(x, dtype), _feature_output(model)
    rank = len(model.graph.output[output].type.tensor_type.shape.dim)
    y = (_row_by_row if shape[0] == 1 else splice)(graph, model, x, output)
    y = graph.cast(y, np.float32)
    # A transformer's tokens, or a grid of places, are averaged.
    if places := {3: [1], 4: [1, 2] if channels_last else [2, 3]}.get(rank):
        y = graph.op("ReduceMean", y, np.array(places))
    features = [graph.op("Flatten", y)]
    return _described(graph, features, height or USUAL_SIDE, width or USUAL_SIDE, False)


def _feature_output(model: onnx.ModelProto) -> int:
    """The first output that holds floats."""
    for place, output in enumerate(model.graph.output):
        if dtype_of(output).kind == "f":
            return place
    raise InvalidInput("The model has no output of floats to use as features.")


def _row_by_row(graph: Graph, model: onnx.ModelProto, x: Value, output: int) -> Value:
    """For a model that was exported for one picture at a time."""

    def alone(body: Graph, row: Value) -> Value:
        one = body.op("Unsqueeze", row, np.array([0]))
        return body.op("Squeeze", splice(body, model, one, output), np.array([0]))

    return graph.map_rows(x, alone)


def _described(
    graph: Graph, parts: list[Value], height: int, width: int, resizable: bool
) -> Description:
    graph.output("features", graph.op("Concat", *parts, axis=1), ["rows", None])
    for number, part in enumerate(parts):
        graph.output(f"part{number}", part, ["rows", None])
    content = graph.build({})
    session = open_session(content, threads=1)
    try:
        _, *found = session.run(None, {PIXELS: np.zeros((2, 3, height, width), np.float32)})
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise InvalidInput(
            f"The model cannot take {height} by {width} pictures: {error}"
        ) from error
    widths = tuple(part.shape[1] for part in found)
    step = Backbone(np.frombuffer(content, np.uint8), height, width, widths, resizable)
    source = ImageInput(height, width, 3, "crop")
    return Description(input=source, output=Features(sum(widths)), predictor=step)
