"""A table -> rows for an imported ONNX model, which has no schema; and its answers -> columns."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl

from milliner_models.columns.number.column import NumberColumn
from milliner_models.columns.number.series import could_be_numbers
from milliner_models.columns.table import Table, check_flat, counted, shown
from milliner_models.errors import InvalidInput, listed
from milliner_models.inputs.input_names import InputNames
from milliner_models.spec.arrays import Array
from milliner_models.spec.result import PROBABILITY
from milliner_models.spec.schema import Tensor, TensorOutputs, Tensors


def instances(table: Table, inputs: Tensors, spared: Collection[str]) -> Array | list[Any]:
    """Each input takes its columns by name. A nameless one takes all but the `spared` ones."""
    names = InputNames(inputs)
    if names.counts_by_order(table.names):
        return _matrix(table, inputs.tensors[0], spared)
    for tensor in inputs.tensors:
        if not tensor.columns and _width(tensor) not in (1, None):
            raise InvalidInput(
                f"The model's input {shown(tensor.name)} takes {_width(tensor):,} values a row, "
                "and the file does not say which columns they are. Send rows of JSON.",
                code="missing_field",
            )
    places, columns = names.places(table.names, "The table"), []
    for tensor in inputs.tensors:
        own = [_values(table.columns[places[n]], tensor, table) for n in names.columns[tensor.name]]
        columns.append((np.stack(own, axis=1) if tensor.columns else own[0]).tolist())
    return [dict(zip(names.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def _width(tensor: Tensor) -> int | None:
    """How many values it takes for a row, if that is fixed."""
    return None if -1 in tensor.shape[1:] else math.prod(tensor.shape[1:])


def _matrix(table: Table, tensor: Tensor, spared: Collection[str]) -> Array:
    names = table.names
    counting = names == [str(place) for place in range(len(names))]
    if not counting and could_be_numbers(pl.Series(names)).all():
        raise InvalidInput("The table starts with numbers. Put a row of column names above them.")
    columns = [cells for cells in table.columns if cells.name not in spared]
    taken, width = listed([shown(cells.name) for cells in columns], 12), _width(tensor)
    if len(columns) != (width or len(columns)) or not columns:
        raise InvalidInput(
            f"The model takes {counted(width or 1, 'value')} a row, in order, and the table gives "
            f"{len(columns):,}: {taken}. Every column counts, but for those of --keep or --target."
        )
    note = f"The model names no columns, so it was given these, in this order: {taken}."
    if note not in table.habits.notes:
        table.habits.notes.append(note)
    matrix = np.stack([_values(cells, tensor, table) for cells in columns], axis=1)
    return matrix.reshape(table.height, *tensor.shape[1:]) if width and tensor.shape else matrix


def _values(cells: pl.Series, tensor: Tensor, table: Table) -> Array:
    check_flat(cells, table)
    if tensor.datatype == "BYTES":
        return cells.cast(pl.String).fill_null("").str.strip_chars().to_numpy()
    values = NumberColumn.suited_to(cells).read_column(cells, table)
    if tensor.datatype.startswith("FP"):
        return values
    if (odd := (values != np.floor(values)) | (np.abs(values) >= 2**53)).any():
        raise table.bad_value(cells, int(odd.argmax()), "is not a whole number of up to 15 digits.")
    return values.astype(np.int64)


def output_columns(answers: list[Any], outputs: TensorOutputs) -> list[pl.Series]:
    """The first output is `prediction` if it is one value. A map gives `probability_<class>`."""
    if not answers:
        return [pl.Series("prediction")]
    columns: list[pl.Series] = []
    for tensor in outputs.tensors:
        values = answers if len(outputs.tensors) == 1 else [row[tensor.name] for row in answers]
        if isinstance(values[0], dict):
            by_class = pl.DataFrame(values, dict.fromkeys(values[0], pl.Float32))
            columns += (column.alias(PROBABILITY + column.name) for column in by_class)
            continue
        dtype = {"FP16": np.float32, "FP32": np.float32, "FP64": np.float64}.get(tensor.datatype)
        parts = np.array(values, dtype).reshape(len(values), -1).T
        if len(parts) == 1:
            columns.append(pl.Series(tensor.name if columns else "prediction", parts[0]))
        else:
            columns += (pl.Series(f"{tensor.name}_{n}", part) for n, part in enumerate(parts))
    return columns
