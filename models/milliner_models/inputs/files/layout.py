"""What the first lines of a CSV file show: its separator, its header, its columns of numbers."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from milliner_models.columns.matching import fold_name
from milliner_models.columns.table import Wanted
from milliner_models.errors import InvalidInput
from milliner_models.inputs import limits
from milliner_models.inputs.files.header import SEARCHED_ROWS, find_header
from milliner_models.inputs.files.text import ENCODING_ADVICE

if TYPE_CHECKING:
    from _csv import Reader

# On a tie the first wins: commas are the likeliest to be part of a value.
_SEPARATORS = "\t;|,"
_EXCEL_HINT = re.compile(rb'"?sep=([\t -~])"?[,;\t]*\n', re.IGNORECASE)
_SAMPLE_BYTES = 1 << 16
# These search a column's cells, each of which ends in a line feed.
_PLAIN_NUMBERS = re.compile(r"(?:-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?\n|\n)*+")
_DECIMAL_POINT = re.compile(r"\b0\.0*[1-9]|\.(?![0-9]{3}\n)0*[1-9]")

csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.ROW_BYTES))


class CsvLayout(NamedTuple):
    separator: str
    names: list[str]
    # How many lines come before the data.
    lines: int
    first_rows: list[list[str]]


def find_layout(block: bytes, expected: Collection[str]) -> CsvLayout:
    hint = _EXCEL_HINT.match(block)
    start = hint.end() if hint else 0
    end = block.find(b"\n", block.find(b"\n", start + _SAMPLE_BYTES) + 1)
    sample = block[start : end + 1 if end > _SAMPLE_BYTES else None].decode()
    if "\0" in sample.partition("\n")[0]:
        raise InvalidInput(
            f"The file is not CSV, TSV, Excel, Parquet or JSON Lines. {ENCODING_ADVICE}",
            code="unreadable_table",
        )
    readings = []
    present = [separator for separator in _SEPARATORS if separator in sample]
    for separator in hint[1].decode() if hint else present or ",":
        reader = records(sample, separator)
        numbered = [(row, reader.line_num) for row in islice(reader, SEARCHED_ROWS)]
        rows = [row for row, _ in numbered]
        if header := find_header(rows, expected):
            names = [name.strip() for name in rows[header.row]]
            lines = numbered[header.row][1] + bool(hint)
            merit = (header.matches, header.evenness, -header.row)
            readings.append((merit, CsvLayout(separator, names, lines, rows[header.row + 1 :])))
    if not readings:
        raise InvalidInput("The table is empty: it has no header row.", code="unreadable_table")
    return max(readings, key=lambda reading: reading[0])[1]


def records(text: str, separator: str) -> "Reader":
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def number_columns(layout: CsvLayout, wanted: Wanted) -> tuple[list[int], list[int]]:
    """The places of the columns that start with plain numbers, and whose spelling may be lost.

    First come those that show a point which cannot mark thousands, then other `numeric` ones.
    """
    decimal: list[int] = []
    others: list[int] = []
    if wanted.numeric is None:
        return decimal, others
    spelt = {fold_name(name) for name in wanted.names if name not in wanted.numeric}
    rows = [row for row in layout.first_rows if len(row) == len(layout.names)]
    for place, (name, *cells) in enumerate(zip(layout.names, *rows, strict=True)):
        text = "\n".join([*cells, ""])
        if _PLAIN_NUMBERS.fullmatch(text) and not (spelt and fold_name(name) in spelt):
            if _DECIMAL_POINT.search(text):
                decimal.append(place)
            elif name in wanted.numeric:
                others.append(place)
    return decimal, others
