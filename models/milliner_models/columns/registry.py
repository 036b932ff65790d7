"""The types of column, by the names that schemas and `--type` use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from milliner_models.columns.base import ColumnType
from milliner_models.columns.category.column import CategoryColumn
from milliner_models.columns.date.column import DateColumn
from milliner_models.columns.number.column import NumberColumn
from milliner_models.columns.text.column import TextColumn
from milliner_models.spec.schema import Column

if TYPE_CHECKING:
    import polars as pl

    from milliner_models.columns.inference import TypedColumn
    from milliner_models.columns.table import Table

# Inference tries the types in this order, and tensors are declared in it.
COLUMN_TYPES: dict[str, type[ColumnType]] = {
    "number": NumberColumn,
    "category": CategoryColumn,
    "date": DateColumn,
    "text": TextColumn,
}


class InputBlock(NamedTuple):
    """The columns that one named input holds, and their places in the table."""

    type: type[ColumnType]
    columns: list[Column]
    places: list[int]

    @property
    def datatype(self) -> str:
        return self.type.tensor_datatype(self.columns)


def type_of(column: Column) -> ColumnType:
    return COLUMN_TYPES[column.type](column)


def infer_type(cells: pl.Series, table: Table, advice: str) -> TypedColumn:
    """As the cells are written. A column that looks like no other type is of categories."""
    from milliner_models.columns.inference import Sample

    sample = Sample(cells)
    inferred = (kind.infer(sample, table, advice) for kind in COLUMN_TYPES.values())
    return next(filter(None, inferred), None) or CategoryColumn.coerce(cells, table)


def reinterpreted(typed: TypedColumn, table: Table) -> TypedColumn:
    """As the cells are meant: `39.1 mm` is a number, and 45123 may be a date."""
    claims = (kind.reinterpret(typed, table) for kind in COLUMN_TYPES.values())
    return next(filter(None, claims), typed)


def tensor_blocks(columns: Sequence[Column]) -> dict[str, InputBlock]:
    """The inputs that a table has in the Open Inference Protocol."""
    return _blocks(columns, lambda kind: kind.tensor_name)


def onnx_blocks(columns: Sequence[Column]) -> dict[str, InputBlock]:
    """The inputs of a table model's ONNX file."""
    return _blocks(columns, lambda kind: kind.onnx_input)


def _blocks(
    columns: Sequence[Column], name_of: Callable[[type[ColumnType]], str]
) -> dict[str, InputBlock]:
    names = {key: name_of(kind) for key, kind in COLUMN_TYPES.items()}
    blocks = {names[key]: InputBlock(kind, [], []) for key, kind in COLUMN_TYPES.items()}
    for place, column in enumerate(columns):
        block = blocks[names[column.type]]
        block.columns.append(column)
        block.places.append(place)
    return {name: block for name, block in blocks.items() if block.places}
