"""Names for the rows of a table of outcomes, by which one that is given again is known."""

import contextlib
from collections import Counter

import polars as pl

from milliner_models.columns.matching import fold, fold_name
from milliner_models.columns.table import Table, distinct
from milliner_models.columns.text.grammar import TEXT_GAPS
from milliner_models.inputs.names import find_columns
from milliner_models.journal.journal import digest


def row_ids(table: Table, targets: list[str], rows: list[int]) -> list[str]:
    """From all but the answers, and from no version's schema. Rows that are alike are numbered.

    So a column that the model lacks, such as an order's number, tells two rows apart.
    """
    answers = find_columns(table.names, targets)
    columns = [_spellings(cells) for at, cells in enumerate(table.columns) if at not in answers]
    seen, ids = Counter[str](), []
    for row in rows:
        same = digest(*sorted(filter(None, (cells[row] for cells in columns))))
        seen[same] += 1
        ids.append(f"{same}-{seen[same]}")
    return ids


def _spellings(cells: pl.Series) -> list[bytes]:
    """Each cell with its column's name, however the file was saved. A gap is empty."""

    def spelled(text: str) -> bytes:
        if (text := fold(text)) in TEXT_GAPS:
            return b""
        with contextlib.suppress(ValueError):
            text = repr(float(text)) if "." in text else text
        return f"{fold_name(cells.name)}={text}".encode(errors="replace")

    if cells.dtype.is_nested():
        return [spelled(str(cell)) for cell in cells.to_list()]
    texts, places = distinct(cells)
    spellings = list(map(spelled, texts))
    return [spellings[place] for place in places.tolist()]
