"""Several labels in one cell, such as `cat;dog` -> a column of true and false for each."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from milliner_models.columns.matching import as_category, fold
from milliner_models.columns.table import distinct, is_nested, is_text, shown
from milliner_models.columns.words import SURE_GAPS, TRUTHS
from milliner_models.errors import InvalidInput, TooLarge, listed
from milliner_training.data.tables.targets import MOST_CLASSES

_SEPARATORS = (";", "|", ",", " ")
# As Python and JSON write a list.
_BRACKETS = re.compile(r"""^[\s\[('"]+|[\s\])'"]+$""")


class Tags:
    def __init__(self, cells: pl.Series, known: Sequence[str] = ()) -> None:
        """`known` labels are kept whole, though they hold a space."""
        self._name = cells.name
        if is_nested(cells):
            lists = (cell if np.ndim(cell) else [cell] for cell in cells.to_list())
            joined = [";".join(as_category(t) for t in tags if t is not None) for tags in lists]
            cells = pl.Series([f"[{text};]" for text in joined], dtype=pl.String)
        texts, self._places = distinct(cells)
        whole = set(map(fold, known))
        divisible = [text for text in texts if fold(text) not in whole]
        self._is_listed = all(text.startswith("[") for text in texts if text)
        separators = _SEPARATORS[:-1] if self._is_listed else _SEPARATORS
        separator = next((s for s in separators if any(s in t.strip() for t in divisible)), ";")
        self._tags = [
            {fold(text): text} if fold(text) in whole else self._split(text, separator)
            for text in texts
        ]
        self._separator = separator

    @staticmethod
    def may_be_in(cells: pl.Series) -> bool:
        if not is_text(cells):
            return is_nested(cells)
        return not set(map(fold, distinct(cells)[0])) <= {*TRUTHS, *SURE_GAPS}

    @property
    def are_evident(self) -> bool:
        """`red apple` and `red pepper` are classes. Tags come in more mixes than there are tags."""
        mixes = {frozenset(tags) for tags in self._tags if tags}
        if len(sizes := set(map(len, mixes))) == 0 or sizes == {1}:
            return False
        words = frozenset().union(*mixes)
        if self._is_listed or self._separator in ";|":
            return len(words) <= len(mixes) or len(sizes) > 1 or self._is_listed
        is_amount = 2 * sum(any(map(str.isdecimal, word)) for word in words) > len(words)
        alone = sum(len(mix) == 1 for mix in mixes)
        return len(words) < len(mixes) and len(sizes) > 1 and alone > 0 and not is_amount

    def are_among(self, labels: Sequence[str]) -> bool:
        words = {word for tags in self._tags for word in tags}
        return 2 * len(words.intersection(map(fold, labels))) > len(words)

    def labels(self, live: Sequence[str], notes: list[str]) -> list[str]:
        """Every reply lists them, so one that a single row holds is left out, as a class is."""
        rows, spellings = Counter[str](), Counter[tuple[str, str]]()
        for tags, count in zip(self._tags, np.bincount(self._places).tolist(), strict=False):
            rows.update(dict.fromkeys(tags, count))
            spellings.update(dict.fromkeys(tags.items(), count))
        spelt = dict(pair for pair, _ in reversed(spellings.most_common()))
        new = sorted(rows.keys() - set(map(fold, live)))
        if lone := [shown(spelt[word]) for word in new if rows[word] == 1]:
            notes.append(f"These labels have one row, too few to learn: {listed(lone, 12)}.")
        labels = [*live, *(spelt[word] for word in new if rows[word] > 1)]
        if not labels:
            raise InvalidInput(f"No label in {shown(self._name)} is in more than one row.")
        if len(labels) > MOST_CLASSES:
            raise TooLarge(f"{shown(self._name)} has more than {MOST_CLASSES:,} labels, the limit.")
        notes.append(
            f"Read {shown(self._name)} as lists of labels (--task classification does not)."
        )
        return labels

    def columns(self, labels: Sequence[str]) -> list[pl.Series]:
        """An empty cell has none of the labels."""
        marks = np.array([[fold(label) in tags for tags in self._tags] for label in labels])
        return [pl.Series(name, row[self._places]) for name, row in zip(labels, marks, strict=True)]

    def _split(self, text: str, separator: str) -> dict[str, str]:
        """Each label by its folded form."""
        pieces = text.split(separator)
        tags = (_BRACKETS.sub("", piece) if self._is_listed else piece.strip() for piece in pieces)
        return {fold(tag): tag for tag in tags if fold(tag) not in SURE_GAPS}
