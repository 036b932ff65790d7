"""The two engines. Each maps a `Batch`'s values to `Outputs`."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from milliner_models.engines.onnx.sessions import open_session
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.description import Description
from milliner_models.spec.schema import (
    Classification,
    Features,
    Input,
    Multilabel,
    Output,
    Regression,
    TableInput,
    tag_of,
)

Engine: TypeAlias = Callable[[Array], Outputs]
EngineName: TypeAlias = Literal["native", "onnx"]


def faster_engine(description: Description) -> EngineName:
    return "onnx" if any(step.prefers_onnx for step in description.predictor.walk()) else "native"


def native_engine(description: Description, threads: int = 1) -> Engine:
    run, answer = description.predictor.compile(threads), _decider(description.output)
    return lambda values: answer(run(values))


def decide(scores: Array, output: Output) -> Outputs:
    """Turn a predictor's `[rows, width]` scores into the answer."""
    return _decider(output)(scores)


def _decider(output: Output) -> Callable[[Array], Outputs]:
    """The choice is made once, because on a single row it costs as much as the answer."""
    if isinstance(output, Regression):
        return lambda scores: Outputs(np.asarray(scores[:, 0], np.float64), None)
    if isinstance(output, Features):
        return lambda scores: Outputs(np.ascontiguousarray(scores, np.float32), None)
    choose = _chooser(output)

    def answer(scores: Array) -> Outputs:
        rounded = scores.astype(np.float32, "C")
        return Outputs(choose(rounded), rounded)

    return answer


def _chooser(output: Classification | Multilabel) -> Callable[[Array], Array]:
    if isinstance(output, Multilabel):
        return lambda probabilities: probabilities > 0.5
    if output.threshold is None:
        return lambda probabilities: probabilities.argmax(1)
    positive, least = output.positive, np.float32(output.threshold)
    return lambda probabilities: ((probabilities[:, positive] >= least) == positive).astype(
        np.int64
    )


def onnx_engine(model: bytes, source: Input, output: Output, threads: int = 1) -> Engine:
    """Runs the exported file itself, so categories go in as text and labels come out."""
    session, feed = open_session(model, threads), _feeder(source)
    classes = output.classes if isinstance(output, Classification) else ()
    numbers = {label: number for number, label in enumerate(classes)}

    def run(values: Array) -> Outputs:
        if len(values) == 0:
            return decide(np.empty((0, output.width)), output)
        prediction, *probabilities = session.run(None, feed(values))
        if classes:
            prediction = np.array([numbers[label] for label in prediction.tolist()], np.int64)
        return Outputs(prediction, probabilities[0] if probabilities else None)

    return run


def _feeder(source: Input) -> Callable[[Array], dict[str, Array]]:
    if not isinstance(source, TableInput):
        return lambda values: {tag_of(source): values}

    numbers, categories = source.numbers, source.categories
    # One list holds every column's categories, each column's after a "" for its gaps.
    spellings = [("", *source.columns[index].categories) for index in categories]
    texts = np.array([text for column in spellings for text in column], object)
    starts = np.cumsum([1, *map(len, spellings)])[:-1]

    def feed(values: Array) -> dict[str, Array]:
        inputs = {"numbers": values.take(numbers, axis=1)} if numbers else {}
        if categories:
            codes = np.fmax(values.take(categories, axis=1), -1).astype(np.int64)
            inputs["categories"] = texts[codes + starts]
        return inputs

    return feed
