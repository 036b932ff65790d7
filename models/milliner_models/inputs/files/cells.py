"""What a cell looks like, as far as a file's layout depends on it. The columns give its meaning."""

import re

from milliner_models.columns.matching import fold
from milliner_models.columns.words import GAPS

_AMOUNT = re.compile(r"\s*([A-Z]{3} )?\W*\d")


def is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def is_amount(cell: str) -> bool:
    """Whether it starts as a number or a date does: `-3`, `$5`, `39 mm`, `2024-03-01`."""
    return bool(_AMOUNT.match(cell))


def is_word(cell: str) -> bool:
    """Whether it is neither an amount nor a gap."""
    return not is_amount(cell) and fold(cell) not in GAPS
