"""Reading a table by a model's schema, with no guess about what a column is."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from milliner_models.arrays import Array
from milliner_models.batch import Batch, Notice
from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.matching import Vocabulary, fold, fold_name
from milliner_models.schema import Column, TableInput
from milliner_models.tables.categories import GAP, UNSEEN, Categories, distinct, is_nested
from milliner_models.tables.dates import parse_dates
from milliner_models.tables.frames import frame_table
from milliner_models.tables.numbers import parse_numbers
from milliner_models.tables.reader import read_chunks
from milliner_models.tables.table import Table, nulls
from milliner_models.tables.words import GAPS, TRUTHS

MAX_WARNINGS = 100


def read_batch(content: bytes, table: TableInput, max_rows: int | None = None) -> Batch:
    """The rows of a request's CSV body."""
    encoder, batches = Encoder(table), []
    for chunk in encoder.chunks(io.BytesIO(content)):
        if max_rows is not None and chunk.first_row + chunk.height > max_rows:
            raise TooLarge(f"The request has more than {max_rows:,} rows, which is the limit.")
        batches.append(encoder.encode(chunk))
    warnings = [warning for batch in batches for warning in batch.warnings]
    return Batch(np.concatenate([batch.values for batch in batches]), warnings[:MAX_WARNINGS])


def encode_frame(frame: Any, table: TableInput) -> Batch:
    """A pandas or Polars frame, a list of dicts, or a 2-D array or lists in the schema's order."""
    return Encoder(table).encode(frame_table(frame, [column.name for column in table.columns]))


class Encoder:
    """`tally` counts every warning so far, by field and code; a batch lists only its first."""

    def __init__(self, table: TableInput) -> None:
        self.columns = table.columns
        self.tally: Counter[tuple[str, str]] = Counter()
        self._categories = {c.name: Categories(c.categories) for c in self.columns if c.categories}

    def chunks(
        self, stream: Any, encoding: str | None = None, verbatim: Sequence[str] = ()
    ) -> Iterator[Table]:
        """The `verbatim` columns keep their spelling, even if the model takes them as numbers."""
        kept = set(map(fold_name, verbatim))
        numeric = {
            c.name for c in self.columns if c.type == "number" and fold_name(c.name) not in kept
        }
        return read_chunks(stream, [column.name for column in self.columns], encoding, numeric)

    def encode(self, table: Table) -> Batch:
        values = np.empty((len(self.columns), table.height), np.float32)
        found: list[tuple[int, int, str]] = []
        for place, cells in enumerate(self.select(table)):
            column = self.columns[place]
            for code, rows in self._encode(column, cells, table, values[place]).items():
                if count := int(np.count_nonzero(rows)):
                    self.tally[column.name, code] += count
                    found += (
                        (row, place, code) for row in np.flatnonzero(rows)[:MAX_WARNINGS].tolist()
                    )
        warnings = [
            Notice(table.first_row + row, self.columns[place].name, code)
            for row, place, code in sorted(found)[:MAX_WARNINGS]
        ]
        return Batch(np.ascontiguousarray(values.T), warnings)

    def select(self, table: Table) -> list[pl.Series]:
        """The table's cells for each of the model's columns, under the model's name for it."""
        names = table.names
        places = find_columns(names, [column.name for column in self.columns])
        spare = (
            [name for place, name in enumerate(names) if place not in set(places)]
            if None in places
            else []
        )
        selected = []
        for column, place in zip(self.columns, places, strict=True):
            if place is None:
                _check_absent(column, spare)
            cells = nulls(table.height) if place is None else table.columns[place]
            selected.append(cells.alias(column.name))
        return selected

    def _encode(
        self, column: Column, cells: pl.Series, table: Table, out: Array
    ) -> dict[str, Array]:
        """Fills `out`, and returns the rows that earn each warning."""
        if column.type != "category":
            given = read_values(column, cells, table)
            with np.errstate(over="ignore"):
                np.subtract(given, column.offset, out=out, casting="same_kind")
            if np.isfinite(out).all():
                return {}
            odd = np.isinf(out) if column.had_gaps else ~np.isfinite(out)
            out[odd] = np.nan
            return {"unexpected_missing": odd}
        check_flat(cells, table)
        codes = self._categories.get(column.name, Categories(())).codes(cells)
        out[:] = np.where(codes < 0, np.nan, codes)
        unseen = {"unseen_category": codes == UNSEEN}
        return unseen if column.had_gaps else unseen | {"unexpected_missing": codes == GAP}


def read_values(column: Column, cells: pl.Series, table: Table) -> Array:
    """A number or date column as float64, before its offset."""
    values, bad = (parse_dates if column.type == "date" else parse_numbers)(cells, table)
    if not bad.any():
        return values
    if column.type == "number" and column.example in (0, 1) and cells.dtype == pl.String:
        # A column of 0 and 1, saved this time as yes and no.
        texts, places = distinct(cells)
        if all(fold(text) in TRUTHS or fold(text) in GAPS for text in texts):
            return np.array([TRUTHS.get(fold(text), np.nan) for text in texts], float)[places]
    wanted = "a date such as 2024-02-01" if column.type == "date" else "a number"
    raise table.bad_value(cells, int(bad.argmax()), f"is not {wanted}.")


def check_flat(cells: pl.Series, table: Table) -> None:
    if is_nested(cells) and len(cells):
        row = int(cells.is_not_null().to_numpy().argmax())
        raise table.bad_value(cells, row, "is not a single value.")


def find_columns(names: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """The place in `names` of each wanted name, matched exactly or else by its folded form."""
    vocabulary = Vocabulary(wanted, names=True)
    claims: dict[int, list[int]] = {}
    for place, name in enumerate(names):
        if (index := vocabulary.find(name)) is not None:
            claims.setdefault(index, []).append(place)
    return [_only(claims.get(vocabulary.exact[name], []), name, names) for name in wanted]


def _only(places: list[int], wanted: str, names: Sequence[str]) -> int | None:
    places = [place for place in places if names[place] == wanted] or places
    if len(places) > 1:
        raise InvalidInput(
            f"Columns {places[0] + 1} and {places[1] + 1} are both called {wanted!r}. Rename one.",
            code="duplicate_field",
            field=wanted,
        )
    return places[0] if places else None


def _check_absent(column: Column, spare: Sequence[str]) -> None:
    from difflib import get_close_matches

    near = get_close_matches(fold_name(column.name), map(fold_name, spare), 1, 0.85)
    if near:
        given = next(name for name in spare if fold_name(name) == near[0])
        raise InvalidInput(
            f"The table has no column {column.name!r}, but has {given!r}. Is that a misspelling?",
            code="misspelt_field",
            field=column.name,
        )
    if not column.optional:
        raise InvalidInput(
            f"The table has no column {column.name!r}, which the model needs.",
            code="missing_field",
            field=column.name,
        )
