"""The sheet of a workbook that holds the table."""

import io
import logging
import zipfile
import zlib
from collections.abc import Collection, Iterator
from functools import partial

import fastexcel
import numpy as np
import polars as pl

from milliner_models.columns.table import Habits, Table
from milliner_models.errors import InvalidInput
from milliner_models.inputs import limits
from milliner_models.inputs.files.header import SEARCHED_ROWS, Header, check_header, find_header

# A cell's place, unless it is empty and so closes its own tag.
_CELL = r"""\sr=["']([A-Za-z]+)([0-9]+)["'][^<>/]*>"""
# A sheet with no cell past column Z or row 999,999 is within the limit.
_FAR = r"""\sr=["']([A-Za-z]{2}|[A-Za-z][0-9]{7})"""
_ROUNDED = r"^-?0$|^-?[0-9]+\.[0-9]{7,9}$"
_OTHER_ZIPS = {
    "content.xml": "an OpenDocument file (.ods)",
    "xl/workbook.bin": "a binary workbook (.xlsb)",
    "Index/Document.iwa": "a Numbers file",
}

# It warns of every empty column.
logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)


def workbook_table(content: bytes, expected: Collection[str], habits: Habits) -> Table:
    """From the first visible sheet that has the most of the expected names."""
    try:
        if content.startswith(b"PK"):
            _check_size(zipfile.ZipFile(io.BytesIO(content)))
        workbook = fastexcel.read_excel(content)
        sheet, header, (names, *rows) = _best_sheet(workbook, expected)
        check_header(names, rows, expected)
        cells = _cells(workbook, sheet, header.row + 1)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInput(
            f"The file is not a readable Excel workbook ({cause}).", code="unreadable_table"
        ) from error
    columns = [
        _whole_if_so(column).alias(name.strip()) for column, name in zip(cells, names, strict=True)
    ]
    return Table(columns, cells.height, habits, lines=np.arange(cells.height) + header.row + 2)


def _cells(workbook: fastexcel.ExcelReader, sheet: str, skipped: int) -> pl.DataFrame:
    load = partial(workbook.load_sheet, sheet, header_row=None, skip_rows=skipped)
    cells = load(schema_sample_rows=None).to_polars()
    # A number that shares its column with text comes as text, rounded to nine decimals.
    texts = cells.select(pl.col(pl.String))
    if not (rounded := [text for text in texts if text.str.contains(_ROUNDED).any()]):
        return cells
    numbers = load(dtypes="float").to_polars()
    return cells.with_columns(
        pl.when(text.str.contains(_ROUNDED) & (exact != text.cast(pl.Float64, strict=False)))
        .then(exact.cast(pl.String))
        .otherwise(text)
        for text, exact in ((text, numbers[text.name]) for text in rounded)
    )


def _whole_if_so(column: pl.Series) -> pl.Series:
    """A sheet holds only floats, but its id 7 should not come out as 7.0."""
    whole = column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**53)).all()
    return column.cast(pl.Int64) if whole else column


def _check_size(archive: zipfile.ZipFile) -> None:
    if "xl/workbook.xml" not in archive.namelist():
        known = (_OTHER_ZIPS[name] for name in archive.namelist() if name in _OTHER_ZIPS)
        raise InvalidInput(
            f"The file is {next(known, 'a zip archive')} but no .xlsx workbook. "
            "Unpack it, or save it as .xlsx.",
            code="unreadable_table",
        )
    unpacked = sum(member.file_size for member in archive.infolist())
    limits.check(unpacked, limits.WORKBOOK_BYTES, "bytes when unpacked")
    for name in archive.namelist():
        if "sheet" in name.lower() and any(t.str.contains(_FAR)[0] for t in _texts(archive, name)):
            area = _area(_texts(archive, name))
            limits.check(area, limits.PADDED_CELLS, "cells up to a sheet's last one")


def _texts(archive: zipfile.ZipFile, name: str) -> Iterator[pl.Series]:
    """A member in pieces that overlap, each as one cell for Polars to search."""
    with archive.open(name) as member:
        tail = b""
        while block := member.read(1 << 22):
            yield pl.Series([(tail + block).decode("latin-1")])
            tail = block[-200:]


def _area(texts: Iterator[pl.Series]) -> int:
    """A sheet is loaded as a full rectangle, so one stray cell in a far corner can fill memory."""
    rows, columns = 0, 0
    for text in texts:
        places = text.str.extract_all(_CELL)[0].str.extract_groups(_CELL).struct
        rows = max([rows, *places[1].cast(pl.Float64).clip(0, 2**32).cast(pl.Int64).top_k(1)])
        columns = max([columns, *map(_column_number, places[0].str.head(8).unique())])
    return rows * columns


def _column_number(letters: str) -> int:
    return sum((int(letter, 36) - 9) * 26**power for power, letter in enumerate(letters[::-1]))


def _best_sheet(
    workbook: fastexcel.ExcelReader, expected: Collection[str]
) -> tuple[str, Header, list[list[str]]]:
    """Its name, its header, and its first rows from the header on."""
    found = []
    for name in workbook.sheet_names:
        sheet = workbook.load_sheet(
            name, header_row=None, skip_rows=0, n_rows=SEARCHED_ROWS, dtypes="string"
        )
        rows = [[cell or "" for cell in row] for row in sheet.to_polars().iter_rows()]
        if sheet.visible == "visible" and (header := find_header(rows, expected)):
            found.append((name, header, rows[header.row :]))
            if header.matches == len(expected):
                break
    if not found:
        raise InvalidInput("The workbook has no sheet with a table.", code="unreadable_table")
    return max(found, key=lambda sheet: sheet[1].matches)
