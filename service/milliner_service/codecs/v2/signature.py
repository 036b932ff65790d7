"""The tensors that each kind of model takes and gives."""

from collections.abc import Mapping
from typing import Any

import msgspec
import orjson

from milliner_models.columns.registry import tensor_blocks
from milliner_models.spec.result import Field
from milliner_models.spec.schema import (
    AnyInput,
    AnyOutput,
    AudioInput,
    ImageInput,
    TableInput,
    TensorOutputs,
    Tensors,
)
from milliner_models.spec.windows import fields_with_windows


def inputs_of(source: AnyInput) -> list[dict[str, Any]]:
    if isinstance(source, Tensors):
        return list(msgspec.to_builtins(source.tensors))
    if isinstance(source, TableInput):
        declared = []
        for name, block in tensor_blocks(source.columns).items():
            names = as_parameters({"columns": [column.name for column in block.columns]})
            tensor = _tensor(name, block.datatype, len(block.columns))
            declared.append(tensor | {"parameters": names})
        return declared
    if isinstance(source, ImageInput):
        return [_tensor("image", "UINT8", *source.shape)]
    if isinstance(source, AudioInput):
        return [_tensor("audio", "FP32", *source.shape)]
    return [_tensor("audio", "BYTES")]


def outputs_of(source: AnyInput, output: AnyOutput) -> list[dict[str, Any]]:
    if isinstance(output, TensorOutputs):
        return list(msgspec.to_builtins(output.tensors))
    return [_output(field) for field in fields_with_windows(source, output)]


def as_parameters(values: Mapping[str, object]) -> dict[str, str]:
    """The protocol's parameters are scalars, so each value goes as JSON text."""
    return {name: orjson.dumps(value).decode() for name, value in values.items()}


def _output(field: Field) -> dict[str, Any]:
    tensor = _tensor(field.name, field.datatype, *field.shape)
    return tensor | {"parameters": as_parameters(field.constants)} if field.constants else tensor


def _tensor(name: str, datatype: str | None, *row_shape: int) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": [-1, *row_shape]}
