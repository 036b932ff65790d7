"""What a cell looks like, as far as a file's layout depends on it. The columns give its meaning."""

import re

from milliner_models.columns.matching import fold, fold_name
from milliner_models.columns.table import Wanted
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


def is_category(name: str, word: str, wanted: Wanted) -> bool:
    """Whether the model knows the word as a value of that column."""
    named = (column for column in wanted.columns if fold_name(column.name) == fold_name(name))
    return any(fold(word) in map(fold, column.categories) for column in named)
