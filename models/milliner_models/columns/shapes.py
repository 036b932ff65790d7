"""A cell as its shape and its digits: `$1,234.50` is `$9,999.99` and `123450`.

A column has few shapes however many cells it has, so the grammars work out each shape once.
"""

import re

# No number or date is spelled at greater length, and patterns are slow on very long texts.
LONGEST_SPELLING = 120
REMEMBERED_SHAPES = 4096

DIGITS = b"0123456789"
TO_SHAPE = bytes.maketrans(DIGITS, b"9" * len(DIGITS))
NOT_DIGITS = bytes(sorted(set(range(256)) - set(DIGITS)))

_OTHER_DIGIT = re.compile(r"[^\D0-9]")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c"
_TO_PLAIN = _FULL_WIDTH | str.maketrans("−–٫٬٪￥￡’", "--.,%¥£'", _DIRECTION_MARKS)


def plain_text(text: str) -> str:
    """With ASCII's digits and punctuation for those of other scripts."""
    if not text.isascii():
        text = _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), text.translate(_TO_PLAIN))
    return text.strip()


def split(text: str) -> tuple[str, str]:
    """The shape and the digits. A text that is too long has neither."""
    if len(text := text.strip()) > LONGEST_SPELLING:
        return "", ""
    encoded = plain_text(text).encode(errors="replace")
    return encoded.translate(TO_SHAPE).decode(), encoded.translate(None, NOT_DIGITS).decode()
