"""Reading a table by a model's schema, with no guess about what a column is."""

import functools
import io
import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from msgspec import structs

from milliner_models.columns.matching import fold_name
from milliner_models.columns.registry import COLUMN_TYPES
from milliner_models.columns.table import Table, Wanted, check_flat, nulls, shown
from milliner_models.columns.text.column import TextColumn
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.inputs.bounds import RowBounds
from milliner_models.inputs.exact_texts import ExactCodes
from milliner_models.inputs.fields import check_absent
from milliner_models.inputs.files.empty_rows import EmptyRows
from milliner_models.inputs.files.nested_columns import flattened
from milliner_models.inputs.files.reader import read_chunks, read_table
from milliner_models.inputs.forms import is_file
from milliner_models.inputs.frames.adapter import as_frame
from milliner_models.inputs.frames.tables import frame_table
from milliner_models.inputs.names import find_columns
from milliner_models.inputs.rows import MAX_WARNINGS, RowDecoder
from milliner_models.inputs.warning_counts import WarningCounts, count_warning
from milliner_models.spec.arrays import Array
from milliner_models.spec.batch import Batch, Notice
from milliner_models.spec.predictions import (
    JOINED_LINES,
    OUT_OF_RANGE,
    TEXT_CUT,
    UNKNOWN_FIELD,
)
from milliner_models.spec.row_blocks import with_texts
from milliner_models.spec.schema import Column, TableInput
from milliner_models.system.memory import reserve, reserved
from milliner_models.system.slices import checkpoint

# Comparing names for near misses is slow.
_MOST_COMPARISONS = 100_000
_REMEMBERED_ENCODERS = 32
# A frame this short is read quicker by rows than by columns.
_FEW_ROWS = 100

# A column's place, a warning's code, and the rows that earn it.
_OddRows: TypeAlias = tuple[int, str, Array]


def wanted_by(columns: Sequence[Column], spelt: Sequence[str] = ()) -> Wanted:
    """A model's columns, and some that keep their spelling even if it takes them as numbers."""
    kept = set(map(fold_name, spelt))
    numbers = (column.name for column in columns if _takes_bare_numbers(column))
    numeric = {name for name in numbers if not kept or fold_name(name) not in kept}
    return Wanted([*spelt, *(column.name for column in columns)], numeric, columns)


def _takes_bare_numbers(column: Column) -> bool:
    """Whether a table's number is this column's value, however the file spelled it."""
    is_plain = column.spelling is None or column.spelling.decimal == "."
    return COLUMN_TYPES[column.type].takes_numbers and is_plain and not column.unit


def _exact_places(wanted: list[str], names: tuple[Any, ...]) -> list[int] | None:
    """None unless each is there as it is spelled, and no other name could be taken for it."""
    texts = all(isinstance(name, str) for name in names)
    if not (texts and {*wanted} <= {*names} and len({*map(fold_name, names)}) == len(names)):
        return None
    return [names.index(name) for name in wanted]


def huge_value(name: str, row: int) -> InvalidInput:
    message = f"Row {row}: {shown(name)} is infinite or too large for float32."
    return InvalidInput(message, code="invalid_value", row=row, field=name)


