"""The column of a table that names pictures or recordings.

Only commands and Python calls come here. A server never opens a path that a request names.
"""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from milliner_models.columns.inference import spread
from milliner_models.columns.table import Table, Wanted, distinct, is_nested, is_text, shown
from milliner_models.errors import InvalidInput, NotFound, listed
from milliner_models.inputs.files.reader import read_table
from milliner_models.inputs.media.locating import Located, Locator, has_media_extension
from milliner_models.inputs.names import find_columns, pick_columns

_LONGEST_NAME = 255


class FileColumn(NamedTuple):
    cells: pl.Series
    # For each row, its cell as it is written.
    names: list[str]
    located: Located

    @property
    def found(self) -> int:
        return sum(map(bool, self.located.files))

    def problem(self, row: int) -> str | None:
        """Why the row has no file. It goes on from "which"."""
        if not self.names[row]:
            return "names no file"
        if len(files := self.located.files[row]) > 1:
            return f"may be {listed(files, 3, ' or ')}"
        return None if files else f"is not in {Path(self.located.folder).absolute()}"

    def paths(self, table: Table) -> list[str]:
        """A file for every row."""
        if lacking := [row for row, files in enumerate(self.located.files) if len(files) != 1]:
            others = [shown(self.names[row]) for row in lacking[1:]]
            more = f" Nor are there files for {listed(others, 12)}." if others else ""
            raise table.bad_value(self.cells, lacking[0], f"{self.problem(lacking[0])}.{more}")
        return [files[0] for files in self.located.files]

    def check(self) -> None:
        name, (_, folder, rivals) = shown(self.cells.name), self.located
        if rivals:
            raise InvalidInput(
                f"The names in {name} fit files in {listed([folder, *rivals], 4)}. Write the "
                "folder in the table too."
            )
        if not self.found:
            some = listed([shown(each) for each in self.names if each], 3) or "nothing"
            raise NotFound(
                f"None of the files in {name} is in or under {Path(folder).absolute()}: it names "
                f"{some}. A path starts from the table's folder, and nothing is downloaded.",
                code="file_not_found",
            )


def read_file_table(
    data: Any,
    named: str | None = None,
    encoding: str | None = None,
    spared: Collection[str] = (),
    may_lack: bool = False,
) -> tuple[Table, FileColumn]:
    """For a model that takes files. `spared` are columns with another use. With `may_lack`, a
    table without the `named` column is searched for another.
    """
    table = read_table(data, Wanted([*spared, *filter(None, [named])]), encoding)
    if not table.height:
        raise InvalidInput("The table has a header but no rows.")
    if named and may_lack and find_columns(table.names, [named]) == [None]:
        named = None
    others = [cells for cells in table.columns if cells.name not in spared]
    candidates = pick_columns(table, [named], "--files") if named else others
    column = find_file_column(candidates, data, is_named=bool(named))
    if column is None and not named:
        column = find_file_column([c for c in table.columns if c.name in spared], data)
    if column is None:
        raise InvalidInput(
            "This model takes pictures or recordings, and no column of the table names any: it "
            f"has {listed([shown(name) for name in table.names], 12)}.",
            code="no_file_column",
        )
    column.check()
    return table, column


def find_file_column(
    candidates: Sequence[pl.Series], data: Any, is_named: bool = False
) -> FileColumn | None:
    """The one whose files exist; or else one whose names have extensions, though none is found.

    `data` is what the table was read from.
    """
    locator = Locator(Path(data) if isinstance(data, str | os.PathLike) and data != "-" else None)

    def located(cells: pl.Series) -> FileColumn:
        texts, places = distinct(cells)
        names = [texts[place].strip() for place in places.tolist()]
        return FileColumn(cells, names, locator.locate(names))

    plain = [cells for cells in candidates if not is_nested(cells)]
    spelt_out = [located(cells) for cells in plain if is_named or has_file_names(cells)]
    found = [column for column in spelt_out if column.found]
    if not found and not is_named:
        bare = (located(cells) for cells in plain if may_be_stems(cells))
        found = [column for column in bare if 2 * column.found > len(column.names)]
    if any(column.located.files != found[0].located.files for column in found):
        names = " and ".join(shown(column.cells.name) for column in found)
        raise InvalidInput(f"The columns {names} each name files. Choose one with --files.")
    return next(iter(found or spelt_out), None)


def has_file_names(cells: pl.Series) -> bool:
    """By their extensions."""
    texts = _some_texts(cells) if is_text(cells) else []
    return 2 * sum(map(has_media_extension, texts)) > len(texts)


def may_be_stems(cells: pl.Series) -> bool:
    """Whether they could be files' names without extensions, as identifiers could."""
    if cells.dtype.is_float() and (cells % 1 > 0).any():
        return False
    texts = _some_texts(cells) if is_text(cells) or cells.dtype.is_numeric() else []
    names = {text for text in texts if len(text) <= _LONGEST_NAME and text.count(" ") < 3}
    return 2 * len(names) > len(texts) and not has_file_names(cells)


def _some_texts(cells: pl.Series) -> list[str]:
    return [str(cell) for cell in spread(cells).to_list() if cell not in (None, "")]
