"""The two engines. Each maps a `Batch`'s values to `Outputs`."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from milliner_models.columns.registry import onnx_blocks
from milliner_models.columns.text.code_points import onnx_feed
from milliner_models.columns.text.column import TextColumn
from milliner_models.engines.onnx.sessions import open_session
from milliner_models.engines.onnx.tokens import TOKENIZER, token_feeder
from milliner_models.engines.parts import compile_with_parts
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Outputs
from milliner_models.spec.description import Description
from milliner_models.spec.result import declared_fields
from milliner_models.spec.row_blocks import texts_of, values_of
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

# The file's inputs and its work grow with the texts, of which each counts as at least so long.
_CHARACTERS_AT_ONCE, _LEAST_CHARACTERS = 1 << 21, 256


def faster_engine(description: Description) -> EngineName:
    return "onnx" if any(step.prefers_onnx for step in description.walk()) else "native"


def native_engine(description: Description, threads: int = 1) -> Engine:
    answer = _result_maker(description.output)
    if description.parts:
        return compile_with_parts(description.predictor, description.parts, answer, threads)
    run = description.predictor.compile(threads)
    return lambda values: answer(run(values))


def decide(scores: Array, output: Output) -> Outputs:
    """Turn a predictor's `[rows, width]` scores into the answer."""
    return _result_maker(output)(scores)


def _result_maker(output: Output) -> Callable[[Array], Outputs]:
    """Computes each declared field from the scores, as `_results` does in the ONNX export.

    The task is looked at once, because on a single row that costs as much as the answer.
    """
    if isinstance(output, Regression):
        return lambda scores: Outputs(prediction=np.asarray(scores[:, 0], np.float64))
    if isinstance(output, Features):
        return lambda scores: Outputs(prediction=np.ascontiguousarray(scores, np.float32))
    choose = _chooser(output)

    def answer(scores: Array) -> Outputs:
        rounded = scores.astype(np.float32, "C")
        return Outputs(prediction=choose(rounded), probabilities=rounded)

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
    session = open_session(model, threads)
    feed = _feeder(source, session.get_modelmeta().custom_metadata_map.get(TOKENIZER))
    fields = declared_fields(output)
    names = [field.name for field in fields]

    def run(values: Array) -> Outputs:
        if len(values) == 0:
            return Outputs({f.name: np.empty((0, *f.shape), f.dtype) for f in fields})
        tensors = zip(fields, session.run(names, feed(values)), strict=True)
        return Outputs({field.name: field.from_tensor(tensor) for field, tensor in tensors})

    if isinstance(source, TableInput) and source.text_places:
        return lambda rows: Outputs.join([run(part) for part in _in_parts(rows)])
    return run


def _in_parts(rows: Array) -> list[Array]:
    lengths = np.fmax(TextColumn.lengths(rows["texts"]), _LEAST_CHARACTERS)
    parts = lengths.sum(axis=1, dtype=np.float64).cumsum() // _CHARACTERS_AT_ONCE
    return np.split(rows, np.flatnonzero(np.diff(parts)) + 1)


def _feeder(source: Input, tokenizer: str | None) -> Callable[[Array], dict[str, Array]]:
    if not isinstance(source, TableInput):
        return lambda values: {tag_of(source): values}

    feeders = [
        (name, np.array(block.places), block.type.onnx_feeder(block.columns))
        for name, block in onnx_blocks(source.columns).items()
        if block.type is not TextColumn
    ]
    feed_tokens = token_feeder(tokenizer) if tokenizer else None

    def feed_rows(rows: Array) -> dict[str, Array]:
        values, texts = values_of(rows), texts_of(rows)
        inputs = {name: feed(values.take(places, axis=1)) for name, places, feed in feeders}
        if texts is None:
            return inputs
        return inputs | onnx_feed(texts) | (feed_tokens(texts) if feed_tokens else {})

    return feed_rows
