"""A column of numbers or dates that Polars and NumPy have parsed as far as they can."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from milliner_models.columns.cells import UnreadableCell
from milliner_models.columns.shapes import LONGEST_SPELLING, NOT_DIGITS, TO_SHAPE, plain_text
from milliner_models.columns.table import Table, check_flat, distinct, is_gap
from milliner_models.spec.arrays import Array

_OTHER_DIGIT = r"[\d&&[^0-9]]"
_SAMPLED_ROWS = 2000
_END = "\0"


class Parsed(NamedTuple):
    """`values` has NaN for a gap, and also in the rows marked `unread`."""

    values: Array
    unread: Array

    @staticmethod
    def whole(values: Array) -> "Parsed":
        return Parsed(values, np.zeros(len(values), bool))

    @staticmethod
    def nothing(cells: pl.Series) -> "Parsed":
        return Parsed.of(np.full(len(cells), np.nan), cells)

    @staticmethod
    def of(values: Array, cells: pl.Series) -> "Parsed":
        """A cell that has no value is unread, unless it is plainly a gap."""
        unread = np.isnan(values)
        if np.count_nonzero(unread) == cells.null_count():
            return Parsed.whole(values)
        rest = cells.filter(unread)
        if rest.dtype == pl.String:
            unread[unread] = ~is_gap(rest)
        else:
            given = rest.fill_nan(None) if rest.dtype.is_float() else rest
            unread[unread] = given.is_not_null().to_numpy()
        return Parsed(values, unread)

    def completed(self, cells: pl.Series, table: Table, parse: Callable[[Any], float]) -> Array:
        """As `attempted`, but the first cell that is refused is an error."""
        if not self.unread.any():
            return self.values
        check_flat(cells, table)
        (values, unread), problem = self.attempted(cells, parse, most_refusals=1)
        if problem:
            raise table.bad_value(cells, int(unread.argmax()), f"{problem}.")
        return values

    def attempted(
        self, cells: pl.Series, parse: Callable[[Any], float], most_refusals: int = 1000
    ) -> tuple["Parsed", str]:
        """Gives each different unread cell to `parse`. The text is its first objection, if any."""
        if not len(rows := np.flatnonzero(self.unread)):
            return self, ""
        texts, places = distinct(cells.gather(rows))
        found, is_left = np.full(len(texts), np.nan), np.ones(len(texts), bool)
        firsts, problems = np.sort(np.unique(places, return_index=True)[1]), []
        for place, cell in zip(places[firsts].tolist(), cells.gather(rows[firsts]), strict=True):
            try:
                found[place], is_left[place] = parse(cell), False
            except UnreadableCell as error:
                problems.append(str(error))
                if len(problems) == most_refusals:
                    break
        values, unread = self.values.copy(), self.unread.copy()
        values[rows], unread[rows] = found[places], is_left[places]
        return Parsed(values, unread), problems[0] if problems else ""


class Shaped:
    """`shapes.split` for a column. If its texts repeat, each is taken once."""

    def __init__(self, cells: pl.Series) -> None:
        texts, self._rows = cells.fill_null(""), None
        sample = texts.gather_every(len(texts) // _SAMPLED_ROWS + 1)
        if len(texts) > _SAMPLED_ROWS and sample.n_unique() < 0.95 * len(sample):
            texts, self._rows = _coded(texts)
        self.texts = texts
        self._joined = _joined(texts)
        shapes, self.codes = _coded(_parted(self._joined.translate(TO_SHAPE)))
        short = (
            shape if len(shape) <= LONGEST_SPELLING else "" for shape in shapes.str.strip_chars()
        )
        self.shapes = list(map(plain_text, short))

    @cached_property
    def counts(self) -> Array:
        """The number of rows that have each shape."""
        return np.bincount(self.by_row(self.codes), minlength=len(self.shapes))

    @cached_property
    def digits(self) -> pl.Series:
        return _parted(self._digits)

    def spread(self, by_shape: Sequence[Any] | Array) -> Array:
        """From an entry for each shape to one for each text."""
        return np.asarray(np.asarray(by_shape)[self.codes])

    def by_row(self, by_text: Array) -> Array:
        return by_text if self._rows is None else by_text[self._rows]

    def numbers_at(self, parts: Sequence[slice]) -> Array:
        """For each text, the whole number in its shape's part of the digits."""
        widths = [part.stop - part.start for part in parts]
        numbers = np.zeros(len(self.codes), np.int32)
        if max(widths):
            digits = np.frombuffer(self._digits, np.uint8)
            at, lengths = self._starts + self.spread([p.start for p in parts]), self.spread(widths)
            for place in range(max(widths)):
                longer = numbers * 10 + (digits.take(at + place, mode="clip") - ord("0"))
                numbers = (
                    longer if place < min(widths) else np.where(place < lengths, longer, numbers)
                )
        return numbers

    @cached_property
    def _digits(self) -> bytes:
        return self._joined.translate(None, NOT_DIGITS.replace(_END.encode(), b""))

    @cached_property
    def _starts(self) -> Array:
        ends = np.flatnonzero(np.frombuffer(self._digits, np.uint8) == ord(_END))
        return np.concatenate([[0], ends + 1])


def _joined(texts: pl.Series) -> bytes:
    """In one piece, which Python translates far quicker than Polars replaces in each text."""
    joined = str(texts.str.join(_END).item())
    if joined.count(_END) >= len(texts):
        return _joined(texts.str.replace_all(_END, "?", literal=True))
    if not joined.isascii() and texts.str.contains(_OTHER_DIGIT).any():
        joined = plain_text(joined)
    return joined.encode()


def _parted(joined: bytes) -> pl.Series:
    return pl.Series([joined.decode()]).str.split(_END)[0]  # type: ignore[no-any-return]


def _coded(texts: pl.Series) -> tuple[pl.Series, Array]:
    levels = pl.Categories.random()
    coded = texts.cast(pl.Categorical(levels))
    return levels.to_series(), coded.to_physical().to_numpy()
