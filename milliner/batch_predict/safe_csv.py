"""CSV that is safe to open in a spreadsheet."""

import io
import json
from collections.abc import Sequence

import polars as pl

from milliner_models.columns.table import is_nested

_FORMULA = r"^\s*[=+\-@＝＋－＠]\s*\S|^[\t\r]"
_NUMBER = r"^\s*[+-]?([0-9][0-9.,]*|\.[0-9]+)([eE][+-]?[0-9]+)?%?\s*$"


def csv_bytes(columns: Sequence[pl.Series], header: bool) -> bytes:
    """Text that a spreadsheet would run as a formula is written after an apostrophe."""
    file = io.BytesIO()
    if header:
        names = _inert(pl.Series([column.name for column in columns]))
        names.to_frame().transpose().write_csv(file, include_header=False)
    frame = pl.DataFrame([_inert(cells).alias(str(place)) for place, cells in enumerate(columns)])
    frame.write_csv(file, include_header=False)
    return file.getvalue()


def _inert(column: pl.Series) -> pl.Series:
    if is_nested(column) or column.dtype == pl.Duration:
        texts = [None if cell is None else _as_text(cell) for cell in column.to_list()]
        column = pl.Series(texts, dtype=pl.String)
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    column = column.cast(pl.String)
    risky = column.str.contains(_FORMULA)
    if not risky.any():
        return column
    return ("'" + column).zip_with(risky & ~column.str.contains(_NUMBER), column)


def _as_text(cell: object) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return cell.hex() if isinstance(cell, bytes) else str(cell)
