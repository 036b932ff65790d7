"""The sheet of a workbook that holds the table."""

import io
import zipfile
from collections.abc import Collection

import fastexcel
import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.tables import limits
from milliner_models.tables.header import SEARCHED_ROWS, Header, find_header
from milliner_models.tables.table import Table


def workbook_table(content: bytes, expected: Collection[str]) -> Table:
    """From the first visible sheet that has the most of the expected names."""
    try:
        if content.startswith(b"PK"):
            _check_size(zipfile.ZipFile(io.BytesIO(content)))
        workbook = fastexcel.read_excel(content)
        sheet, header, names = _best_sheet(workbook, expected)
        frame = workbook.load_sheet(
            sheet, header_row=None, skip_rows=header.row + 1, schema_sample_rows=None
        ).to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInput(
            f"The file is not a readable Excel workbook ({cause}).", code="unreadable_table"
        ) from error
    columns = [column.alias(name.strip()) for column, name in zip(frame, names, strict=True)]
    return Table(columns, frame.height, lines=np.arange(frame.height) + header.row + 2)


def _check_size(archive: zipfile.ZipFile) -> None:
    unpacked = sum(member.file_size for member in archive.infolist())
    limits.check(unpacked, limits.WORKBOOK_BYTES, "bytes when unpacked")


def _best_sheet(
    workbook: fastexcel.ExcelReader, expected: Collection[str]
) -> tuple[str, Header, list[str]]:
    found = []
    for name in workbook.sheet_names:
        sheet = workbook.load_sheet(
            name, header_row=None, skip_rows=0, n_rows=SEARCHED_ROWS, dtypes="string"
        )
        rows = [[cell or "" for cell in row] for row in sheet.to_polars().iter_rows()]
        if sheet.visible == "visible" and (header := find_header(rows, expected)):
            found.append((name, header, rows[header.row]))
            if header.matches == len(expected):
                break
    if not found:
        raise InvalidInput("The workbook has no sheet with a table.", code="unreadable_table")
    return max(found, key=lambda sheet: sheet[1].matches)
