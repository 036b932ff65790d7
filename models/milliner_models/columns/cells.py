"""A single cell, whichever library's value it is. Imports nothing heavy."""

import math
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any


class UnreadableCell(ValueError):
    """Its message goes on from the cell: "is not a number". The caller says where that was."""


def is_array(rows: object) -> bool:
    return hasattr(rows, "dtype") and hasattr(rows, "ndim")


def plain_cell(cell: Any) -> Any:
    """A single value as JSON would give it, with None for every kind of gap."""
    if cell is None or type(cell) in (str, int, bool):
        return cell
    if is_array(cell) and not cell.ndim:
        kind = getattr(cell.dtype, "kind", "")
        cell = (cell.astype(f"{kind}8[us]") if kind in ("m", "M") else cell).item()
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, float | Decimal):
        return None if math.isnan(cell) else float(cell)
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return cell.isoformat() if isinstance(cell, date | time) else cell
