"""A model's answers, as the columns of a file or in the form of a server's reply."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from milliner_models.inputs.tensors import output_columns
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.predictions import TRANSCRIPTS
from milliner_models.spec.result import ClassField, ClassSetField, Field, plain_result, reply_fields
from milliner_models.spec.schema import Label, Output, TensorOutputs

# An imported ONNX model gives a plain value for each row.
Answers: TypeAlias = Outputs | list[Any]


def answer_columns(answers: Answers, output: Output | TensorOutputs) -> list[pl.Series]:
    if isinstance(answers, list):
        assert isinstance(output, TensorOutputs)
        return output_columns(answers, output)
    heard = [pl.Series("transcript", list(answers[TRANSCRIPTS]))] if TRANSCRIPTS in answers else []
    return heard + [column for f in reply_fields(output) for column in _columns(f, answers[f.name])]


def as_reply(pieces: Sequence[Answers], output: Output | TensorOutputs) -> dict[str, object]:
    if isinstance(output, TensorOutputs):
        return {"predictions": list(chain.from_iterable(pieces))}
    outputs = Outputs.join([piece for piece in pieces if isinstance(piece, Outputs)])
    heard = {TRANSCRIPTS: list(outputs[TRANSCRIPTS])} if TRANSCRIPTS in outputs else {}
    return plain_result(reply_fields(output), outputs) | heard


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