class Encoder:
    """Any number of threads may use one encoder at once.

    An infinite value, or one beyond float32, is a gap with a warning, unless `refuse_huge`.
    """

    def __init__(self, table: TableInput, refuse_huge: bool = False) -> None:
        self._refuse_huge = refuse_huge
        self.columns = columns = table.columns
        self.names = [column.name for column in columns]
        self.wanted, self.rows = wanted_by(columns), RowDecoder(table)
        numbers = sum(kind.takes_numbers and not kind.doubts_numbers for kind in self.rows.types)
        self._only_numbers = numbers == len(columns)
        others = len(self.rows.exact_texts) + len(self.rows.text_slots)
        self._is_plain = numbers + others == len(columns)
        self._bounds = RowBounds([kind.usual_range for kind in self.rows.types])
        self._had_gaps = np.array([column.had_gaps for column in columns])[:, None]
        # No number can earn a warning from these columns, or need changing.
        self._takes_any_number = all(
            column.float64 and column.had_gaps and not (column.offset or column.range)
            for column in columns
        )
        gappy = all(column.had_gaps or column.optional for column in columns)
        self.empty_rows: EmptyRows = "all" if gappy else "inner"
        self._places_among = functools.lru_cache(1)(functools.partial(_exact_places, self.names))
        self._exact = ExactCodes(self.rows.exact_texts)
        offsets = np.array([column.offset for column in columns])
        self._offsets = offsets if offsets.any() else None

    def encode(
        self, table: Table, counts: WarningCounts | None = None, spared: Collection[str] = ()
    ) -> Batch:
        """`spared` are other columns that the table is known to have, such as the target."""
        cells, unknown = self.select(table, spared)
        values = np.empty((len(cells), table.height), self.rows.dtype)
        exact, slots = self._exact.find(cells), self.rows.text_slots
        odd_texts: list[_OddRows] = []
        texts = np.empty((table.height, len(slots)), object) if slots else None
        with np.errstate(over="ignore"):
            for place, kind in enumerate(self.rows.types):
                if texts is not None and (slot := slots.get(place)) is not None:
                    check_flat(cells[place], table)
                    texts[:, slot], cut = TextColumn.read_texts_and_cuts(cells[place])
                    values[place] = TextColumn.lengths(texts[:, slot])
                    odd_texts += [(place, TEXT_CUT, cut), (place, JOINED_LINES, _joined(table))]
                    continue
                if (codes := exact.get(place)) is None:
                    values[place] = kind.read_column(cells[place], table)
                    continue
                values[place] = codes.to_numpy()
                if codes.null_count() > cells[place].null_count():
                    check_flat(cells[place], table)
                    rows = np.flatnonzero(np.isnan(values[place]))
                    values[place, rows] = kind.read_column(cells[place].gather(rows), table)
        warnings = self._warnings(values, table.first_row, counts, unknown, odd_texts)
        return Batch(with_texts(np.ascontiguousarray(values.T), texts), warnings)

    def encode_frame(self, data: Any) -> Batch:
        """A data frame, a dict of columns, a 2-D array in the schema's order, or a table file."""
        if type(data) is not np.ndarray and is_file(data):
            table = read_table(data, self.wanted, empty_rows=self.empty_rows)
            for note in table.habits.notes:
                logging.getLogger("milliner").warning(note)
            return self.encode(table)
        return self._encode_plain(data) or self.encode(frame_table(data, self.names))

    def _encode_plain(self, data: Any) -> Batch | None:
        """The fast paths, for an array or a frame that has the model's columns by their names."""
        if type(data) is np.ndarray:
            fits = data.dtype.kind in "fiu" and data.shape[1:] == (len(self.names),)
            return self._encode_numbers(data) if fits and self._only_numbers else None
        if (frame := as_frame(data)) is None:
            return None
        is_alike = (names := frame.names) == self.names
        if is_alike and self._only_numbers and (matrix := frame.numbers()) is not None:
            return self._encode_numbers(matrix)
        if not (self._is_plain and 0 < len(data) <= _FEW_ROWS):
            return None
        if is_alike:
            return self.rows.plain(frame.rows())
        if (places := self._places_among(tuple(names))) is None:
            return None
        return self.rows.plain([[row[at] for at in places] for row in frame.rows()])

    def _encode_numbers(self, matrix: Array) -> Batch:
        if self._takes_any_number:
            return Batch(np.ascontiguousarray(matrix, np.float64), [])
        with np.errstate(over="ignore"):
            matrix = matrix if self._offsets is None else matrix - self._offsets
            values = matrix.astype(self.rows.dtype, "C")
        return Batch(values, [] if self._bounds.hold(values) else self._warnings(values.T, 0, None))

    def select(self, table: Table, spared: Collection[str]) -> tuple[list[pl.Series], list[str]]:
        """The table's cells for each of the model's columns, under the model's name for it; and if
        any is absent, the names that the model does not know.
        """
        table = flattened(table, self.names, only_named=True)
        names = table.names
        if names == self.names:
            return table.columns, []
        places = find_columns(names, self.names)
        spare = [names[place] for place in sorted(set(range(len(names))).difference(places))]
        del spare[_MOST_COMPARISONS // (1 + places.count(None)) :]
        if self.rows.text_slots and places.count(None) == len(places):
            # Even an optional text is needed then, or a list's first text would pass for a header.
            check_absent(
                structs.replace(self.columns[min(self.rows.text_slots)], optional=False), spare
            )
        selected = []
        for column, place in zip(self.columns, places, strict=True):
            if place is None:
                check_absent(column, spare)
            cells = nulls(table.height) if place is None else table.columns[place]
            selected.append(cells.alias(column.name))
        if None not in places:
            return selected, []
        known = set(map(fold_name, spared))
        return selected, self.rows.unknown(name for name in spare if fold_name(name) not in known)

    def _warnings(
        self,
        values: Array,
        first_row: int,
        counts: WarningCounts | None,
        unknown: Sequence[str] = (),
        odd_texts: Iterable[_OddRows] = (),
    ) -> list[Notice]:
        odd = [*self._odd_rows(values), *odd_texts]
        if not odd and not unknown:
            return []
        # Places below 0 are those of the unknown names, which come first in each row.
        names = [*self.names, *unknown]
        odd += (
            (place, UNKNOWN_FIELD, np.arange(values.shape[1])) for place in range(-len(unknown), 0)
        )
        found: list[tuple[int, int, str]] = []
        for place, code, rows in odd:
            if len(rows := rows + first_row):
                found += ((row, place, code) for row in rows[:MAX_WARNINGS].tolist())
                if counts is not None:
                    count_warning(counts, names[place], code, int(rows[0]), len(rows))
        first_found = sorted(found)[:MAX_WARNINGS]
        return [Notice(row, names[place], code) for row, place, code in first_found]

    def _odd_rows(self, values: Array) -> Iterator[_OddRows]:
        """The rows that earn each warning. Replaces infinities in `values`: `[columns, rows]`."""
        is_usual = (values >= self._bounds.lows[:, None]) & (values <= self._bounds.highs[:, None])
        if is_usual.all():
            return
        is_usual |= np.isnan(values) & self._had_gaps
        for place in np.flatnonzero(~is_usual.all(axis=1)).tolist():
            kind = self.rows.types[place]
            unusable = np.isinf(values[place]) & (not kind.column.float64)
            if self._refuse_huge and kind.is_continuous and unusable.any():
                raise huge_value(self.names[place], int(unusable.argmax()))
            by_code = {kind.unusable_warning: unusable}
            if kind.column.range:
                by_code[OUT_OF_RANGE] = ~is_usual[place] & np.isfinite(values[place])
            if not kind.column.had_gaps:
                gaps = np.isnan(values[place])
                by_code["unexpected_missing"] = gaps | by_code.get("unexpected_missing", False)
            values[place, unusable] = kind.stand_in
            yield from ((place, code, np.flatnonzero(rows)) for code, rows in by_code.items())


def _joined(table: Table) -> Array:
    """The rows that may be several."""
    if table.lines is None or not table.habits.joined_lines:
        return np.zeros(0, int)
    return np.flatnonzero(np.isin(table.lines, table.habits.joined_lines))


@lru_cache(maxsize=_REMEMBERED_ENCODERS)
def _encoder_for(table: TableInput, refuse_huge: bool = False) -> Encoder:
    """Remembered, since indexing the categories would take most of a small request's time."""
    return Encoder(table, refuse_huge)


def encode_frame(frame: Any, table: TableInput, refuse_huge: bool = False) -> Batch:
    """A list of rows, or whatever `Encoder.encode_frame` takes."""
    encoder = _encoder_for(table, refuse_huge)
    return encoder.rows.decode(frame) if isinstance(frame, list) else encoder.encode_frame(frame)


def read_batch(content: bytes, table: TableInput, max_rows: int | None = None) -> Batch:
    """The rows of a request's CSV body."""
    encoder, batches = _encoder_for(table), []
    for chunk in read_chunks(
        io.BytesIO(content), encoder.wanted, encoder.empty_rows, is_request=True
    ):
        if max_rows is not None and chunk.first_row + chunk.height > max_rows:
            raise TooLarge(f"The request has more than {max_rows:,} rows, which is the limit.")
        cells, what = chunk.height * len(table.columns), f"{chunk.height:,} rows of CSV"
        size = cells * encoder.rows.dtype.itemsize
        reserve(size, what)
        checkpoint()
        # The chunk and what reading its cells takes; the rows by column, and masks of them.
        held = sum(int(column.estimated_size()) + 16 * chunk.height for column in chunk.columns)
        with reserved(4 * held + size + 2 * cells, what):
            batches.append(encoder.encode(chunk))
    if len(batches) == 1:
        return batches[0]
    reserve(sum(batch.values.nbytes for batch in batches), "its rows")
    warnings = [warning for batch in batches for warning in batch.warnings]
    return Batch(np.concatenate([batch.values for batch in batches]), warnings[:MAX_WARNINGS])
