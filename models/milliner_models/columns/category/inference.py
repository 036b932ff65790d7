"""Which of a column's texts are gaps, and which are spellings of one category."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from milliner_models.columns.category.grammar import GAP, UNSEEN, CategoryCodes
from milliner_models.columns.category.pooling import with_categories
from milliner_models.columns.inference import (
    AN_IDENTIFIER,
    FEWEST_ROWS,
    FEWEST_ROWS_IF_NAMED,
    IDENTIFIER_NAME,
    NEARLY_ALL,
    TypedColumn,
    spread,
    values_among,
)
from milliner_models.columns.matching import fold
from milliner_models.columns.rarity import Census
from milliner_models.columns.table import counted, distinct, shown
from milliner_models.columns.words import GAPS, SURE_GAPS, TRUTHS
from milliner_models.errors import listed
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import Column

MOST_CATEGORIES = 10_000
LONGEST_CATEGORY = 1000
_MOST_SPELLINGS = 3 * MOST_CATEGORIES
_STANDARD_ERRORS = 4
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
# A code, a hash, an address or a path; but neither an amount with its unit nor a kind of date.
_TOKEN = re.compile(
    r"(?!\d+([A-Za-z]{1,3}|-\d{1,3})$|\d{4}-?[A-Z]?\d\d?$|P[T\d]+[YMWDH])"
    r"(?=.*\d)[\w#-]+|\S+@\S+|\S*[A-Za-z]\S*/\S+",
    re.ASCII,
)
_CODE = re.compile("[A-Z]{2,5}")


class Levels(NamedTuple):
    """The sorted categories of a column, and each row's place among them or a negative code."""

    names: list[str]
    codes: Array


def find_levels(
    cells: pl.Series,
    gap_words: Collection[str],
    known: Sequence[str],
    notes: list[str],
    outcome: Array | None = None,
) -> Levels:
    """`gap_words` are those that the table's numbers use. `known` spellings are kept.

    `outcome`, the target in standard deviations, tells a second meaning from a second spelling.
    """
    texts, places = distinct(cells)
    groups = _by_folded_form(texts, np.bincount(places, minlength=len(texts)).tolist())
    kept: dict[str, list[str]] = {}
    for name in known:
        kept.setdefault(fold(name), []).append(name)
    gaps = [min(groups.pop(word)) for word in _gaps(groups, gap_words) if word not in kept]
    _merge_truths(groups, kept)
    totals: dict[str, float] = defaultdict(float)
    if outcome is not None and any(len(spellings) > 1 for spellings in groups.values()):
        for text, total in zip(texts, np.bincount(places, outcome, len(texts)), strict=True):
            totals[text.strip()] += total
    names: list[str] = []
    remarks = [f"{shown(gap)} counts as missing" for gap in gaps if gap]
    for word, spellings in sorted(groups.items()):
        if len(kept.get(word, ())) > 1 or _told_apart(word, spellings, totals):
            names += (apart := sorted({*spellings, *kept.get(word, ())}))
            remarks.append(f"{' and '.join(map(shown, apart[:4]))} stay apart")
            continue
        name = kept[word][0] if word in kept else min(spellings, key=lambda s: (-spellings[s], s))
        names.append(name)
        if len(spellings) > 1:
            remarks += (
                f"{shown(s)} is read as {shown(name)}" for s in sorted(spellings) if s != name
            )
    if remarks:
        notes.append(f"In {shown(cells.name)}, {listed(remarks, 4, '; ')}.")
    # The matching that predictions use, so that both give a row the same code.
    names.sort()
    matcher = CategoryCodes(names)
    return Levels(names, np.array([matcher.code(text) for text in texts], np.int32)[places])


def _by_folded_form(texts: list[str], counts: list[int]) -> dict[str, Counter[str]]:
    common = list(zip(texts, counts, strict=True))
    if len(common) > _MOST_SPELLINGS:
        common = sorted(common, key=lambda pair: (-pair[1], pair[0]))[:_MOST_SPELLINGS]
    groups: dict[str, Counter[str]] = {}
    for text, count in common:
        groups.setdefault(fold(text), Counter())[text.strip()] += count
    return groups


