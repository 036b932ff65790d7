"""A description -> one self-contained ONNX file."""

import json

import numpy as np
from msgspec import structs

from milliner_models.columns.registry import COLUMN_TYPES, onnx_blocks, type_of
from milliner_models.engines.onnx.pictures import picture_input
from milliner_models.engines.parts import to_onnx_with_parts
from milliner_models.engines.windows.export import windowed_to_onnx
from milliner_models.spec.description import Description
from milliner_models.spec.onnx_graph import Graph, Value
from milliner_models.spec.result import declared_fields
from milliner_models.spec.schema import (
    AudioInput,
    Classification,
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
    source, windows = description.input, None
    if isinstance(source, AudioInput) and source.windowed:
        windows = windowed_to_onnx(graph, description, source)
        scores, of_parts = windows.scores, windows.of_parts
    else:
        scores, of_parts = to_onnx_with_parts(description, graph, _add_inputs(graph, source))
    results = _results(graph, scores, description.output) | of_parts
    fields = declared_fields(description.output)
    for field in fields:
        graph.output(field.name, results[field.name], ["rows", *field.shape])
    for field in fields:
        if _needs_twin(results[field.name], description.output):
            twin = graph.cast(results[field.name], np.float32)
            graph.output(f"{field.name}_float32", twin, ["rows", *field.shape])
    if windows:
        windows.add_outputs(graph)
    entries = _metadata(description).items()
    return graph.build({f"milliner.{key}": json.dumps(value) for key, value in entries})


def _needs_twin(result: Value, output: Output) -> bool:
    """onnxruntime's Swift and Objective-C API has no tensors of doubles or bools.

    Where the probabilities give the answer, callers that unpack two outputs are left in peace.
    """
    by_probabilities = isinstance(output, Multilabel) or (
        isinstance(output, Classification) and output.threshold is None
    )
    return result.dtype in (np.float64, np.bool_) and not by_probabilities


def _add_inputs(graph: Graph, source: Input) -> Value:
    if isinstance(source, ImageInput):
        return picture_input(graph, source)
    if isinstance(source, AudioInput):
        return graph.input("audio", np.float32, ["rows", *source.shape])

    blocks = onnx_blocks(source.columns).values()
    parts = [part for block in blocks for part in block.type.to_onnx(graph, block.columns)]
    parts = [graph.cast(part, source.dtype) for part in parts]
    if len(parts) == 1:
        return parts[0]
    places = [place for block in blocks for place in block.places]
    return graph.op("Gather", graph.op("Concat", *parts, axis=1), np.argsort(places), axis=1)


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
        # Every input that a file could have is listed, so that callers need not look first.
        entries |= {kind.onnx_input: [] for kind in COLUMN_TYPES.values()}
        for name, block in onnx_blocks(source.columns).items():
            entries[name] = [column.name for column in block.columns]
        entries["prepare"] = [
            {"column": column.name} | step
            for column in source.columns
            for step in type_of(column).preparation()
        ]
    elif isinstance(source, ImageInput):
        entries["image"] = structs.asdict(source)
        entries["prepare"] = [{"input": "image", "do": "scale"}] if source.levels else []
    else:
        entries["prepare"] = [{"input": "audio", "do": "resample", "rate": source.sample_rate}]
        entries["audio"] = structs.asdict(source)
    return entries
