"""Brings the weights that an ONNX file keeps in files beside it (external data) into the model."""

from pathlib import Path

import onnx
from onnx.external_data_helper import ExternalDataInfo, load_external_data_for_tensor

from milliner_models.engines.onnx.splicing import messages_in
from milliner_models.errors import InvalidInput, NotFound, TooLarge
from milliner_models.store.store import MAX_FILE_BYTES


def embed_weights(model: onnx.ModelProto, folder: Path) -> bool:
    """Whether there were any. Only files inside `folder` are read."""
    tensors = [
        message
        for message in messages_in(model)
        if isinstance(message, onnx.TensorProto) and message.data_location == message.EXTERNAL
    ]
    try:
        places = [ExternalDataInfo(tensor) for tensor in tensors]
        if model.ByteSize() + sum(_size(place, folder) for place in places) >= MAX_FILE_BYTES:
            raise TooLarge("With its weights, the model is larger than the limit, 2 GiB.")
        for tensor in tensors:
            load_external_data_for_tensor(tensor, str(folder))
            tensor.data_location = tensor.DEFAULT
            del tensor.external_data[:]
    except InvalidInput:
        raise
    except (ValueError, TypeError, onnx.checker.ValidationError) as error:
        cause = str(error).rstrip(".")
        raise InvalidInput(f"The model's weights cannot be read: {cause}.") from error
    return bool(tensors)


def _size(place: ExternalDataInfo, folder: Path) -> int:
    path = folder / place.location
    if not path.resolve().is_relative_to(folder.resolve()):
        raise InvalidInput(
            f"The model keeps weights in {place.location!r}, which leads out of its own folder. "
            "Only files in that folder are read: copy them there, or save it as one file."
        )
    if not path.is_file():
        raise NotFound(
            f"The model keeps weights in {place.location!r}, and {folder.resolve()} has no such "
            "file. Put it beside the model, under that name."
        )
    size: int = path.stat().st_size
    if (place.offset or 0) + (place.length or 0) > size:
        raise InvalidInput(f"{place.location!r} is too short to hold the model's weights.")
    return place.length or size - (place.offset or 0)
