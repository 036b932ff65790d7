"""The tensors that each kind of model takes and gives."""

from typing import Any

import msgspec
import orjson

from milliner_models.spec.schema import (
    AnyInput,
    AnyOutput,
    AudioInput,
    Classification,
    Features,
    ImageInput,
    Multilabel,
    Regression,
    TableInput,
    TensorOutputs,
    Tensors,
)
from milliner_models.spec.tensors import DATATYPES, labels_of
from milliner_service.codecs.v2.table import blocks_of


def inputs_of(source: AnyInput) -> list[dict[str, Any]]:
    if isinstance(source, Tensors):
        return list(msgspec.to_builtins(source.tensors))
    if isinstance(source, TableInput):
        declared = []
        for name, places in blocks_of(source.columns).items():
            columns = [source.columns[place] for place in places]
            # float32 would merge the values of a column that has an offset.
            numeric = "FP64" if any(column.offset for column in columns) else "FP32"
            names = {"columns": as_parameter([column.name for column in columns])}
            tensor = _tensor(name, numeric if name == "numbers" else "BYTES", len(places))
            declared.append(tensor | {"parameters": names})
        return declared
    if isinstance(source, ImageInput):
        return [_tensor("image", "UINT8", *source.shape)]
    if isinstance(source, AudioInput):
        return [_tensor("audio", "FP32", *source.shape)]
    return [_tensor("audio", "BYTES")]


def outputs_of(output: AnyOutput) -> list[dict[str, Any]]:
    if isinstance(output, TensorOutputs):
        return list(msgspec.to_builtins(output.tensors))
    if isinstance(output, Classification | Multilabel):
        classes = {"parameters": {"classes": as_parameter(output.classes)}}
        probabilities = _tensor("probabilities", "FP32", output.width) | classes
        if isinstance(output, Multilabel):
            return [_tensor("prediction", "BOOL", output.width), probabilities]
        return [_tensor("prediction", DATATYPES[labels_of(output).dtype]), probabilities]
    if isinstance(output, Features):
        return [_tensor("prediction", "FP32", output.width)]
    return [_tensor("prediction", "FP64" if isinstance(output, Regression) else "BYTES")]


def as_parameter(values: object) -> str:
    """The protocol's parameters are scalars, so a list goes as JSON text."""
    return orjson.dumps(values).decode()


def _tensor(name: str, datatype: str, *row_shape: int) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": [-1, *row_shape]}
