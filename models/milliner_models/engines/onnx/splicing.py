"""Puts an ONNX model made elsewhere inside a graph of ours."""

from collections.abc import Iterator
from typing import Any

import onnx
from onnx import compose, helper, inliner, version_converter

from milliner_models.errors import DamagedModel, require
from milliner_models.spec.onnx_graph import OPSETS, Graph, Value


def parse_model(content: bytes) -> onnx.ModelProto:
    """Refuses a model that would have onnxruntime read other files."""
    model = decode_model(content)
    for message in messages_in(model):
        if isinstance(message, onnx.TensorProto):
            external = message.data_location or message.external_data
            problem = "its weights are in other files (external data); save it as one file"
            require(not external, problem)
    return model


def decode_model(content: bytes) -> onnx.ModelProto:
    try:
        return onnx.load_model_from_string(content)
    except Exception as error:  # protobuf's own
        raise DamagedModel("The file is not an ONNX model.") from error


def read_model(content: bytes) -> onnx.ModelProto:
    """The model in our operator set, with no functions, and with inputs that are not weights."""
    model = parse_model(content)
    versions = {opset.domain: opset.version for opset in model.opset_import}
    try:
        if model.functions:
            model = inliner.inline_local_functions(model)
        if versions.get("") != OPSETS[""]:
            model = version_converter.convert_version(model, OPSETS[""])
    except Exception as error:  # onnx's errors share no narrower base class
        raise DamagedModel(
            f"The model cannot be converted from ONNX opset {versions.get('')} to {OPSETS['']} "
            f"({error}). Export it again with opset {OPSETS['']}."
        ) from error
    foreign = {node.domain for node in model.graph.node} - set(OPSETS)
    require(not foreign, f"it uses operators from {', '.join(sorted(foreign))}")

    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    require(len(inputs) == 1 and model.graph.output, "it must have one input, and an output")
    return model


def splice(graph: Graph, model: onnx.ModelProto, x: Value, output: int = 0) -> Value:
    """Feed `x` to a model from `read_model`, which is used up, and give one of its outputs."""
    y = graph.fresh(dtype_of(model.graph.output[output]))
    inner = compose.add_prefix_graph(model.graph, f"{y.name}/", inplace=True)
    graph.constants.extend(inner.initializer)
    graph.nodes.append(helper.make_node("Identity", [x.name], [inner.input[0].name]))
    graph.nodes.extend(inner.node)
    graph.nodes.append(helper.make_node("Identity", [inner.output[output].name], [y.name]))
    return y


def dtype_of(value: onnx.ValueInfoProto) -> Any:
    element = value.type.tensor_type.elem_type
    require(element in helper.get_all_tensor_dtypes(), f"{value.name} is not a tensor")
    return helper.tensor_dtype_to_np_dtype(element)


def messages_in(message: Any) -> Iterator[Any]:
    """At any depth: in subgraphs, attributes, functions and sparse weights too. Checks names."""
    yield message
    for field, value in message.ListFields():
        is_one = isinstance(value, str | bytes) or hasattr(value, "ListFields")
        if field.type == field.TYPE_STRING:
            # protobuf gives bytes for text that is not UTF-8.
            texts = [value] if is_one else value
            require(all(isinstance(text, str) for text in texts), "a name in it is not UTF-8")
        elif field.message_type:
            for part in [value] if is_one else value:
                yield from messages_in(part)
