"""Requests and replies by the Open Inference Protocol, in which numbers need not be spelled out."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from types import NoneType
from typing import Any

import numpy as np
from msgspec import Struct

from milliner_client.bodies import Body, Limits, as_json, file_body, json_body
from milliner_client.transport import decoded
from milliner_models.inputs import file_content, is_frame, plain_cell
from milliner_models.matching import as_category
from milliner_models.predictions import Notice, Predictions
from milliner_models.schema import AnyOutput, Classification, Column, Features, Multilabel

# Every server's limit, and a size past which a request's own cost counts for nothing.
_MOST_FILES, _ENOUGH_BYTES = 64, 4 << 20
# More than the JSON before the files can take.
_JSON_BYTES = 512
# A tenth of the most values that a server takes as JSON tensors.
MOST_TEXTS = 200_000


class _Output(Struct):
    shape: list[int]
    data: list[Any] = []


class _Parameters(Struct, frozen=True):
    warnings: str = "[]"


class _Reply(Struct):
    model_name: str
    model_version: str
    outputs: list[_Output]
    parameters: _Parameters = _Parameters()


def table_body(columns: Sequence[Column], output: AnyOutput, rows: Any) -> Body:
    """A frame or an array. It goes as JSON if its names or its types leave the server work."""
    places: dict[str, list[Any]] = {"number": [], "category": [], "date": []}
    framed = is_frame(rows)
    for place, column in enumerate(columns):
        places[column.type].append(column.name if framed else place)
    if framed:
        names = set(rows.columns)
        fits = len(names) == len(rows.columns) and all(column.name in names for column in columns)
    else:
        fits = type(rows) is np.ndarray and rows.shape[1:] == (len(columns),)
    if not fits:
        return json_body(rows)
    inputs, data = [], b""
    if places["number"]:
        # float32 would merge the values of a column that has an offset.
        wide = any(column.offset for column in columns if column.type == "number")
        if (numbers := _numbers(rows, places["number"])) is None:
            return json_body(rows)
        with np.errstate(over="ignore"):
            data = numbers.astype("<f8" if wide else "<f4", "C", copy=False).tobytes()
        inputs.append(_binary("numbers", "FP64" if wide else "FP32", numbers.shape, len(data)))
    for kind, name in (("category", "categories"), ("date", "dates")):
        texts = [_texts(rows[at] if framed else rows[:, at], kind) for at in places[kind]]
        if None in texts:
            return json_body(rows)
        if texts:
            tensor = {"name": name, "datatype": "BYTES", "shape": [len(rows), len(texts)]}
            inputs.append(tensor | {"data": list(zip(*texts, strict=True))})
    return _body(inputs, output, [data])


def file_bodies(
    files: Iterable[Any], output: AnyOutput, limits: Limits
) -> Iterator[tuple[int, Body]]:
    """Several files in each, with the number of the first."""
    room = min(limits.body_bytes - _JSON_BYTES, _ENOUGH_BYTES)
    held: list[bytes] = []
    first = size = 0
    for row, content in enumerate(map(file_content, files)):
        size += 4 + len(content)
        if held and (size > room or len(held) == _MOST_FILES):
            yield first, _files_body(held, output)
            held, first, size = [], row, 4 + len(content)
        held.append(content)
    yield first, _files_body(held, output)


def predictions_in(content: bytes, json_length: int, output: AnyOutput) -> Predictions:
    reply = decoded(content[:json_length], _Reply)
    predictions, classes, probabilities = reply.outputs[0].data, None, None
    if isinstance(output, Multilabel | Features):
        predictions = np.array(predictions, object).reshape(-1, output.width).tolist()
    if isinstance(output, Multilabel):
        predictions = [list(compress(output.classes, row)) for row in predictions]
    if isinstance(output, Classification | Multilabel):
        classes, matrix = [*output.classes], np.frombuffer(content, "<f4", offset=json_length)
        probabilities = matrix.reshape(-1, output.width).tolist()
    return Predictions(
        model=reply.model_name,
        version=int(reply.model_version),
        predictions=predictions,
        classes=classes,
        probabilities=probabilities,
        warnings=decoded(reply.parameters.warnings.encode(), list[Notice]),
    )


def _numbers(rows: Any, at: list[Any]) -> Any:
    """These columns as a matrix with NaN for gaps, if they are all typed as numbers."""
    if not is_frame(rows):
        chosen = rows if len(at) == rows.shape[1] else rows[:, at]
        return chosen if rows.dtype.kind in "fiu" else None
    chosen = rows if list(rows.columns) == at else rows[at]
    if hasattr(rows, "iloc"):
        typed = all(dtype.kind in "fiu" for dtype in set(chosen.dtypes))
        return chosen.to_numpy(float, na_value=np.nan) if typed else None
    kinds = {type(dtype) for dtype in chosen.dtypes}
    return chosen.to_numpy() if all(k.is_float() or k.is_integer() for k in kinds) else None


def _texts(column: Any, kind: str) -> list[Any] | None:
    """A column as text and gaps, if it holds only what its kind can be spelled from."""
    cells: list[Any] = column.tolist() if hasattr(column, "tolist") else column.to_list()
    if {str, NoneType}.issuperset(map(type, cells)):
        return cells
    cells = list(map(plain_cell, cells))
    others = set(map(type, cells)) - {str, NoneType}
    if others and (kind == "date" or not others <= {bool, int, float}):
        return None
    # How a fraction is spelled depends on whether it was a float32.
    if float in others and any(type(cell) is float and not cell.is_integer() for cell in cells):
        return None
    return [None if cell is None else as_category(cell) for cell in cells] if others else cells


def _files_body(files: list[bytes], output: AnyOutput) -> Body:
    if len(files) == 1:
        return file_body(files[0])
    data = [part for file in files for part in (len(file).to_bytes(4, "little"), file)]
    return _body([_binary("file", "BYTES", [len(files)], sum(map(len, data)))], output, data)


def _binary(name: str, datatype: str, shape: Sequence[int], size: int) -> dict[str, Any]:
    parameters = {"binary_data_size": size}
    return {"name": name, "datatype": datatype, "shape": shape, "parameters": parameters}


def _body(inputs: list[dict[str, Any]], output: AnyOutput, data: list[bytes]) -> Body:
    outputs: list[object] = [{"name": "prediction"}]
    if isinstance(output, Classification | Multilabel):
        outputs.append({"name": "probabilities", "parameters": {"binary_data": True}})
    head = as_json({"inputs": inputs, "outputs": outputs})
    return Body(b"".join([head, *data]), "application/octet-stream", len(head))
