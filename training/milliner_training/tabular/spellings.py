"""Which of a column's texts are gaps, and which are spellings of one category."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from milliner_models.arrays import Array
from milliner_models.matching import fold
from milliner_models.schema import Column
from milliner_models.tables.categories import GAP, distinct
from milliner_models.tables.table import shown
from milliner_models.tables.words import SURE_GAPS, TRUTHS

MOST_CATEGORIES = 10_000
LONGEST_CATEGORY = 1000


class Levels(NamedTuple):
    """The sorted categories of a column, and each row's place among them or a negative code."""

    names: list[str]
    codes: Array


def find_levels(
    cells: pl.Series, gap_words: Collection[str], known: Sequence[str], notes: list[str]
) -> Levels:
    """`gap_words` are those that the table's numbers use. `known` spellings are kept."""
    texts, places = distinct(cells)
    groups: dict[str, Counter[str]] = {}
    for text, count in zip(texts, np.bincount(places, minlength=len(texts)).tolist(), strict=True):
        groups.setdefault(fold(text), Counter())[" ".join(text.split())] += count
    kept: dict[str, list[str]] = {}
    for name in known:
        kept.setdefault(fold(name), []).append(name)
    gaps = [word for word in _gaps(groups, gap_words) if word not in kept]
    spelt = [min(groups[word]) for word in gaps if word]
    if spelt:
        notes.append(f"In {shown(cells.name)}, {', '.join(map(shown, spelt))} counts as missing.")
    for word in gaps:
        del groups[word]
    _merge_truths(groups, kept)
    untidy = sum(len(spellings) > 1 for spellings in groups.values())
    names, merged = {}, []
    for word, spellings in groups.items():
        chosen = _told_apart(word, spellings, lone=untidy == 1 and len(groups) > 2)
        chosen = kept[word] if len(kept.get(word, ())) >= len(chosen) else chosen
        for spelling in spellings:
            names[spelling] = spelling if spelling in chosen else chosen[0]
            if len(spellings) > 1 and spelling not in chosen:
                merged.append(f"{shown(spelling)} as {shown(chosen[0])}")
    if merged:
        more = f" and {len(merged) - 3} more" if len(merged) > 3 else ""
        notes.append(f"In {shown(cells.name)}, read {', '.join(sorted(merged)[:3])}{more}.")
    order = {name: code for code, name in enumerate(sorted(set(names.values())))}
    codes = [order.get(names.get(" ".join(text.split()), ""), GAP) for text in texts]
    return Levels(list(order), np.array(codes, np.int32)[places])


def _gaps(groups: dict[str, Counter[str]], gap_words: Collection[str]) -> list[str]:
    others = (
        [min(spellings) for word, spellings in groups.items() if word not in {"na", *SURE_GAPS}]
        if "na" in groups
        else []
    )
    codes = sum(
        2 <= len(text) <= 5 and text.isalpha() and text.isupper() and fold(text) not in TRUTHS
        for text in others
    )
    # Beside US and DE, NA is a code. Beside empty cells, a word is not how gaps are written.
    meant = set(gap_words) - ({"na"} if 2 * codes >= len(others) > 0 else set())
    if "" in groups:
        meant -= {"none"}
    return sorted(word for word in groups if word in SURE_GAPS or word in meant)


def _merge_truths(groups: dict[str, Counter[str]], kept: Collection[str]) -> None:
    """yes, Y and true are one value, in a column that has nothing but such words."""
    if len(groups) <= 2 or not groups.keys() <= TRUTHS.keys():
        return
    # Each needs its opposite or a longer form: the codes F, N and T are not answers.
    if all(len(word) == 1 for word in groups):
        return
    for truth in (False, True):
        words = sorted(word for word in groups if TRUTHS[word] == truth)
        if words:
            main = max(words, key=lambda word: (word in kept, groups[word].total()))
            groups[main] = sum((groups.pop(word) for word in words), Counter())


def _told_apart(word: str, spellings: Counter[str], lone: bool) -> list[str]:
    """The spellings that stay, commonest first.

    Letter case counts if each form is in steady use, and either they are short codes (mB and MB)
    or the column is otherwise tidy (Polish and polish).
    """
    if len(spellings) == 1:
        return list(spellings)
    ranked = sorted(spellings, key=lambda spelling: (-spellings[spelling], spelling))
    steady = [s for s in ranked if spellings[s] >= max(5, spellings.total() / 5)]
    by_case = len(steady) > 1 and len({spelling.lower() for spelling in steady}) == 1
    yes_or_no = word in TRUTHS and len(word) > 1
    return steady if by_case and not yes_or_no and (len(word) <= 3 or lone) else ranked[:1]


def describe_levels(cells: pl.Series, levels: Levels, notes: list[str]) -> tuple[Column, Array]:
    """The schema and the float32 codes of a category column."""
    names, had_gaps = levels.names, bool((levels.codes == GAP).any())
    counts = np.bincount(levels.codes[levels.codes >= 0], minlength=len(names))
    ranked = [
        c for c in np.argsort(-counts, kind="stable").tolist() if len(names[c]) <= LONGEST_CATEGORY
    ]
    kept = sorted(ranked[:MOST_CATEGORIES])
    if len(kept) < len(names):
        notes.append(
            f"{shown(cells.name)} has {len(names):,} categories; all but {len(kept):,}, the rarest "
            "or the very long, count as missing."
        )
    codes = np.full(len(names) + 1, np.nan, np.float32)
    codes[kept] = np.arange(len(kept))
    categories = tuple(names[code] for code in kept)
    example = names[ranked[0]] if ranked else None
    column = Column(cells.name, "category", had_gaps, had_gaps, categories, example=example)
    return column, codes[levels.codes]
