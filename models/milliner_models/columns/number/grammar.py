"""What a cell says as an amount: its sign, its digits, and the symbol or word beside them."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Final, NamedTuple

from milliner_models.columns.shapes import REMEMBERED_SHAPES, split

POINT: Final = "."
COMMA: Final = ","
OTHER_MARK: dict[str, str] = {POINT: COMMA, COMMA: POINT}
PERCENT = "%"
# The power of ten for which each stands, as in 1.2K.
MULTIPLIERS = {"k": 3, "K": 3, "M": 6, "mn": 6, "Mio": 6, "B": 9, "bn": 9, "Mrd": 9}
MULTIPLIERS |= {"thousand": 3, "million": 6, "billion": 9}

# A point straight after a letter ends a word, as in Rs.500. Some write 5,- for a round price.
_AMOUNT = re.compile(
    r"(?P<before>[^9]*?)(?P<body>(?:(?<![^\W9])[.,])?9(?:[9.,\s']*9)?(?:[.,](?![.,]))?)"
    r"(?:(?<=[.,])-+|[eE](?P<exponent>[+-]?9+))?(?P<after>[^9]*)"
)
_AFFIX = re.compile(r"(?:[^\s()+,:;=<>~?*&#\"'_.-]{1,12}\.?)?")
# The signs around a number, which stands as 9. Accountants write (12) and 12- for -12.
_SIGNS = {"9": "", "+9": "", "-9": "-", "9-": "-", "(9)": "-"}
_CODE = re.compile("[A-Z]{3}")
_NO_SIGNS = str.maketrans("()+-", "    ")


def _body(decimal: str, other: str) -> re.Pattern[str]:
    # The last of these groupings is the Indian one: 12,34,567.
    groups = rf"[09]9{{0,2}}(?:[\s']999)+|9{{1,3}}(?:\{other}999)+|99?(?:\{other}99)+\{other}999"
    return re.compile(rf"(?:0?9*|{groups})(?:\{decimal}(9*))?")


_WITH_POINT, _WITH_COMMA = _body(POINT, COMMA), _body(COMMA, POINT)


class Form(NamedTuple):
    """What all the amounts of one shape share."""

    sign: str
    # How many of the digits are decimals if the decimal mark is a point, and if it is a comma.
    # None where it cannot be.
    point: int | None
    comma: int | None
    # Those two marks, as far as they are there.
    marks: str = ""
    # A currency, a unit or a percent sign.
    affix: str = ""
    is_prefixed: bool = False
    multiplier: str = ""
    exponent: str = ""

    @property
    def is_torn(self) -> bool:
        """As 1,234 and 1.234 are."""
        return self.point is not None and self.comma is not None and self.point != self.comma

    @property
    def is_wordless(self) -> bool:
        return self.affix in ("", PERCENT) or is_currency_sign(self.affix)

    def reads_with(self, mark: str) -> bool:
        return (self.point if mark == POINT else self.comma) is not None

    def power(self, mark: str) -> int:
        """The power of ten by which the digits are multiplied."""
        decimals = self.point if mark == POINT else self.comma
        return MULTIPLIERS.get(self.multiplier, 0) - (decimals or 0)

    def value(self, digits: str, mark: str) -> float:
        power = self.power(mark)
        if length := self.exponent.count("9"):
            power += int(self.exponent.rstrip("9") + digits[-length:])
            digits = digits[:-length]
        number = float(f"{self.sign}0{digits}e{power}")
        return number / 100 if self.affix == PERCENT else number


def amount_in(text: str) -> tuple[Form | None, str]:
    """The text's form, if it is an amount, and its digits."""
    shape, digits = split(text)
    return form_of(shape, digits.startswith("0")), digits


@lru_cache(REMEMBERED_SHAPES)
def form_of(shape: str, starts_with_zero: bool) -> Form | None:
    if not (parts := _AMOUNT.fullmatch(shape)):
        # Accountants write a nought as a dash beside the currency.
        symbol = shape.replace("-", "", 1).strip()
        return Form("", 0, 0, affix=symbol) if "-" in shape and is_currency_sign(symbol) else None
    body, before, after = parts["body"], parts["before"], parts["after"]
    spelt = body.replace("9", "0", 1) if starts_with_zero and body[0] == "9" else body
    point, comma = (pattern.fullmatch(spelt) for pattern in (_WITH_POINT, _WITH_COMMA))
    prefix, suffix = (side.translate(_NO_SIGNS).split() for side in (before, after))
    signs = ("".join(filter("()+-".__contains__, side)) for side in (before, after))
    sign = _SIGNS.get("9".join(signs))
    multiplier = suffix.pop(0) if suffix and suffix[0].rstrip(".") in MULTIPLIERS else ""
    affix, *more = [*prefix, *suffix] or [""]
    if more and is_currency_sign(affix) and _CODE.fullmatch(more[0]):  # $5 USD
        affix, prefix = more.pop(0), []
    if sign is None or not (point or comma) or more or not _AFFIX.fullmatch(affix):
        return None
    return Form(
        sign,
        len(point[1] or "") if point else None,
        len(comma[1] or "") if comma else None,
        "".join(mark for mark in (POINT, COMMA) if mark in body),
        affix.rstrip("."),
        bool(prefix),
        multiplier.rstrip("."),
        parts["exponent"] or "",
    )


def is_currency_sign(affix: str) -> bool:
    """Such as € or R$, as against a word such as EUR."""
    country, sign = affix[:-1], affix[-1:] or " "
    return (
        unicodedata.category(sign) == "Sc" and len(country) < 3 and all(map(str.isupper, country))
    )


def plain_number(text: str) -> float:
    """As programs write numbers, or NaN."""
    if "_" in text:  # which Python takes for a thousands separator
        return math.nan
    try:
        return float(text)
    except ValueError:
        return math.nan
