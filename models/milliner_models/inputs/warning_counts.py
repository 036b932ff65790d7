"""A whole table's warnings, counted by column and put into words."""

from typing import TypeAlias

from msgspec import Struct

from milliner_models.columns.table import counted
from milliner_models.columns.text.grammar import LONGEST_TEXT
from milliner_models.spec.predictions import (
    JOINED_LINES,
    NO_SPEECH,
    OUT_OF_RANGE,
    TEXT_CUT,
    UNFAMILIAR_INPUT,
    UNKNOWN_FIELD,
)

_WARNINGS = {
    "unseen_category": "a category that training never saw, or saw too seldom to keep",
    "unexpected_missing": "no usable value, where one was expected",
    OUT_OF_RANGE: "a number far outside those that training saw",
    UNKNOWN_FIELD: "a name that the model does not know, while some of its own are absent",
    TEXT_CUT: f"a text of which only the first {LONGEST_TEXT:,} characters were read",
    NO_SPEECH: "no words, since no speech was heard, so the answer is a guess",
    UNFAMILIAR_INPUT: "content unlike the training examples, so the answer is a guess",
    JOINED_LINES: "lines that quotation marks join into one text",
}


class WarningCount(Struct):
    """How many rows earned one warning, and the first of them."""

    field: str
    code: str
    row: int
    rows: int = 0

    def __str__(self) -> str:
        return (
            f"Warning: in {counted(self.rows, 'row')} (first row {self.row}), "
            f"{self.field!r} has {_WARNINGS[self.code]} ({self.code})."
        )


# By field and code. A batch lists only its first warnings, and these count them all.
WarningCounts: TypeAlias = dict[tuple[str, str], WarningCount]


def count_warning(counts: WarningCounts, field: str, code: str, row: int, rows: int = 1) -> None:
    """`row` is the first of these `rows`."""
    counts.setdefault((field, code), WarningCount(field, code, row)).rows += rows
