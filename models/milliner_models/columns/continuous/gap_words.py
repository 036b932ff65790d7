"""The words that a column of numbers or dates has for its gaps, beyond the usual ones."""

from msgspec import structs

from milliner_models.columns.matching import fold
from milliner_models.columns.words import TRUTHS
from milliner_models.spec.schema import Spelling

_LONGEST_GAP_WORD = 40


def is_gap_word(text: str) -> bool:
    """Whether it may stand for a gap, as yes and no cannot."""
    is_short = len(text) <= _LONGEST_GAP_WORD
    return is_short and not any(map(str.isdigit, text)) and fold(text) not in TRUTHS


def listing_only(words: tuple[str, ...], spelling: Spelling) -> Spelling:
    """The others are still gaps."""
    has_others = spelling.other_gaps or words != spelling.gaps
    return structs.replace(spelling, gaps=words, other_gaps=has_others)
