"""A hand-built network -> a description, from which its ONNX and JSON files are made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from milliner_models.columns.rarity import coarse_medians
from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array, Shape
from milliner_models.spec.description import Description
from milliner_models.spec.schema import (
    Classification,
    Column,
    Features,
    ImageInput,
    Input,
    Label,
    Multilabel,
    Output,
    Regression,
    TableInput,
)
from milliner_models.spec.step import Step
from milliner_models.steps.activations import Logistic, Sigmoid, Softmax
from milliner_models.steps.combine import Chain
from milliner_models.steps.dense import Reshape
from milliner_models.steps.expansion import Expand, Flags, Ramps
from milliner_training.nn.training_data import as_floats

_KEPT_VALUES = 1 << 17


@dataclass(frozen=True)
class DataSummary:
    """What an export needs to know of the training data."""

    examples: Array
    spread: float

    @staticmethod
    def of(X: Array, y: Array) -> "DataSummary":
        some = np.array(X[:: min(1 + X.size // _KEPT_VALUES, len(X))])
        return DataSummary(some, float(y.std(dtype=float)))


def input_steps(
    summary: DataSummary, columns: Sequence[str] | None
) -> tuple[Input, list[Step], Array]:
    """The input, the steps from it to the first layer, and the examples as that input.

    Only a network that learned from uint8 pictures takes pictures. Any other takes a row of
    numbers, scaled as they were in training, and fills a gap with its column's median.
    """
    X, shape = summary.examples, summary.examples.shape[1:]
    if X.dtype == np.uint8 and len(shape) in (2, 3) and shape[2:] in ((), (1,), (3,)):
        picture = ImageInput(shape[0], shape[1], 3 if shape[2:] == (3,) else 1)
        return picture, _reshaping(picture.shape, shape), X.reshape(len(X), *picture.shape)

    X, count = as_floats(X.reshape(len(X), -1)), math.prod(shape)
    names = _named(columns, [f"x{at}" for at in range(count)], "columns")
    table = TableInput(
        tuple(
            Column(str(name), "number", example=example)
            for name, example in zip(names, coarse_medians(X), strict=True)
        )
    )
    ones, none = np.ones(count), np.empty(0, np.int32)
    largest, medians = ones * float(np.finfo(np.float32).max), np.median(X, axis=0).astype(float)
    ramps = Ramps(np.arange(count, dtype=np.int32), -largest, largest, 0 * ones, ones, medians)
    return table, [Expand(ramps, Flags(none, none), []), *_reshaping(table.shape, shape)], X


def describe(
    source: Input,
    steps: list[Step],
    link: str | None,
    spread: float,
    target: str,
    classes: Sequence[Label] | None,
) -> Description:
    """`steps` end at the logits, and `link` names the activation that makes them probabilities."""
    (width,) = Chain(steps).check(source.shape)
    output: Output
    if link is None:
        if classes is not None:
            raise InvalidInput("Only a network with a cross-entropy loss has classes.")
        output = Regression(target, spread) if width == 1 else Features(width)
    elif link == "sigmoid" and width > 1:
        output = Multilabel(tuple(map(str, _named(classes, range(width), "classes"))))
        steps = [*steps, Sigmoid()]
    else:
        count = 2 if link == "sigmoid" else width
        output = Classification(target, tuple(_named(classes, range(count), "classes")))
        steps = [*steps, Logistic() if link == "sigmoid" else Softmax()]
    return Description(input=source, output=output, predictor=Chain(steps))


def _named(given: Sequence[Label] | None, default: Sequence[Label], what: str) -> list[Label]:
    names = [
        name.item() if isinstance(name, np.generic) else name
        for name in (default if given is None else given)
    ]
    if len(names) != len(default):
        raise InvalidInput(f"The network has {len(default)} {what}, but {len(names)} were named.")
    return names


def _reshaping(given: Shape, wanted: Shape) -> list[Step]:
    return [] if given == wanted else [Reshape(wanted)]
