"""The type `text`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from milliner_models.columns.base import ColumnType
from milliner_models.columns.cells import cell_text
from milliner_models.columns.text.code_points import onnx_inputs
from milliner_models.columns.text.grammar import LONGEST_TEXT, TEXT_GAPS, clean_text
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column

if TYPE_CHECKING:
    import polars as pl

    from milliner_models.columns.inference import Hints, TypedColumn
    from milliner_models.columns.table import Table
    from milliner_models.spec.onnx_graph import Graph, Value

_TEXT_AND_CUT = np.dtype([("text", object), ("is_cut", bool)])


class TextColumn(ColumnType):
    """Its value is the text's length. The text goes beside it, in the rows' block of texts."""

    tensor_name = onnx_input = "texts"
    takes_scalars_as_text = True

    @classmethod
    def reinterpret(cls, typed: TypedColumn, table: Table) -> TypedColumn | None:
        from milliner_models.columns.text.inference import is_free_text

        return cls.coerce(typed.cells, table) if is_free_text(typed) else None

    @classmethod
    def coerce(cls, cells: pl.Series, table: Table) -> TypedColumn:
        from milliner_models.columns.inference import TypedColumn

        return TypedColumn(cells, "text")

    @classmethod
    def describe(cls, typed: TypedColumn, hints: Hints, notes: list[str]) -> tuple[Column, Array]:
        """Gives the texts in place of their values. There is no example: it would be someone's."""
        from milliner_models.columns.table import counted, shown

        texts, cut = cls.read_texts_and_cuts(typed.cells)
        if len(cut):
            notes.append(
                f"In {shown(typed.cells.name)}, only the first {LONGEST_TEXT:,} characters of "
                f"{counted(len(cut), 'text')} are read."
            )
        had_gaps = bool(np.isnan(cls.lengths(texts)).any())
        return Column(typed.cells.name, "text", had_gaps, had_gaps), texts

    @staticmethod
    def read_text(cell: Any) -> str:
        """Trimmed, composed and cut, with "" for a gap. Or UnreadableCell."""
        return clean_text(cell if type(cell) is str else cell_text(cell))[0]

    @staticmethod
    def read_texts_and_cuts(cells: pl.Series) -> tuple[Array, Array]:
        """What `read_text` gives for each, and the rows that were cut. Equal cells share a str."""
        from milliner_models.columns.table import distinct

        spellings, places = distinct(cells)
        read = np.fromiter(map(clean_text, spellings), _TEXT_AND_CUT, len(spellings))
        return read["text"][places], np.flatnonzero(read["is_cut"][places])

    @staticmethod
    def lengths(texts: Array) -> Array:
        """The values of texts that have been read."""
        lengths = np.fromiter(map(len, texts.flat), np.float32, texts.size).reshape(texts.shape)
        return np.where(lengths > 0, lengths, np.float32(np.nan))

    def read_cell(self, cell: Any) -> float:
        return len(self.read_text(cell)) or math.nan

    def read_column(self, cells: pl.Series, table: Table) -> Array:
        from milliner_models.columns.table import check_flat

        check_flat(cells, table)
        return self.lengths(self.read_texts_and_cuts(cells)[0])

    def show(self, value: np.float32) -> str:
        return f"a text of length {value:,.0f}"

    def to_cells(self, values: Array) -> pl.Series:
        """As with `describe`, the texts stand in place of their values."""
        import polars as pl

        return pl.Series(self.column.name, values.tolist(), pl.String)

    @property
    def example(self) -> str:
        return "Any text"

    def json_schema(self) -> dict[str, Any]:
        description = f"Free text, of which the first {LONGEST_TEXT:,} characters are read."
        return {"type": ["string", "null"], "description": description}

    @classmethod
    def to_onnx(cls, graph: Graph, columns: Sequence[Column]) -> list[Value]:
        """The values only hold the columns' places: the step that reads the texts drops them."""
        return [onnx_inputs(graph, len(columns))[1]]

    def preparation(self) -> list[dict[str, object]]:
        return [{"do": "tokenize", "longest": LONGEST_TEXT, "gaps": sorted(TEXT_GAPS)}]

    def made_up_values(self, random: np.random.Generator, count: int) -> Array:
        """Gaps, since a length is made with its text."""
        return np.full(count, np.nan)
