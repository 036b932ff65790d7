"""A model's answers, as the columns of a file or in the form of a server's reply."""

import json
from collections.abc import Sequence
from itertools import chain, compress
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from milliner_models.inputs.tensors import PROBABILITY, output_columns
from milliner_models.runtimes.described import plain_predictions
from milliner_models.spec.batch import Outputs
from milliner_models.spec.schema import Classification, Features, Multilabel, Output, TensorOutputs

# An imported ONNX model gives a plain value for each row.
Answers: TypeAlias = Outputs | list[Any]


def answer_columns(answers: Answers, output: Output | TensorOutputs) -> list[pl.Series]:
    """`prediction`, and `probability_<class>` for each class."""
    if isinstance(answers, list):
        assert isinstance(output, TensorOutputs)
        return output_columns(answers, output)
    if isinstance(output, Features):
        vectors = answers.prediction.reshape(-1, output.width)
        return [pl.Series(f"feature_{n}", values) for n, values in enumerate(vectors.T)]
    if answers.probabilities is None:
        return [pl.Series("prediction", answers.prediction)]
    assert isinstance(output, Classification | Multilabel)
    labels = [label if isinstance(label, str) else json.dumps(label) for label in output.classes]
    if isinstance(output, Classification):
        texts, places = labels, answers.prediction
    else:
        sets, places = np.unique(answers.prediction, axis=0, return_inverse=True)
        texts = [json.dumps(list(compress(labels, row)), ensure_ascii=False) for row in sets]
    prediction = pl.Series("prediction", texts, pl.String).gather(places.ravel())
    by_class = zip(labels, answers.probabilities.T, strict=True)
    return [prediction, *(pl.Series(PROBABILITY + label, chances) for label, chances in by_class)]


def as_reply(pieces: Sequence[Answers], output: Output | TensorOutputs) -> dict[str, object]:
    if isinstance(output, TensorOutputs):
        return {"predictions": list(chain.from_iterable(pieces))}
    outputs = Outputs.join([piece for piece in pieces if isinstance(piece, Outputs)])
    reply: dict[str, object] = {"predictions": plain_predictions(outputs, output)}
    if isinstance(output, Classification | Multilabel) and outputs.probabilities is not None:
        reply |= {"classes": output.classes, "probabilities": outputs.probabilities.tolist()}
    return reply
