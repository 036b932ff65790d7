"""The type `text`."""

from __future__ import annotations

import math
import re
import unicodedata
from typing import TYPE_CHECKING, Any

import numpy as np

from milliner_models.columns.base import ColumnType
from milliner_models.columns.cells import cell_text
from milliner_models.columns.words import SURE_GAPS
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column

if TYPE_CHECKING:
    import polars as pl

    from milliner_models.columns.inference import Hints, TypedColumn
    from milliner_models.columns.table import Table

LONGEST_TEXT = 5000

# `?`, `None` and `missing` are things that people write.
_GAPS = SURE_GAPS - {"?"} | {"na"}
_LONGEST_GAP = max(map(len, _GAPS))
# Composing leaves at least a quarter of the characters, so what lies further on is never kept.
_LONGEST_DECOMPOSED = 4 * (LONGEST_TEXT + 1)
_NOT_CHARACTERS = re.compile("[\0\ud800-\udfff]")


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

        texts = cls.read_texts(typed.cells)
        lengths = cls.lengths(texts)
        if cut := int(np.count_nonzero(lengths == LONGEST_TEXT)):
            notes.append(
                f"In {shown(typed.cells.name)}, only the first {LONGEST_TEXT:,} characters of "
                f"{counted(cut, 'text')} are read."
            )
        had_gaps = bool(np.isnan(lengths).any())
        return Column(typed.cells.name, "text", had_gaps, had_gaps), texts

    @staticmethod
    def read_text(cell: Any) -> str:
        """Trimmed, composed and cut, with "" for a gap. Or UnreadableCell."""
        text = (cell if type(cell) is str else cell_text(cell)).strip()
        if len(text) <= _LONGEST_GAP and text.lower() in _GAPS:
            return ""
        if not text.isascii() or "\0" in text:
            text = _NOT_CHARACTERS.sub("\ufffd", text[:_LONGEST_DECOMPOSED])
            text = unicodedata.normalize("NFC", text)
        return text[:LONGEST_TEXT]

    @classmethod
    def read_texts(cls, cells: pl.Series) -> Array:
        """What `read_text` gives for each. Equal cells share one object."""
        from milliner_models.columns.table import distinct

        texts, places = distinct(cells)
        return np.fromiter(map(cls.read_text, texts), object, len(texts))[places]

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
        return self.lengths(self.read_texts(cells))

    def json_schema(self) -> dict[str, Any]:
        description = f"Free text, of which the first {LONGEST_TEXT:,} characters are read."
        return {"type": ["string", "null"], "description": description}
