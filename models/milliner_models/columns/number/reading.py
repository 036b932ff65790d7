"""Which number an amount is in a column that is spelled as this one was in training."""

import math

from milliner_models.columns.cells import UnreadableCell
from milliner_models.columns.languages import currency_symbol
from milliner_models.columns.number.grammar import (
    COMMA,
    OTHER_MARK,
    PERCENT,
    POINT,
    Form,
    amount_in,
    is_currency_sign,
    plain_number,
)
from milliner_models.columns.number.ranges import plausible_range
from milliner_models.spec.schema import Column, Spelling

# A column with no greater number than this may be of shares, and so takes percentages.
_GREATEST_SHARE = 1.5
# With no range to go by, a number is plausible within this factor of the column's example.
_NEAR = 30


class AmountReader:
    """A column with no spelling is read as 0.2.0 read it, for which `in_table` matters.

    Semicolons separate cells where commas are decimal. So if training's file had none, and had
    points, a file that has them is `is_foreign`: neither mark can be taken on trust there. So is
    a column that `has_other_marks`, for a model with no spelling.
    """

    def __init__(
        self,
        column: Column,
        in_table: bool = False,
        separator: str | None = None,
        has_other_marks: bool = False,
    ) -> None:
        self._column, self._is_spelled = column, column.spelling is not None
        self._takes_any_sign = in_table and not self._is_spelled
        usual = Spelling(COMMA if separator == ";" else POINT, thousands=separator == COMMA)
        self.spelling = spelling = column.spelling or usual
        self._is_foreign = has_other_marks or (
            separator == ";" and spelling.decimal == POINT and not spelling.semicolons
        )
        self._guesses = self._is_spelled or in_table
        # Whether a text that spells a number as programs do is that number.
        self.trusts_points = spelling.decimal == POINT and not self._is_foreign

    def read(self, text: str) -> tuple[float, bool] | None:
        """The number and whether it is bare, or None if the text is no amount."""
        plain = plain_number(text)
        if not math.isnan(plain) and (self.trusts_points or POINT not in text):
            return plain, True
        form, digits = amount_in(text)
        if form is None:
            return None
        if not self._takes(form):
            if form.affix == PERCENT or is_currency_sign(form.affix):
                raise UnreadableCell(self._mismatch(form.affix))
            return None
        mark = self.mark_for(form) or self._likelier(form, digits)
        return form.value(digits, mark), not form.affix

    def mark_for(self, form: Form) -> str | None:
        """The decimal mark of all such cells. None if they are refused, or their digits decide."""
        if not self._takes(form):
            return None
        decimal = self.spelling.decimal
        if form.is_torn:
            is_known = form.marks == decimal or self.spelling.thousands
            return decimal if is_known and not self._is_foreign else None
        if form.reads_with(decimal):
            return decimal
        # 2,5 can mean just one thing. But whoever writes 1.234,5 also writes 1.234, and that
        # would be misread in silence.
        is_misfit = decimal in form.marks and not self._is_foreign
        return None if is_misfit else OTHER_MARK[decimal]

    def _likelier(self, form: Form, digits: str) -> str:
        """Of two readings that differ a thousandfold, the one that is like training's numbers."""
        decimal, grouped = self.spelling.decimal, OTHER_MARK.get(form.marks, "")
        advice = f"Write it as training did, with {decimal!r} before any decimals"
        if not form.is_torn:
            raise UnreadableCell(f"has {decimal!r} between thousands. {advice}")
        large, small = (form.value(digits, mark) for mark in (grouped, form.marks))
        fits_large, fits_small = self.is_plausible(large), self.is_plausible(small)
        if self._guesses and fits_large and (not fits_small or self.spelling.whole):
            return grouped
        # Programs write a point in any country, but 5,000 may well be a large amount.
        is_plain = self._is_foreign or (form.marks == POINT and not form.affix)
        if is_plain and fits_small and not fits_large:
            return form.marks
        raise UnreadableCell(f"could be {large:g} or {small:g}. {advice}, and no other mark")

    def is_plausible(self, number: float) -> bool:
        example = self._column.example
        if self._column.range is None and example and not isinstance(example, str):
            return abs(example) / _NEAR < abs(number) < abs(example) * _NEAR
        low, high = plausible_range(self._column)
        least = self._column.range[0] if self._column.range else 0
        return low <= number <= high and not 0 <= number < least / 10

    def _takes(self, form: Form) -> bool:
        affix, spelling = form.affix, self.spelling
        own = self._column.unit or spelling.currency
        if form.multiplier and not spelling.multipliers:
            return False
        if affix in ("", own):
            return True
        if affix == PERCENT:
            shares = self._column.range and max(map(abs, self._column.range)) <= _GREATEST_SHARE
            return bool(spelling.percent or self._takes_any_sign or (shares and not own))
        if own is None or not (is_currency_sign(affix) or is_currency_sign(own)):
            # A sheet's cells lose their currency when they are typed, and regain it in CSV.
            is_open = self._is_spelled and not spelling.percent and own is None
            return (self._takes_any_sign or is_open) and is_currency_sign(affix)
        return self._takes_any_sign or currency_symbol(affix) == currency_symbol(own)

    def _mismatch(self, affix: str) -> str:
        if self._column.spelling is None:
            return "could be on another scale than training's. Send a plain number"
        own = self._column.unit or self.spelling.currency or PERCENT * self.spelling.percent
        return f"is in {affix}, where the column is {f'in {own}' if own else 'of plain numbers'}"
