"""Anyone's ONNX file -> a store version that holds it unchanged."""

from collections.abc import Mapping
from typing import Any

import onnx
from onnx import helper

from milliner_models.engines.onnx.sessions import open_session
from milliner_models.engines.onnx.splicing import parse_model
from milliner_models.errors import InvalidInput, require
from milliner_models.spec.schema import Tensor, TensorOutputs, Tensors
from milliner_models.spec.tensors import DATATYPES
from milliner_models.store import Manifest, Store


def import_onnx(store: Store, name: str, content: bytes, origin: Mapping[str, Any]) -> Manifest:
    graph = parse_model(content).graph
    require(graph.output, "the file holds no ONNX graph with an output")
    # The session knows which of the graph's inputs are only weights.
    needed = {value.name for value in open_session(content, threads=1).get_inputs()}
    inputs = Tensors(tuple(_tensor(value) for value in graph.input if value.name in needed))
    outputs = TensorOutputs(tuple(map(_output, graph.output)))
    files = {"model.onnx": content}
    return store.add(name, files, runtime="onnx", input=inputs, output=outputs, origin=origin)


def _output(value: onnx.ValueInfoProto) -> Tensor:
    entries = value.type.sequence_type.elem_type.map_type.value_type
    is_map_for_each_row = entries.tensor_type.elem_type == onnx.TensorProto.FLOAT
    return Tensor(value.name, "FP32", (-1, -1)) if is_map_for_each_row else _tensor(value)


def _tensor(value: onnx.ValueInfoProto) -> Tensor:
    kind = value.type.tensor_type
    known = kind.elem_type in helper.get_all_tensor_dtypes()
    datatype = DATATYPES.get(helper.tensor_dtype_to_np_dtype(kind.elem_type)) if known else None
    if datatype is None:
        what = (
            helper.tensor_dtype_to_string(kind.elem_type)
            if known
            else value.type.WhichOneof("value")
        )
        raise InvalidInput(
            f"The model's {value.name!r} is of the type {what}, which a request cannot carry. "
            "Export it with tensors of numbers, booleans or strings."
        )
    axes = [axis.dim_value if axis.dim_value > 0 else -1 for axis in kind.shape.dim]
    return Tensor(value.name, datatype, tuple(axes) if kind.HasField("shape") else (-1,))
