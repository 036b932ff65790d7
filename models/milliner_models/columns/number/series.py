"""A column's cells -> float64, by the rules of `grammar`."""

from collections.abc import Callable, Sequence
from datetime import date

import numpy as np
import polars as pl

from milliner_models.columns.continuous.series import Parsed, Shaped
from milliner_models.columns.number.grammar import PERCENT, Form, amount_in, form_of
from milliner_models.columns.table import distinct, is_gap, is_text
from milliner_models.spec.arrays import Array

_MAY_BE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_SAMPLED_ROWS = 1000


class Amounts:
    """A column of texts, by their forms. `counts` has the number of rows of each."""

    def __init__(self, cells: pl.Series) -> None:
        self.cells = cells = cells.cast(pl.String)
        self._shaped = shaped = Shaped(cells)
        self._codes = 2 * shaped.codes + shaped.digits.str.starts_with("0").to_numpy()
        counts = np.bincount(shaped.by_row(self._codes), minlength=2 * len(shaped.shapes))
        self.counts: list[int] = counts.tolist()
        self.forms = [
            form_of(shaped.shapes[code // 2], bool(code % 2)) if count else None
            for code, count in enumerate(self.counts)
        ]

    def count(self, wanted: Callable[[Form], object]) -> int:
        return sum(
            n for form, n in zip(self.forms, self.counts, strict=True) if form and wanted(form)
        )

    def rows(self, wanted: Callable[[Form], object]) -> Array:
        return self._shaped.by_row(
            np.array([bool(f and wanted(f)) for f in self.forms])[self._codes]
        )

    def values(self, mark_for: Callable[[Form], str | None]) -> Array:
        """With NaN where a form is given no decimal mark."""
        marks = [mark_for(form) if form else None for form in self.forms]
        chosen = [form if mark else None for form, mark in zip(self.forms, marks, strict=True)]
        powers = [f"e{f.power(m)}" if f and m else None for f, m in zip(chosen, marks, strict=True)]
        # By way of text, so that each is rounded as Python rounds it.
        spelt = "0" + self._shaped.digits + pl.Series(powers, dtype=pl.String).gather(self._codes)
        values = spelt.cast(pl.Float64, strict=False).to_numpy() / self._spread(chosen, _divisor)
        for at in np.flatnonzero(
            self._spread(chosen, lambda form: bool(form.exponent)) == 1
        ).tolist():
            form, digits = amount_in(self._shaped.texts[at])
            values[at] = form.value(digits, marks[self._codes[at]] or "") if form else np.nan
        return self._shaped.by_row(values)

    def _spread(self, forms: Sequence[Form | None], of: Callable[[Form], float]) -> Array:
        return np.asarray(np.array([of(form) if form else np.nan for form in forms])[self._codes])


def _divisor(form: Form) -> float:
    return (-1.0 if form.sign else 1.0) * (100 if form.affix == PERCENT else 1)


def plain_numbers(cells: pl.Series) -> Array:
    """Typed numbers, and texts as programs write numbers. NaN for the rest."""
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_seconds(fractional=True)
    if is_text(cells):
        return cells.cast(pl.String).cast(pl.Float64, strict=False).to_numpy()
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.Float64).to_numpy()
    return np.full(len(cells), np.nan)


def if_plain(cells: pl.Series) -> Parsed | None:
    """None if some text needs the grammar."""
    if not is_text(cells):
        return Parsed.of(plain_numbers(cells), cells)
    texts = cells.cast(pl.String)
    for part in (texts.slice(0, 50), texts) if len(texts) > 10 * _SAMPLED_ROWS else (texts,):
        plain = part.cast(pl.Float64, strict=False)
        has_others = plain.null_count() > part.null_count()
        if has_others and not is_gap(part.filter(plain.is_null()).unique()).all():
            return None
    return Parsed.whole(plain.to_numpy())


def may_hold_thousands(cells: pl.Series, values: Array) -> bool:
    """Whether every point in a column of plain numbers could be a thousands separator."""
    first = np.abs(values[:_SAMPLED_ROWS])
    if not is_text(cells) or ((first != np.floor(first)) & ((first < 1) | (first > 1000))).any():
        return False
    texts = cells.cast(pl.String)
    if not (has_point := texts.str.contains(".", literal=True)).any():
        return False
    pointed = texts.filter(has_point)
    return all(part.str.contains(_MAY_BE_THOUSANDS).all() for part in (pointed.head(20), pointed))


def has_likes_of_thousands(cells: pl.Series) -> bool:
    """Whether any of its points could be."""
    return is_text(cells) and bool(cells.cast(pl.String).str.contains(_MAY_BE_THOUSANDS).any())


def parse_each(cells: pl.Series, parse: Callable[[str], float | None]) -> Parsed:
    texts, places = distinct(cells)
    return Parsed.of(np.array([parse(text) for text in texts], float)[places], cells)


def is_clock(cells: pl.Series) -> bool:
    """Whether the cells are typed as times of day. A sheet puts those on its day zero."""
    if cells.dtype == pl.Datetime:
        days = cells.dt.date()
        return days.min() == days.max() in (date(1899, 12, 31), date(1904, 1, 1))
    return cells.dtype == pl.Time


def could_be_numbers(texts: pl.Series) -> Array:
    """Which texts are numbers with one decimal mark or the other, and no word beside them."""
    forms = (amount_in(text or "")[0] for text in texts)
    return np.array([form is not None and form.is_wordless for form in forms], bool)
