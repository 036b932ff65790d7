"""Anyone's ONNX file -> a store version that holds it, with its weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import onnx
from onnx import helper

from milliner_models.engines.onnx.sessions import open_session
from milliner_models.engines.onnx.splicing import decode_model, parse_model
from milliner_models.errors import DamagedModel, InvalidInput, require
from milliner_models.importers.onnx_weights import embed_weights
from milliner_models.spec.schema import Tensor, TensorOutputs, Tensors
from milliner_models.spec.tensors import DATATYPES
from milliner_models.store import Manifest, Store

_COLUMN_KEYS = ("feature_names", "features", "columns")


def import_onnx(
    store: Store, name: str, content: bytes, path: Path, origin: Mapping[str, Any]
) -> Manifest:
    try:
        model = decode_model(content)
    except DamagedModel as error:
        # ONNX has no mark of its own, so every file that is of no other kind ends up here.
        raise DamagedModel(
            f"{path} is cut short, or is not a model that Milliner can import. It takes an ONNX "
            "file, XGBoost's JSON or UBJSON, LightGBM's text model, or its own model.json."
        ) from error
    if embed_weights(model, path.parent):
        content = model.SerializeToString()
    graph = parse_model(content).graph
    require(graph.output, "the file holds no ONNX graph with an output")
    # The session knows which of the graph's inputs are only weights.
    needed = {value.name for value in open_session(content, threads=1).get_inputs()}
    tensors = [_tensor(value) for value in graph.input if value.name in needed]
    about = {entry.key: entry.value for entry in model.metadata_props}
    inputs = Tensors(tuple(_with_columns(tensor, about, len(tensors)) for tensor in tensors))
    outputs = TensorOutputs(tuple(map(_output, graph.output)))
    files = {"model.onnx": content}
    return store.add(name, files, runtime="onnx", input=inputs, output=outputs, origin=origin)


def _with_columns(tensor: Tensor, about: Mapping[str, str], inputs: int) -> Tensor:
    """ONNX has no place for the names of a matrix's columns, so exporters put them in metadata."""
    lone = [about[key] for key in _COLUMN_KEYS if key in about] if inputs == 1 else []
    text = about.get(f"milliner.{tensor.name}", next(iter(lone), None))
    if text is None or len(tensor.shape) != 2:
        return tensor
    names = _names(text)
    if tensor.shape[1] not in (-1, len(names)) or len(set(names)) < len(names):
        return tensor
    # An export of ours may take a column with an offset taken away, or a date as days.
    steps = msgspec.json.decode(about.get("milliner.prepare", "[]"), type=list[dict[str, Any]])
    changed = {step.get("column") for step in steps if step.get("do") != "match"}
    columns = tuple(f"{name} prepared" if name in changed else name for name in names)
    return msgspec.structs.replace(tensor, columns=columns)


def _names(text: str) -> list[str]:
    """From a list as JSON or Python writes it, or from names with commas between them."""
    try:
        return msgspec.json.decode(text, type=list[str])
    except msgspec.DecodeError:
        return [name.strip(" '\"") for name in text.strip("[]").split(",")]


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
