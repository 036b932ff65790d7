"""A single cell, whichever library's value it is. Imports nothing heavy."""

import math
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from milliner_models.columns.matching import as_category


class UnreadableCell(ValueError):
    """Its message goes on from the cell: "is not a number". The caller says where that was."""


def is_array(rows: object) -> bool:
    return hasattr(rows, "dtype") and hasattr(rows, "ndim")


def has_masked_cells(array: Any) -> bool:
    """Of NumPy's masked arrays. `tolist` gives None for these gaps, and `asarray` loses them."""
    return hasattr(array, "filled") and not array.dtype.names and bool(array.mask.any())


def plain_cell(cell: Any) -> Any:
    """A single value as JSON would give it, with None for every kind of gap."""
    if cell is None or type(cell) in (str, int, bool):
        return cell
    if is_array(cell) and not cell.ndim:
        if has_masked_cells(cell):
            return None
        kind = getattr(cell.dtype, "kind", "")
        cell = (cell.astype(f"{kind}8[us]") if kind in ("m", "M") else cell).item()
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, float | Decimal):
        return None if math.isnan(cell) else float(cell)
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return cell.isoformat() if isinstance(cell, date | time) else cell


def cell_text(cell: Any) -> str:
    """A single value as a CSV file would spell it, or UnreadableCell."""
    if is_array(cell) and not cell.ndim and getattr(cell.dtype, "kind", "") == "f":
        # By way of text, since float32's 0.1 widens to 0.10000000149.
        cell = None if has_masked_cells(cell) else float(str(cell))
    cell = plain_cell(cell)
    if cell is None:
        return ""
    if not isinstance(cell, str | int | float):
        raise UnreadableCell("is not a single value")
    return as_category(cell)
