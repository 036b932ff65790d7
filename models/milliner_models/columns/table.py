"""Rows as they were saved, before any column is given a meaning."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from milliner_models.columns.matching import as_category, as_text, fold_name
from milliner_models.columns.words import GAPS
from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column

_WITHIN_INT64 = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32}


class Wanted(NamedTuple):
    """What is known of a file's columns before it is read."""

    # These help to find the header among titles, and the sheet in a workbook.
    names: Collection[str] = ()
    # Those of them whose spelling need not be kept, which lets numbers be read faster. The same
    # then goes for every column that is not named. None keeps all spellings.
    numeric: Collection[str] | None = None
    # The model's own, if there is one. Its categories tell a row named `Total` from totals.
    columns: Sequence[Column] = ()
    # Whether a cell may be a list, as an imported model's tensor is.
    takes_lists: bool = False

    @property
    def texts(self) -> set[str]:
        """The folded names of the model's columns of free text."""
        return {fold_name(column.name) for column in self.columns if column.type == "text"}


@dataclass
class Habits:
    """What a file has shown of how it writes values. All its chunks share one."""

    # None for a source that has types of its own.
    separator: str | None = None
    # How many columns show each decimal mark, once that has been asked.
    decimal_marks: Counter[str | None] | None = None
    # For a model with no spelling: each column's order of dates, once its cells have shown it, and
    # the columns that have shown another decimal mark than the separator suggests.
    date_orders: dict[str, str] = field(default_factory=dict)
    with_other_marks: set[str] = field(default_factory=set)
    # What the user should be told of rows that were passed over.
    notes: list[str] = field(default_factory=list)
    empty_rows: int = 0
    # In a file of one text, the lines that start a quoted text which may be several.
    joined_lines: list[int] = field(default_factory=list)
    # For a table in parts, the first row and the name of each.
    parts: list[tuple[int, str]] = field(default_factory=list)
    # Whether even a row of nothing but gaps was plainly written as a row.
    explicit_rows: bool = False
    # The columns of numbers that a data frame declares to be categories.
    categorical: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Table:
    """A whole table or a chunk of one. Each series bears its header, and headers may repeat."""

    columns: list[pl.Series]
    height: int
    habits: Habits = field(default_factory=Habits)
    first_row: int = 0
    # Where each row stands in its file, from 1, if the file has lines.
    lines: Array | None = None

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def filter(self, kept: Array) -> "Table":
        mask = pl.Series(kept)
        return replace(
            self,
            columns=[column.filter(mask) for column in self.columns],
            height=int(kept.sum()),
            lines=None if self.lines is None else self.lines[kept],
        )

    def head(self, height: int) -> "Table":
        return self._slice(0, height)

    def pieces(self, most_rows: int) -> Iterator["Table"]:
        """At least one."""
        starts = range(0, max(self.height, 1), most_rows)
        return (self._slice(start, min(most_rows, self.height - start)) for start in starts)

    def _slice(self, start: int, height: int) -> "Table":
        if height == self.height:
            return self
        columns = [column.slice(start, height) for column in self.columns]
        lines = None if self.lines is None else self.lines[start : start + height]
        return Table(columns, height, self.habits, self.first_row + start, lines)

    def bad_value(self, column: pl.Series, row: int, problem: str) -> InvalidInput:
        """The error for one cell. `problem` goes on from "which"."""
        row = int(row)
        place = [] if self.lines is None else [f"line {self.lines[row]}"]
        place += [name for first, name in self.habits.parts if first <= self.first_row + row][-1:]
        line = f" ({' of '.join(place)})" if place else ""
        return InvalidInput(
            f"Row {self.first_row + row}{line}: {shown(column.name)} is {shown(column[row])}, "
            f"which {problem}",
            code="invalid_value",
            row=self.first_row + row,
            field=column.name,
        )

    @staticmethod
    def join(chunks: Sequence["Table"]) -> "Table":
        """Chunks of one source, of which later ones may have more columns."""
        if len(chunks) == 1:
            return chunks[0]
        columns = [
            _joined([chunk._column(place) for chunk in chunks]).alias(name)
            for place, name in enumerate(chunks[-1].names)
        ]
        lines = [chunk.lines for chunk in chunks if chunk.lines is not None]
        height = sum(chunk.height for chunk in chunks)
        numbers = np.concatenate(lines) if len(lines) == len(chunks) else None
        return Table(columns, height, chunks[0].habits, chunks[0].first_row, numbers)

    def _column(self, place: int) -> pl.Series:
        return self.columns[place] if place < len(self.columns) else nulls(self.height)