def _gaps(groups: dict[str, Counter[str]], gap_words: Collection[str]) -> list[str]:
    others = groups.keys() - GAPS
    answers = {TRUTHS.get(word) for word in others} == {False, True}
    if answers or (others and all(map(_NUMBER.fullmatch, others))):
        return sorted(groups.keys() & GAPS)
    meant = set(gap_words)
    # Beside US and DE, NA is a code. Beside empty cells, None is an answer.
    if 2 * sum(bool(_CODE.fullmatch(min(groups[word]))) for word in others) >= len(others):
        meant.discard("na")
    if "" in groups:
        meant.discard("none")
    return sorted(groups.keys() & (SURE_GAPS | meant))


def _merge_truths(groups: dict[str, Counter[str]], kept: Collection[str]) -> None:
    """yes, Y and true are one value, in a column that has nothing but such words."""
    if len(groups) <= 2 or not groups.keys() <= TRUTHS.keys():
        return
    # F, N and T alone may be codes.
    if all(len(word) == 1 for word in groups) or len({TRUTHS[word] for word in groups}) < 2:
        return
    for truth in (False, True):
        words = sorted(word for word in groups if TRUTHS[word] == truth)
        main = max(words, key=lambda word: (word in kept, groups[word].total()))
        groups[main] = sum((groups.pop(word) for word in words), Counter())


def _told_apart(word: str, spellings: Counter[str], totals: Mapping[str, float]) -> bool:
    """Letter case counts if two forms are in steady use, and they are short codes (mB and MB)
    or their rows have plainly different targets (Polish and polish).
    """
    if len(spellings) == 1 or (word in TRUTHS and len(word) > 1):
        return False
    (first, m), (second, n) = sorted(spellings.items(), key=lambda pair: (-pair[1], pair[0]))[:2]
    if n < max(5, spellings.total() / 10) or first.lower() != second.lower():
        return False
    difference = abs(totals[first] / m - totals[second] / n)
    return len(word) <= 2 or bool(difference > _STANDARD_ERRORS * np.sqrt(1 / m + 1 / n))


def describe_levels(cells: pl.Series, levels: Levels, notes: list[str]) -> tuple[Column, Array]:
    """The schema and the float32 codes of a category column."""
    names, had_gaps = levels.names, bool((levels.codes == GAP).any())
    counts = np.bincount(levels.codes[levels.codes >= 0], minlength=len(names))
    ranked = [
        c for c in np.argsort(-counts, kind="stable").tolist() if len(names[c]) <= LONGEST_CATEGORY
    ]
    kept = sorted(ranked[:MOST_CATEGORIES])
    recoded = np.array([*[UNSEEN] * len(names), UNSEEN, GAP], np.int32)  # two for negative codes
    recoded[kept] = np.arange(len(kept))
    codes = recoded[levels.codes]
    if lost := int(np.count_nonzero(codes == UNSEEN)):
        notes.append(
            f"In {shown(cells.name)}, the rarest and the very long categories count as unseen "
            f"({counted(lost, 'row')}); {len(kept):,} are kept."
        )
    column = Column(cells.name, "category", had_gaps, had_gaps)
    return with_categories(column, [names[code] for code in kept], codes, Census(len(codes)))


def why_unlearnable(typed: TypedColumn) -> str | None:
    """Texts that nearly all differ are an identifier only if their name or their looks say so."""
    cells = typed.cells
    if not _nearly_all_differ(cells):
        return None
    if IDENTIFIER_NAME.search(cells.name) or cells.dtype.is_integer():
        return AN_IDENTIFIER
    if typed.obstacle is not None:
        return "nearly every row has another value"
    texts = values_among(spread(cells).drop_nulls().cast(pl.String)) or [""]
    if sum(bool(_TOKEN.fullmatch(text)) for text in texts) > NEARLY_ALL * len(texts):
        return AN_IDENTIFIER
    return f"its values, such as {shown(texts[0])}, nearly all differ and are no numbers or dates"


def _nearly_all_differ(cells: pl.Series) -> bool:
    """Whether nearly every row has a text of its own."""
    # A sample that mostly repeats itself spares the count of all the values.
    sample = [cell for cell in spread(cells).drop_nulls().to_list() if cell != ""]
    if 2 * len(set(sample)) < len(sample) > FEWEST_ROWS:
        return False
    present = cells.drop_nulls()
    if cells.dtype == pl.String:
        present = present.filter(present != "")
    fewest = FEWEST_ROWS_IF_NAMED if IDENTIFIER_NAME.search(cells.name) else FEWEST_ROWS
    return len(present) >= fewest and present.n_unique() > NEARLY_ALL * len(present)
