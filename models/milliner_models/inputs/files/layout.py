"""What the first lines of a CSV file show: its separator, its header, its columns of numbers."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from milliner_models.columns.matching import fold_name
from milliner_models.columns.number.versions import may_be_versions
from milliner_models.columns.table import Wanted
from milliner_models.errors import InvalidInput
from milliner_models.inputs import limits
from milliner_models.inputs.files.header import SEARCHED_ROWS, check_header, find_header
from milliner_models.inputs.files.text import count
from milliner_models.system.memory import reserve

if TYPE_CHECKING:
    from _csv import Reader

# On a tie the first wins: commas are the likeliest to be part of a value.
_SEPARATORS = "\t;|,"
# Stands for the separator in a file of one text, whose commas are text. No line keeps a NUL.
WHOLE_LINES = "\0"
# A text's name alone on a line is a title, and no header, if the rows are more even than this.
_EVEN_ENOUGH = 0.9
_EXCEL_HINT = re.compile(rb'"?sep=([\t -~])"?[,;\t]*(\r\n?|\n)', re.IGNORECASE)
_SAMPLE_BYTES = 1 << 16
# What Python spends on a cell of the sample, over all its readings.
_CELL_BYTES = 256
# These search a column's cells, each of which ends in a line feed.
_PLAIN_NUMBERS = re.compile(r"(?:-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?\n|\n)*+")
_DECIMAL_POINT = re.compile(r"\b0\.0*[1-9]|\.(?![0-9]{3}\n)0*[1-9]")

csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.ROW_BYTES))


class EmptyFile(InvalidInput):
    code = "unreadable_table"


class CsvLayout(NamedTuple):
    separator: str
    names: list[str]
    # How many lines and bytes come before the data.
    lines: int
    size: int
    first_rows: list[list[str]]
    # Where a value may hold a comma, a point may mark thousands.
    may_hold_commas: bool
    # The first lines as they were written, from the header on.
    sample: str


def find_layout(block: bytes, wanted: Wanted) -> CsvLayout:
    hint = _EXCEL_HINT.match(block)
    start = hint.end() if hint else 0
    end = block.find(b"\n", block.find(b"\n", start + _SAMPLE_BYTES) + 1)
    first_lines = block[start : end + 1 if end > _SAMPLE_BYTES else None]
    cells = sum(count(first_lines, mark) for mark in f"{_SEPARATORS}\r\n")
    reserve(16 * len(first_lines) + _CELL_BYTES * cells, f"{cells:,} cells in its first lines")
    sample = first_lines.decode()
    lines = io.StringIO(sample, newline="").readlines()
    if lines and "\0" in lines[0]:
        raise InvalidInput(
            "The file is not CSV, TSV, Excel, Parquet or JSON. "
            "If it is a table in another encoding, name that with --encoding.",
            code="unreadable_table",
        )
    readings = []
    present = [separator for separator in _SEPARATORS if separator in sample]
    separators = [*(hint[1].decode() if hint else present or ",")]
    for separator in [*separators, WHOLE_LINES] if wanted.texts else separators:
        reader = records(lines, separator)
        numbered = [(row, reader.line_num) for row in islice(reader, SEARCHED_ROWS)]
        rows = [row for row, _ in numbered]
        if header := find_header(rows, wanted.names):
            names, above = [name.strip() for name in rows[header.row]], numbered[header.row][1]
            evenness = header.evenness
            if separator == WHOLE_LINES:
                if len(names) > 1 or fold_name(names[0]) not in wanted.texts:
                    continue
                evenness = _EVEN_ENOUGH
            elif wanted.texts and header.row and f"{separator} " in lines[above - 1]:
                evenness *= _EVEN_ENOUGH  # It may be prose that has the name among its words.
            size = start + len("".join(lines[:above]).encode())
            below, commas = rows[header.row + 1 :], separator != "," or '"' in sample
            written = "".join(lines[above - 1 :])
            layout = CsvLayout(separator, names, above + bool(hint), size, below, commas, written)
            readings.append(((header.matches, evenness, -header.row), layout))
    if not readings:
        raise EmptyFile("The table is empty: it has no header row.")
    layout = max(readings, key=lambda reading: reading[0])[1]
    check_header(layout.names, layout.first_rows, wanted.names)
    return layout


def records(lines: Iterable[str], separator: str) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def number_columns(layout: CsvLayout, wanted: Wanted) -> list[int]:
    """The places of the columns that start with plain numbers, and whose spelling may be lost.

    Unless it is known to be `numeric`, a column must show a point that cannot mark thousands.
    """
    if wanted.numeric is None:
        return []
    spelt = {fold_name(name) for name in wanted.names if name not in wanted.numeric}
    rows = [row for row in layout.first_rows if len(row) == len(layout.names)]
    places = []
    for place, (name, *cells) in enumerate(zip(layout.names, *rows, strict=True)):
        text = "\n".join([*cells, ""])
        if not _PLAIN_NUMBERS.fullmatch(text) or (spelt and fold_name(name) in spelt):
            continue
        if (name in wanted.numeric and not layout.may_hold_commas) or (
            _DECIMAL_POINT.search(text) and not may_be_versions(name, text.split())
        ):
            places.append(place)
    return places
