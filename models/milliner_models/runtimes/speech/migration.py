"""Brings a decoder that was stored in format 1 up to date, in memory."""

from milliner_models.errors import DamagedModel


def with_queries(decoder: bytes) -> bytes:
    """Format 1 computes each layer's cross-attention queries, but does not give them."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_from_string(decoder)
    except DecodeError as error:
        raise DamagedModel(f"The model's decoder cannot be read: {error}") from error
    nodes = model.graph.node
    crossing = [node for node in nodes if any(name.startswith("cross_key_") for name in node.input)]
    for number, node in enumerate(crossing):
        name = f"query_{number}"
        nodes.append(onnx.helper.make_node("Identity", node.input[:1], [name]))
        model.graph.output.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        )
    return bytes(model.SerializeToString())