def _joined(parts: list[pl.Series]) -> pl.Series:
    if (dtype := parts[0].dtype) != pl.Object and all(part.dtype == dtype for part in parts[1:]):
        return pl.concat(parts)
    # A part with nothing but gaps has whatever type its writer gave it.
    parts = [part if part.null_count() < len(part) else nulls(len(part)) for part in parts]
    types = {part.dtype for part in parts} - {pl.Null()}
    if pl.Object() in types or (len(types) > 1 and any(map(is_nested, parts))):
        return pl.Series([cell for part in parts for cell in part.to_list()], dtype=pl.Object)
    if len(types) > 1 and all(type == pl.Duration for type in types):
        types = {pl.Duration("us")}
    if len(types) > 1 and all(type.is_integer() for type in types):
        # float64 would merge long identifiers.
        types = {pl.Int64() if types <= _WITHIN_INT64 else pl.String()}
    if len(types) > 1:
        types = {pl.Float64() if all(type.is_numeric() for type in types) else pl.String()}
    common = types.pop() if types else pl.Null()
    return pl.concat(
        [as_texts(part) if common == pl.String else part.cast(common) for part in parts]
    )


def as_texts(column: pl.Series) -> pl.Series:
    """For typed cells that are to stand among texts, and must keep their meaning there."""
    if not column.dtype.is_float():
        return column.cast(pl.String)
    texts = [None if value is None else as_text(value) for value in column.fill_nan(None)]
    return pl.Series(column.name, texts, pl.String)


def nulls(height: int) -> pl.Series:
    return pl.Series([None]).new_from_index(0, height)


def distinct(column: pl.Series) -> tuple[list[str], Array]:
    """The different texts of a column, with "" for a gap, and each row's place among them."""
    if column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif not (column.dtype.is_integer() or column.dtype == pl.Boolean):
        column = column.cast(pl.String)
    if column.dtype == pl.String:
        levels = pl.Categories.random()
        coded = column.cast(pl.Categorical(levels))
        texts, places = levels.to_series().to_list(), coded.to_physical()
    else:
        values = column.unique().drop_nulls()
        if column.dtype == pl.Float32:
            # By way of text, since float32's 0.1 widens to 0.10000000149.
            texts = [as_category(float(text)) for text in values.cast(pl.String)]
        else:
            texts = [as_category(value) for value in values.to_list()]
        if not texts:
            return [""], np.zeros(len(column), np.uint32)
        places = column.replace_strict(values, np.arange(len(values)), return_dtype=pl.UInt32)
    if column.has_nulls():
        return [*texts, ""], places.fill_null(len(texts)).to_numpy()
    return texts, places.to_numpy()


def is_nested(column: pl.Series) -> bool:
    """Whether cells hold lists, objects or bytes, which no column of a model can."""
    return column.dtype.is_nested() or isinstance(column.dtype, pl.Object | pl.Binary)


def is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def is_gap(texts: pl.Series) -> Array:
    return texts.str.strip_chars().str.to_lowercase().is_in(GAPS).fill_null(True).to_numpy()


def check_flat(cells: pl.Series, table: Table) -> None:
    if is_nested(cells) and len(cells):
        row = int(cells.is_not_null().to_numpy().argmax())
        raise table.bad_value(cells, row, "is not a single value.")


def shown(value: object) -> str:
    """A user's value, short enough for a message."""
    text = str(value.to_list() if isinstance(value, pl.Series) else value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
