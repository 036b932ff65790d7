"""A cell -> the text that engines see, which is the same whichever door it came through."""

import re
import unicodedata
from itertools import groupby, islice

from milliner_models.columns.matching import without_added_zero
from milliner_models.columns.words import SURE_GAPS
from milliner_models.spec.strings import well_formed

LONGEST_TEXT = 5000

# `?`, `None` and `missing` are things that people write.
TEXT_GAPS = SURE_GAPS - {"?"} | {"na"}
# Neither a gap nor a number with an added zero is longer.
_SHORT = 10
# Composing leaves at least a quarter of the characters, so what lies further on is never kept.
_LONGEST_DECOMPOSED = 4 * (LONGEST_TEXT + 1)
# Python sorts a run of combining marks in quadratic time. The limit is Unicode's own (UAX #15).
_MOST_MARKS = 30
# Marks are no letters to `re`, but for two of half-width Japanese.
_MAYBE_MARKS = re.compile(rf"(?:[^\w\0-\xff]|[\uff9e\uff9f]){{{_MOST_MARKS + 1},}}")
# Phones type the curly ones, and most data has the others.
_STRAIGHT_QUOTES = (("‘", "'"), ("’", "'"), ("“", '"'), ("”", '"'))


def clean_text(text: str) -> tuple[str, bool]:
    """Trimmed, composed and cut, with "" for a gap; and whether it was cut."""
    # Files lose their NULs as they are read.
    text = text.replace("\0", "").strip()
    if len(text) <= _SHORT:
        text = "" if text.lower() in TEXT_GAPS else without_added_zero(text)
    is_cut, text = len(text) > _LONGEST_DECOMPOSED, text[:_LONGEST_DECOMPOSED]
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        if len(text) > _MOST_MARKS:
            text = _MAYBE_MARKS.sub(_with_fewer_marks, text)
        text = unicodedata.normalize("NFC", well_formed(text))
        for curly, straight in _STRAIGHT_QUOTES:
            text = text.replace(curly, straight)
    return text[:LONGEST_TEXT].rstrip(), is_cut or len(text) > LONGEST_TEXT


def _with_fewer_marks(found: re.Match[str]) -> str:
    runs = groupby(found[0], lambda sign: unicodedata.category(sign) in ("Mn", "Mc", "Lm"))
    return "".join("".join(islice(run, _MOST_MARKS if is_mark else None)) for is_mark, run in runs)
