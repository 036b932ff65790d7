"""Weighing how a column of numbers is spelled. No single odd cell decides for the others."""

from collections import Counter

import numpy as np
import polars as pl
from msgspec.structs import replace

from milliner_models.columns.continuous.series import Parsed
from milliner_models.columns.inference import FEW_LEVELS
from milliner_models.columns.number.grammar import (
    COMMA,
    OTHER_MARK,
    PERCENT,
    POINT,
    amount_in,
    is_currency_sign,
)
from milliner_models.columns.number.reading import AmountReader
from milliner_models.columns.number.series import Amounts, if_plain, may_hold_thousands
from milliner_models.columns.table import Table, is_text
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column, Spelling

_SAMPLED_ROWS = 50
# It takes a cell with one reading for every so many with two to overturn what else is known.
_TORN_FOR_EACH = 20
_FEWEST_HUNDREDS = 3
_SAMPLED_VALUES = 2000


def parse_numbers(cells: pl.Series, table: Table) -> Parsed:
    """For cells that have no schema. Raises if 1,234 is there and nothing says what it is."""
    if plain := surely_plain(cells):
        return plain
    amounts = Amounts(cells)
    column = Column(cells.name, "number", spelling=spelling_of(amounts, table))
    reader = AmountReader(column)
    return Parsed.of(amounts.values(reader.mark_for), amounts.cells)


def surely_plain(cells: pl.Series) -> Parsed | None:
    plain = if_plain(cells)
    return None if plain is None or may_hold_thousands(cells, plain.values) else plain


