"""A model's answers, as the columns of a file or in the form of a server's reply."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from milliner.batch_predict.extras import EXTRAS
from milliner.batch_predict.sources import Predictor
from milliner_models.inputs.tensors import output_columns
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.predictions import TRANSCRIPTS, WINDOWS
from milliner_models.spec.result import ClassField, ClassSetField, Field, plain_result
from milliner_models.spec.schema import Label, TensorOutputs
from milliner_models.spec.windows import PLACE

# An imported ONNX model gives a plain value for each row.
Answers: TypeAlias = Outputs | list[Any]


def answer_columns(answers: Answers, predictor: Predictor) -> list[pl.Series]:
    output = predictor.output
    if isinstance(answers, list):
        assert isinstance(output, TensorOutputs)
        return output_columns(answers, output)
    heard = TRANSCRIPTS in answers
    columns = [pl.Series("transcript", list(answers[TRANSCRIPTS]))] if heard else []
    for field in predictor.fields:
        if field.key not in EXTRAS:
            columns += _columns(field, answers[field.name])
    names = {field.key: field.name for field in predictor.fields}
    for key in predictor.extras:
        columns += EXTRAS[key].columns(answers[names.get(key, key)], predictor.input, output)
    return columns


def by_window(
    carried: list[pl.Series], answers: Answers, predictor: Predictor
) -> tuple[list[pl.Series], Answers]:
    """Where there are windows, a line for each takes the place of its recording's."""
    if isinstance(answers, list) or WINDOWS not in answers:
        return carried, answers
    rows = np.repeat(np.arange(len(answers[WINDOWS])), [*map(len, answers[WINDOWS])])
    windows = list(chain.from_iterable(answers[WINDOWS]))
    places = [pl.Series(name, [window[name] for window in windows], pl.Float64) for name in PLACE]
    outputs = answers.take(rows)
    for field in predictor.fields:
        outputs[field.name] = field.from_plain([window[field.name] for window in windows])
    return [*(column.gather(rows) for column in carried), *places], outputs


def as_reply(pieces: Sequence[Answers], predictor: Predictor) -> dict[str, object]:
    if isinstance(predictor.output, TensorOutputs):
        return {"predictions": list(chain.from_iterable(pieces))}
    outputs = Outputs.join([piece for piece in pieces if isinstance(piece, Outputs)])
    plain = {key: list(outputs[key]) for key in predictor.plain_keys if key in outputs}
    return plain_result(predictor.fields, outputs) | plain


def _columns(field: Field, values: Array) -> list[pl.Series]:
    name = field.name if field.column is None else field.column
    if isinstance(field, ClassField):
        texts = [_text(label) for label in field.labels.tolist()]
        return [pl.Series(name, texts, pl.String).gather(values)]
    if isinstance(field, ClassSetField):
        sets, places = np.unique(values, axis=0, return_inverse=True)
        texts = [json.dumps(labels, ensure_ascii=False) for labels in field.to_plain(sets)]
        return [pl.Series(name, texts, pl.String).gather(places.ravel())]
    if not field.parts:
        return [pl.Series(name, values)]
    by_part = zip(field.parts, values.reshape(-1, len(field.parts)).T, strict=True)
    return [pl.Series(name + _text(part), column) for part, column in by_part]


def _text(label: Label) -> str:
    return label if isinstance(label, str) else json.dumps(label)
