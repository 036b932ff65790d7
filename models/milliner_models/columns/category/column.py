"""The type `category`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from milliner_models.columns.base import ColumnType
from milliner_models.columns.category.grammar import GAP, OTHER, UNSEEN, CategoryCodes
from milliner_models.columns.cells import cell_text
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column

if TYPE_CHECKING:
    import polars as pl

    from milliner_models.columns.inference import Hints, TypedColumn
    from milliner_models.columns.rarity import Census
    from milliner_models.columns.table import Table
    from milliner_models.spec.onnx_graph import Graph, Value


_MOST_DOCUMENTED = 20


class CategoryColumn(ColumnType):
    """Its values are places in the schema's list of categories. `other` comes after them."""

    unusable_warning = "unseen_category"
    tensor_name = onnx_input = "categories"
    takes_scalars_as_text = True

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.stand_in = len(column.categories) if column.other else math.nan
        # Where no value is listed, it is no surprise that a caller's is not.
        lists_none = column.other and not column.categories
        self._special_values = {GAP: math.nan, UNSEEN: 0 if lists_none else math.inf}

    @classmethod
    def coerce(cls, cells: pl.Series, table: Table) -> TypedColumn:
        from milliner_models.columns.inference import TypedColumn

        return TypedColumn(cells, "category")

    @classmethod
    def why_unlearnable(cls, typed: TypedColumn) -> str | None:
        from milliner_models.columns.category import inference

        return inference.why_unlearnable(typed)

    @classmethod
    def describe(cls, typed: TypedColumn, hints: Hints, notes: list[str]) -> tuple[Column, Array]:
        from milliner_models.columns.category.inference import describe_levels, find_levels

        known = hints.live.categories if hints.live else ()
        levels = find_levels(typed.cells, hints.gap_words, known, notes, hints.outcome)
        return describe_levels(typed.cells, levels, notes)

    def screened(
        self, typed: TypedColumn, values: Array, census: Census, notes: list[str]
    ) -> tuple[Column, Array]:
        from milliner_models.columns.category.pooling import without_rare

        return without_rare(self.column, values, census, notes)

    def withheld(self) -> Column:
        return structs.replace(self.column, categories=(), other=False, example=None, withheld=True)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """For each code, a text that is read as it."""
        other = OTHER
        while self.column.other and self._codes.code(other) != UNSEEN:
            other = f"({other})"
        return (*self.column.categories, other)[: self.column.levels]

    @cached_property
    def _codes(self) -> CategoryCodes:
        return CategoryCodes(self.column.categories)

    @property
    def exact_texts(self) -> dict[str, int]:
        return self._codes.exact

    def read_cell(self, cell: Any) -> float:
        code = self._codes.code(cell if type(cell) is str else cell_text(cell))
        return code if code >= 0 else self._special_values[code]

    def read_column(self, cells: pl.Series, table: Table) -> Array:
        from milliner_models.columns.table import check_flat, distinct

        check_flat(cells, table)
        texts, places = distinct(cells)
        return np.array([self.read_cell(text) for text in texts], np.float32)[places]

    def show(self, value: np.float32) -> str:
        return self.names[int(value)]

    def to_cells(self, values: Array) -> pl.Series:
        import polars as pl

        codes = pl.Series(values, nan_to_null=True).cast(pl.UInt32)
        return pl.Series(self.column.name, self.names, pl.String).gather(codes)

    def json_schema(self) -> dict[str, Any]:
        # Not an enum, since an unseen category is answered too.
        categories = self.column.categories
        more = ", ..." if len(categories) > _MOST_DOCUMENTED else ""
        seen = f"Seen in training: {', '.join(categories[:_MOST_DOCUMENTED])}{more}"
        about = seen if categories else "A category. Its values are not listed."
        return {"type": ["string", "null"], "description": about}

    @classmethod
    def to_onnx(cls, graph: Graph, columns: Sequence[Column]) -> list[Value]:
        from milliner_models.spec.onnx_graph import ML_DOMAIN

        texts = graph.input(cls.onnx_input, object, ["rows", len(columns)])
        return [
            graph.op(
                "LabelEncoder",
                graph.op("Gather", texts, np.array([place]), axis=1),
                dtype=np.float32,
                domain=ML_DOMAIN,
                keys_strings=["", *column.categories],
                values_floats=[np.nan, *map(float, range(len(column.categories)))],
                default_float=float(cls(column).stand_in),
            )
            for place, column in enumerate(columns)
        ]

    @classmethod
    def onnx_feeder(cls, columns: Sequence[Column]) -> Callable[[Array], Array]:
        # One list holds every column's categories, each column's after a "" for its gaps.
        spellings = [("", *cls(column).names) for column in columns]
        texts = np.array([text for column in spellings for text in column], object)
        starts = np.cumsum([1, *map(len, spellings)])[:-1]
        return lambda codes: texts[np.fmax(codes, -1).astype(np.int64) + starts]

    def preparation(self) -> list[dict[str, object]]:
        return [{"do": "match", "categories": self.column.categories}]

    def made_up_values(self, random: np.random.Generator, count: int) -> Array:
        levels = self.column.levels
        return random.integers(levels, size=count) if levels else np.full(count, np.nan)
