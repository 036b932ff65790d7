"""A description -> one self-contained ONNX file."""

import json

import numpy as np

from milliner_models.spec.description import Description
from milliner_models.spec.onnx_graph import ML_DOMAIN, Graph, Value
from milliner_models.spec.result import declared_fields
from milliner_models.spec.schema import (
    AudioInput,
    Classification,
    Column,
    Features,
    ImageInput,
    Input,
    Multilabel,
    Output,
    Regression,
    TableInput,
    tag_of,
)
from milliner_models.spec.tensors import labels_of


def to_onnx(description: Description) -> bytes:
    graph = Graph()
    scores = description.predictor.to_onnx(graph, _add_inputs(graph, description.input))
    results = _results(graph, scores, description.output)
    for field in declared_fields(description.output):
        graph.output(field.name, results[field.name], ["rows", *field.shape])
    entries = _metadata(description).items()
    return graph.build({f"milliner.{key}": json.dumps(value) for key, value in entries})


def _add_inputs(graph: Graph, source: Input) -> Value:
    if isinstance(source, ImageInput):
        return graph.input("image", np.uint8, ["rows", *source.shape])
    if isinstance(source, AudioInput):
        return graph.input("audio", np.float32, ["rows", *source.shape])

    numbers, categories = source.numbers, source.categories
    blocks = [graph.input("numbers", np.float32, ["rows", len(numbers)])] if numbers else []
    if not categories:
        return blocks[0]
    texts = graph.input("categories", object, ["rows", len(categories)])
    for place, index in enumerate(categories):
        text = graph.op("Gather", texts, np.array([place]), axis=1)
        blocks.append(_category_codes(graph, text, source.columns[index]))
    side_by_side = graph.op("Concat", *blocks, axis=1)
    return graph.op("Gather", side_by_side, np.argsort(numbers + categories), axis=1)


def _category_codes(graph: Graph, text: Value, column: Column) -> Value:
    return graph.op(
        "LabelEncoder",
        text,
        dtype=np.float32,
        domain=ML_DOMAIN,
        keys_strings=["", *column.categories],
        values_floats=[np.nan, *map(float, range(len(column.categories)))],
        default_float=np.nan,
    )


def _results(graph: Graph, scores: Value, output: Output) -> dict[str, Value]:
    """Computes each declared field's tensor from the scores, as the native engine does."""
    if isinstance(output, Regression):
        column = graph.op("Gather", graph.cast(scores, np.float64), np.array(0), axis=1)
        return {"prediction": column}
    rounded = graph.cast(scores, np.float32)
    if isinstance(output, Features):
        return {"prediction": rounded}
    if isinstance(output, Multilabel):
        prediction = graph.op("Greater", rounded, 0.5, dtype=bool)
    else:
        prediction = graph.op("Gather", labels_of(output), _winner(graph, rounded, output))
    return {"prediction": prediction, "probabilities": rounded}


def _winner(graph: Graph, probabilities: Value, output: Classification) -> Value:
    if output.threshold is None:
        return graph.op("ArgMax", probabilities, dtype=np.int64, axis=1, keepdims=0)
    positive = graph.op("Gather", probabilities, np.array(output.positive), axis=1)
    comparison = "GreaterOrEqual" if output.positive == 1 else "Less"
    return graph.cast(graph.op(comparison, positive, output.threshold, dtype=bool), np.int64)


def _metadata(description: Description) -> dict[str, object]:
    source, output = description.input, description.output
    entries: dict[str, object] = {"task": tag_of(output)}
    if isinstance(output, Classification | Multilabel):
        entries["classes"] = output.classes
    if isinstance(source, TableInput):
        entries["numbers"] = [source.columns[index].name for index in source.numbers]
        entries["categories"] = [source.columns[index].name for index in source.categories]
        entries["prepare"] = [step for column in source.columns for step in _preparation(column)]
    elif isinstance(source, ImageInput):
        entries["prepare"] = [{"input": "image", "do": source.fit}]
    else:
        entries["prepare"] = [{"input": "audio", "do": "resample", "rate": source.sample_rate}]
    return entries


def _preparation(column: Column) -> list[dict[str, object]]:
    """What a caller does to this column's values before the graph, in order."""
    steps: list[dict[str, object]] = []
    if column.type == "category":
        steps.append({"do": "match", "categories": column.categories})
    if column.unit:
        steps.append({"do": "read_in", "unit": column.unit})
    if column.type == "date":
        steps.append({"do": "days_since_1970"})
    if column.offset:
        steps.append({"do": "subtract", "offset": column.offset})
    return [{"column": column.name} | step for step in steps]