def plain_spelling(values: Array, table: Table) -> Spelling:
    """For plain numbers. Whole ones show no mark, and so take their table's."""
    sample = values[:: len(values) // _SAMPLED_VALUES + 1]
    semicolons = table.habits.separator == ";"
    if (sample > np.floor(sample)).any():
        return Spelling(semicolons=semicolons)
    is_comma = (_table_mark(table) or (COMMA if semicolons else POINT)) == COMMA
    return Spelling(COMMA if is_comma else POINT, not is_comma, whole=True, semicolons=semicolons)


def spelling_of(amounts: Amounts, table: Table, live: Column | None = None) -> Spelling:
    decimal = _decimal_mark(amounts, table, live)
    other = OTHER_MARK[decimal]
    is_grouped = amounts.count(lambda form: other in form.marks and form.reads_with(decimal)) > 0
    is_whole = not amounts.count(lambda form: decimal in form.marks)
    signs = Counter[str]()
    for form, count in zip(amounts.forms, amounts.counts, strict=True):
        if form and (form.affix == PERCENT or is_currency_sign(form.affix)):
            signs[form.affix] += count
    sign = signs.most_common(1)[0][0] if signs else None
    return Spelling(
        COMMA if decimal == COMMA else POINT,
        is_grouped or (is_whole and decimal == POINT),
        whole=is_whole,
        semicolons=table.habits.separator == ";",
        percent=sign == PERCENT,
        currency=None if sign == PERCENT else sign,
        multipliers=_has_multipliers(amounts),
    )


def has_other_marks(cells: pl.Series, table: Table) -> bool:
    """Whether the column has so far shown another decimal mark than its separator suggests."""
    habits, usual = table.habits, COMMA if table.habits.separator == ";" else POINT
    if is_text(cells) and (usual == COMMA or if_plain(cells) is None):
        amounts = Amounts(cells)
        votes, torn = _votes(amounts), amounts.count(lambda form: form.is_torn)
        margin = votes[OTHER_MARK[usual]] - votes[usual]
        is_grouped = amounts.count(lambda form: usual in form.marks and not form.reads_with(usual))
        if margin > (0 if is_grouped else 1) and margin * _TORN_FOR_EACH >= torn:
            habits.with_other_marks.add(cells.name)
    return cells.name in habits.with_other_marks


def _has_multipliers(amounts: Amounts) -> bool:
    """By themselves, 4K and 8K are names, and 300K may be a temperature."""
    if amounts.count(lambda form: form.multiplier and is_currency_sign(form.affix)):
        return True
    kinds = {form.multiplier for form in amounts.forms if form}
    is_sure = len(kinds) > 1 or any(len(kind) > 1 or kind.islower() for kind in kinds)
    return is_sure and amounts.cells.n_unique() > FEW_LEVELS


def _decimal_mark(amounts: Amounts, table: Table, live: Column | None) -> str:
    votes, torn = _votes(amounts), amounts.count(lambda form: form.is_torn)
    leader, behind = sorted(votes, key=lambda mark: -votes[mark])
    margin = votes[leader] - votes[behind]
    if margin and (not torn or (margin > 1 and margin * _TORN_FOR_EACH >= torn)):
        return leader
    separator, surveyed = table.habits.separator, _table_mark(table)
    if not torn:
        return surveyed or (COMMA if separator == ";" else POINT)
    if known := (live and _by_live(amounts, live)) or surveyed:
        return known
    guess = _likely_mark(amounts, separator)
    # A lone 1.234,5 speaks for a few like 1.234, as a lone 2,5 does not.
    is_grouped = amounts.count(lambda form: not form.reads_with(behind) and behind in form.marks)
    if margin and is_grouped and torn <= _TORN_FOR_EACH:
        return leader
    if guess and (not margin or guess == leader):
        return guess
    if margin and not guess:
        return leader
    row = int(amounts.rows(lambda form: form.is_torn).argmax())
    point, comma = (amounts.values(lambda _: mark)[row] for mark in (POINT, COMMA))  # noqa: B023
    problem = f"could be {point:g} or {comma:g}, and the other numbers do not settle it"
    if margin:
        problem = f"has another decimal mark than the likes of {amounts.cells[row]!r} seem to"
        row = int(amounts.rows(lambda form: not form.reads_with(behind)).argmax())
    advice = "Save the file without thousands separators, as comma-separated CSV."
    raise table.bad_value(amounts.cells, row, f"{problem}. {advice}")


def _likely_mark(amounts: Amounts, separator: str | None) -> str | None:
    """For cells with two readings, where no cell has just one."""
    mark = COMMA if amounts.count(lambda form: form.is_torn and form.marks == COMMA) else POINT
    unmarked = np.abs(amounts.values(lambda form: None if form.marks else POINT))
    # The mark separates thousands if it appears just where the numbers pass 999.
    if np.count_nonzero(unmarked >= 100) >= _FEWEST_HUNDREDS and np.nanmax(unmarked) < 1000:
        return OTHER_MARK[mark]
    # Semicolons separate cells where the comma is taken for decimals. Dollars have no such comma.
    if mark == POINT:
        return None if separator == ";" else POINT
    if amounts.count(lambda form: form.affix in ("$", "£", "¥", "₹") and form.is_prefixed):
        return POINT
    return {COMMA: POINT, ";": COMMA}.get(separator or "")


def _votes(amounts: Amounts) -> dict[str, int]:
    """For each decimal mark, the cells that can be read with no other."""
    return {
        POINT: amounts.count(lambda form: form.comma is None),
        COMMA: amounts.count(lambda form: form.point is None),
    }


def _by_live(amounts: Amounts, live: Column) -> str | None:
    """The mark that brings the cells with two readings into the live model's range, or its own."""
    reader, torn = AmountReader(live), amounts.rows(lambda form: form.is_torn)
    middles = {mark: np.median(amounts.values(lambda _: mark)[torn]) for mark in OTHER_MARK}  # noqa: B023
    fitting = [mark for mark, middle in middles.items() if reader.is_plausible(middle)]
    if len(fitting) == 1:
        return fitting[0]
    is_read = all(reader.mark_for(form) for form in amounts.forms if form and form.is_torn)
    return live.spelling.decimal if live.spelling and is_read else None


def _table_mark(table: Table) -> str | None:
    """The decimal mark that most of a file's columns show at their start."""
    habits = table.habits
    if habits.decimal_marks is None:
        habits.decimal_marks = Counter(_column_mark(column, table) for column in table.columns)
    points, commas = habits.decimal_marks[POINT], habits.decimal_marks[COMMA]
    return None if points == commas else POINT if points > commas else COMMA


def _column_mark(cells: pl.Series, table: Table) -> str | None:
    first = cells.slice(0, _SAMPLED_ROWS)
    if cells.dtype != pl.String:
        # The reader of a CSV file parses a column only if it has decimal points.
        is_parsed = table.habits.separator and cells.dtype.is_float()
        return POINT if is_parsed and (first.to_numpy() % 1 > 0).any() else None
    votes = Counter[str]()
    for text in filter(None, first.to_list()):
        if POINT in text or COMMA in text:
            if (form := amount_in(text)[0]) is None:
                return None
            if not form.is_torn:
                votes[COMMA if form.point is None else POINT] += 1
    return next((mark for mark, count in votes.most_common(1) if count > 1), None)


def like_live(own: Spelling, live: Column) -> Spelling:
    """A retrain's file has its own marks, but what its numbers measure is the live model's."""
    kept = live.spelling or own
    return replace(
        own,
        percent=kept.percent,
        currency=kept.currency or (None if live.unit or kept.percent else own.currency),
        multipliers=kept.multipliers or own.multipliers,
        language=kept.language,
        gaps=kept.gaps,
        other_gaps=kept.other_gaps,
    )


def as_callers_write(live: Spelling, own: Spelling) -> tuple[Spelling, str | None]:
    """The spelling for a retrain to store, and what to say if its file has another."""
    kept = replace(
        live, currency=own.currency, multipliers=own.multipliers, whole=live.whole and own.whole
    )
    if own.decimal == live.decimal:
        return replace(
            kept,
            thousands=live.thousands or own.thousands,
            semicolons=live.semicolons or own.semicolons,
        ), None
    remark = f"has {own.decimal!r} for decimals here, and requests still have {live.decimal!r}"
    return kept, None if own.whole else remark
